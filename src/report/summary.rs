//! The last lines of `apply`: what happened, how long it took, and what to type next.

use indexmap::IndexMap;
use serde::Serialize;

use super::{checks, clean, duration, host_list};
use crate::engine::Outcome;
use crate::text::counted;
use crate::verify::{Check, Verdict};

#[derive(Serialize)]
#[serde(tag = "event", rename = "summary")]
pub struct Summary<'a> {
    pub cluster: &'a str,
    pub ok: bool,
    pub interrupted: bool,
    /// Completes "Cluster NAME ..." when all went well.
    #[serde(skip)]
    pub done: &'a str,
    #[serde(flatten)]
    pub outcome: &'a Outcome,
    pub checks: &'a [Check],
    /// Each phase's seconds.
    pub timings: IndexMap<String, f64>,
    pub log: Option<String>,
    pub next: String,
}

impl Summary<'_> {
    pub fn text(&self) -> String {
        let Outcome { changes, restarts, not_run, changed_hosts, errors, .. } = self.outcome;
        let restarted =
            if *restarts == 0 { "nothing restarted".into() } else { counted(*restarts, "restart") };
        let done = match changes {
            0 => format!("no changes, {restarted}"),
            _ => format!(
                "{} on {}, {restarted}",
                counted(*changes, "change"),
                counted(changed_hosts.len(), "host")
            ),
        };
        let failed: indexmap::IndexSet<&String> =
            errors.iter().filter_map(|error| error.host.as_ref()).collect();
        let state = if self.interrupted {
            "is not finished, as the run was interrupted".into()
        } else if !errors.is_empty() && failed.is_empty() {
            "is not finished".into()
        } else if !errors.is_empty() {
            format!("is not finished, as {} failed", host_list(&Vec::from_iter(failed)))
        } else if self.checks.iter().any(|check| check.result == Verdict::Failed) {
            "failed verification".into()
        } else {
            self.done.to_owned()
        };
        let left =
            if *not_run == 0 { String::new() } else { format!(", {} not run", counted(*not_run, "task")) };
        let left = match self.outcome.left_pending {
            0 => left,
            count => format!("{left}, {} left pending", counted(count, "edit")),
        };
        let log = self.log.iter().map(|path| clean(&format!("Log: {path}\n"))).collect::<String>();
        let phases: Vec<String> =
            self.timings.iter().map(|(name, seconds)| format!("{name} {}", duration(*seconds))).collect();
        format!(
            "{}{}Cluster {} {state}.\nDone: {done}{left}.\n{log}Took {} ({}).\nNext: {}\n",
            checks::text(self.checks),
            if self.checks.is_empty() { "" } else { "\n" },
            self.cluster,
            duration(self.timings.values().sum()),
            phases.join(", "),
            clean(&self.next),
        )
    }
}
