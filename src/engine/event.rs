//! What the engine tells of a run. `report` puts it into words.

use std::time::Instant;

use serde::Serialize;

use crate::diagnostic::Diagnostic;
use crate::resource::restart::Restart;

#[derive(Debug, Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event<'a> {
    Phase {
        name: &'a str,
    },
    /// One of the large steps of a command that has several.
    Step {
        doing: &'a str,
    },
    /// How many of a host's tasks have work to do.
    Planned {
        host: &'a str,
        tasks: usize,
    },
    Started {
        host: &'a str,
        task: &'a str,
        summary: &'a str,
    },
    Waiting {
        host: &'a str,
        task: &'a str,
        doing: &'a str,
    },
    Upload {
        host: &'a str,
        task: &'a str,
        sent: u64,
        total: u64,
    },
    Changed {
        host: &'a str,
        task: &'a str,
        summary: &'a str,
        restarts: &'a [Restart],
        seconds: f64,
    },
    /// A task that had been planned, or has waited, turned out to need nothing.
    Unchanged {
        host: &'a str,
        task: &'a str,
    },
    Failed {
        error: &'a Diagnostic,
    },
    Warning {
        warning: &'a Diagnostic,
    },
    /// For the timeline alone: something that began then has just ended.
    #[serde(skip)]
    Took {
        host: &'a str,
        what: &'a str,
        began: Instant,
    },
}

pub type Observer<'a> = &'a dyn Fn(Event);

pub async fn timed<T>(tell: Observer<'_>, host: &str, what: &str, work: impl Future<Output = T>) -> T {
    let began = Instant::now();
    let done = work.await;
    tell(Event::Took { host, what, began });
    done
}
