//! Which changes need the operator's consent, and what a given consent covers.

use crate::facts::survey::Machine;
use crate::playbook::Task;
use crate::resource::change::{Change, Restart};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consent {
    /// What the plan showed. Any other change that needs consent fails.
    Shown,
    /// Whatever the tasks of the graph turn out to need.
    AllTasks,
}

/// Whether the change does more than build a cluster, finish building one or add hosts.
pub fn is_needed(task: &Task, machine: Machine, change: &Change) -> bool {
    // A node whose last tasks never ended may have been in use for months.
    let disrupts = || {
        let is_felt =
            |restart: &Restart| restart.is_of_control_plane() || matches!(restart, Restart::Runtime(_));
        task.turn.is_some() || change.drains || change.restarts.iter().any(is_felt)
    };
    !change.is_routine && (machine.is_live() || machine.facts.is_node() && disrupts())
}
