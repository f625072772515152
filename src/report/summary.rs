//! The last lines of `apply`: what happened, how long it took, and what to type next.

use indexmap::IndexMap;
use serde::Serialize;

use super::{checks, clean, duration, host_list, wrapped};
use crate::diagnostic::Diagnostic;
use crate::engine::Outcome;
use crate::health::{Check, Verdict};
use crate::text::counted;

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
    /// How the cluster still differs from the inventory.
    pub drift: &'a [Diagnostic],
    pub warnings: Vec<Diagnostic>,
    /// Each phase's seconds.
    pub timings: IndexMap<String, f64>,
    pub log: Option<String>,
    pub next: String,
}

impl Summary<'_> {
    pub fn text(&self) -> String {
        let Outcome { changes, restarts, failed_restarts, changed_hosts, errors, .. } = self.outcome;
        let restarted = match (*restarts, *failed_restarts) {
            (0, 0) => "nothing restarted".into(),
            (done, 0) => counted(done, "restart"),
            (0, failed) => counted(failed, "failed restart"),
            (done, failed) => format!("{} and {failed} that failed", counted(done, "restart")),
        };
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
        } else if self.outcome.braked {
            "is not finished, as the run stopped between nodes".into()
        } else {
            self.done.to_owned()
        };
        // With these, the count adds up to the plan's.
        let rest = [
            (self.outcome.not_needed, "planned change", "not needed"),
            (self.outcome.unplanned, "change", "that the plan could not show"),
            (self.outcome.not_run, "task", "not run"),
            (self.outcome.left_pending, "edit", "left pending"),
        ];
        let rest = rest.into_iter().filter(|(count, ..)| *count > 0);
        let left: String =
            rest.map(|(count, noun, state)| format!(", {} {state}", counted(count, noun))).collect();
        let log = self.log.iter().map(|path| clean(&format!("Log: {path}\n"))).collect::<String>();
        let phases: Vec<String> =
            self.timings.iter().map(|(name, seconds)| format!("{name} {}", duration(*seconds))).collect();
        let ending = match () {
            () if self.interrupted || self.ok && self.outcome.braked => "Stopped after",
            () if self.ok => "Done",
            () => "Failed after",
        };
        let prose = |line: String| wrapped(&line, 4, &console::Term::stdout());
        [
            checks::text(self.checks) + if self.checks.is_empty() { "" } else { "\n" },
            prose(format!("Cluster {} {state}.", self.cluster)),
            prose(format!("{ending}: {done}{left}.")),
            log,
            prose(format!("Took {} ({}).", duration(self.timings.values().sum()), phases.join(", "))),
            format!("Next: {}\n", clean(&self.next)),
        ]
        .concat()
    }
}
