//! Whether a run makes the inventory's edits of what is live, or leaves them to the next `apply`.

use crate::diagnostic::Result;
use crate::facts::Machine;
use crate::playbook::Task;
use crate::resource::{Cause, Need};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edits {
    Made,
    /// The run builds blank hosts, and does what follows from hosts coming and going.
    Pending,
}

impl Edits {
    /// Whether the run leaves this host's settings as they are, so that none of them may stop it.
    pub fn leaves_alone(self, machine: Machine) -> bool {
        self == Self::Pending && machine.is_provisioned() && !machine.holds_cluster_state()
    }

    pub fn are_pending_for(self, task: &Task, machine: Machine) -> bool {
        self == Self::Pending && (machine.is_provisioned() || task.edits_objects && machine.is_lead())
    }

    /// What the run makes of a resource's answer. An edit that the resource refuses stays pending like any other.
    pub fn judge(self, task: &Task, machine: Machine, need: Result<Need>) -> Result<Need> {
        match need {
            _ if !self.are_pending_for(task, machine) => need,
            Ok(Need::Change(change)) if change.cause == Cause::Edit => Ok(Need::Pending(change.summary)),
            Err(error) if task.edits_objects || self.leaves_alone(machine) => {
                Ok(Need::Pending(error.in_one_line()))
            }
            need => need,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::Diagnostic;
    use crate::facts::fixture::Fixture;
    use crate::resource::change::Change;

    fn judged(edits: Edits, host: &str, need: Result<Need>) -> &'static str {
        let cluster = Fixture::of(&["cp1", "w1"]);
        let survey = cluster.survey(&[]);
        let machine = survey.machines().find(|machine| machine.name() == host).unwrap();
        match edits.judge(&Task::default(), machine, need) {
            Ok(Need::Pending(_)) => "pending",
            Ok(_) => "made",
            Err(_) => "refused",
        }
    }

    #[test]
    fn an_edit_that_cannot_be_made_stops_a_run_only_if_the_run_would_make_it_or_needs_that_host() {
        let refusal = || Err(Diagnostic::new("the data cannot move"));

        assert_eq!(judged(Edits::Pending, "w1", refusal()), "pending");
        assert_eq!(judged(Edits::Pending, "cp1", refusal()), "refused");
        assert_eq!(judged(Edits::Made, "w1", refusal()), "refused");
    }

    #[test]
    fn what_follows_from_membership_is_made_while_edits_stay_pending() {
        let change = |cause| Ok(Need::Change(Box::new(Change { cause, ..Change::new("write a file") })));

        assert_eq!(judged(Edits::Pending, "w1", change(Cause::Membership)), "made");
        assert_eq!(judged(Edits::Pending, "w1", change(Cause::Edit)), "pending");
        assert_eq!(judged(Edits::Made, "w1", change(Cause::Edit)), "made");
    }
}
