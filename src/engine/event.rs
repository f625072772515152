//! What the engine tells of a run. `report` puts it into words.

use std::time::{Duration, Instant, SystemTime};

use serde::{Serialize, Serializer};

use crate::diagnostic::Diagnostic;
use crate::resource::restart::Restart;

/// How long a wait may take.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub length: Duration,
    pub ends: SystemTime,
}

impl Limit {
    pub fn from_now(length: Duration) -> Self {
        Self::since(Instant::now(), length)
    }

    pub fn since(began: Instant, length: Duration) -> Self {
        let now = SystemTime::now();
        Self { length, ends: now.checked_add(length.saturating_sub(began.elapsed())).unwrap_or(now) }
    }
}

impl Serialize for Limit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        jiff::Timestamp::try_from(self.ends).ok().map(|end| format!("{end:.0}")).serialize(serializer)
    }
}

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
        /// How far a long step has got.
        phase: Option<&'a str>,
        until: Option<Limit>,
    },
    /// How many of the nodes that go in turn are through.
    Rollout {
        /// `None` for whole turns, as in an upgrade.
        task: Option<&'a str>,
        done: usize,
        total: usize,
        seconds_left: Option<u64>,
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

impl<'a> Event<'a> {
    pub fn waiting(host: &'a str, task: &'a str, doing: &'a str, until: Option<Limit>) -> Self {
        Self::Waiting { host, task, doing, phase: None, until }
    }
}

pub type Observer<'a> = &'a dyn Fn(Event);

pub async fn timed<T>(tell: Observer<'_>, host: &str, what: &str, work: impl Future<Output = T>) -> T {
    let began = Instant::now();
    let done = work.await;
    tell(Event::Took { host, what, began });
    done
}
