//! What a run has done, left undone, and failed at.

use super::event::Event;
use super::fleet::Fleet;
use crate::diagnostic::Diagnostic;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    pub changes: usize,
    pub restarts: usize,
    pub failed_restarts: usize,
    /// Changes of the plan that turned out to need nothing, once what they waited for was there.
    pub not_needed: usize,
    /// Those of `changes` that the plan could not show.
    pub unplanned: usize,
    /// Planned tasks that did not get their turn.
    pub not_run: usize,
    /// Edits of the inventory that a removal or a restore has left to the next `apply`.
    pub left_pending: usize,
    /// A restart failed or a change went beyond the consent, so nothing more was begun on any host.
    pub halted: bool,
    /// `--stop-after` or `--confirm-each` kept a node from beginning.
    pub braked: bool,
    pub changed_hosts: BTreeSet<String>,
    #[serde(skip)]
    pub changed_tasks: BTreeSet<String>,
    pub errors: Vec<Diagnostic>,
}

impl Outcome {
    pub fn so_far(fleet: &Fleet) -> Self {
        Self { errors: fleet.given_up(), ..Self::default() }
    }

    pub fn add(&mut self, later: Outcome) {
        self.changes += later.changes;
        self.restarts += later.restarts;
        self.failed_restarts += later.failed_restarts;
        self.not_needed += later.not_needed;
        self.unplanned += later.unplanned;
        self.not_run += later.not_run;
        self.left_pending += later.left_pending;
        self.halted |= later.halted;
        self.braked |= later.braked;
        self.changed_hosts.extend(later.changed_hosts);
        self.changed_tasks.extend(later.changed_tasks);
        let errors = later.errors.into_iter().filter(|error| !self.errors.contains(error));
        self.errors.extend(errors.collect::<Vec<_>>());
    }

    pub(super) fn count_change(&mut self, host: &str, task: &str, restarts: usize) {
        self.changes += 1;
        self.restarts += restarts;
        self.changed_hosts.insert(host.into());
        self.changed_tasks.insert(task.into());
    }

    pub fn fail(&mut self, fleet: &Fleet, error: Diagnostic) {
        // All of a host's running tasks fail with its connection.
        let is_same = |other: &Diagnostic| {
            (&other.host, &other.message, &other.cause) == (&error.host, &error.message, &error.cause)
        };
        if self.errors.iter().any(is_same) {
            return;
        }
        (fleet.tell)(Event::Failed { error: &error });
        self.errors.push(error);
    }
}
