//! Which changes need the operator's consent, and what a given consent covers.

use crate::diagnostic::{Diagnostic, Result};
use crate::facts::Machine;
use crate::playbook::Task;
use crate::resource::{Cause, Change, Need, Restart};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consent {
    /// What the plan showed. Any other change that needs consent fails.
    Shown,
    /// Also the work of tasks that the plan could not foresee, but for deletions.
    AllTasks,
}

/// Whether the change does more than build a cluster, finish building one or add hosts.
pub fn is_needed(task: &Task, machine: Machine, change: &Change) -> bool {
    // A node whose last tasks never ended may have been in use for months.
    let disrupts = || {
        let is_felt =
            |restart: &Restart| restart.is_of_control_plane() || matches!(restart, Restart::Runtime(_));
        task.turn.is_some() || change.drains() || change.restarts.iter().any(is_felt)
    };
    change.cause != Cause::Routine && (machine.is_provisioned() || machine.facts.is_node() && disrupts())
}

/// What the plan has said of one task on one host.
pub struct Foreseen<'a> {
    pub need: &'a Need,
    /// The changes of all the host's tasks.
    pub on_host: Vec<&'a Change>,
    /// Whether the plan as a whole has needed consent.
    pub asked: bool,
}

/// Each completes "it would have to".
fn disruptions(change: &Change) -> impl Iterator<Item = String> {
    let restarts = change.restarts.iter().map(|restart| format!("restart {restart}"));
    restarts.chain(change.drains().then(|| "drain the node".into()))
}

impl Consent {
    /// Fails if the change, as a fresh look gives it, goes beyond what was agreed to.
    pub fn check(self, foreseen: &Foreseen, task: &Task, machine: Machine, change: &Change) -> Result<()> {
        let (planned, is_needed) = (foreseen.need.change(), is_needed(task, machine, change));
        // One drain covers a host's whole turn, whichever of its tasks makes a restart.
        let shown: Option<Vec<String>> = match planned {
            Some(planned) if task.turn.is_none() => Some(disruptions(planned).collect()),
            None if self == Self::AllTasks => None,
            _ => Some(foreseen.on_host.iter().copied().flat_map(disruptions).collect()),
        };
        let disruption =
            disruptions(change).find(|one| is_needed && shown.as_ref().is_some_and(|all| !all.contains(one)));
        let deletion = change
            .deletions
            .iter()
            .find(|one| planned.is_none_or(|planned| !planned.deletions.contains(one)));
        let was_listed = match foreseen.need {
            _ if task.turn.is_some() => true,
            Need::Change(planned) => planned.cause != Cause::Routine,
            Need::Later { .. } => foreseen.asked,
            Need::Nothing | Need::Unknown | Need::Pending(_) => false,
        };
        let whole = (self == Self::Shown && is_needed && !was_listed).then(|| change.summary.clone());
        match whole.or(disruption).or(deletion.map(|object| format!("delete {object}"))) {
            Some(unshown) => {
                Err(Diagnostic::new(format!("the plan could not show that it would have to {unshown}"))
                    .hint("nothing was done about it; run again to see it in the plan"))
            }
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Consent::{AllTasks, Shown};
    use super::*;
    use crate::facts::fixture::Fixture;
    use crate::resource::change::Disruption;

    fn restarting(restarts: &[Restart]) -> Change {
        Change { restarts: restarts.into(), ..Change::new("configure") }
    }

    fn refusal(
        consent: Consent,
        need: Option<Change>,
        on_host: &[Change],
        change: &Change,
    ) -> Option<String> {
        let cluster = Fixture::of(&["cp1"]);
        let survey = cluster.survey(&[]);
        let need = need.map_or(Need::later("configure", "kubeadm"), |change| Need::Change(Box::new(change)));
        let foreseen = Foreseen { need: &need, on_host: on_host.iter().collect(), asked: true };
        let verdict = consent.check(&foreseen, &Task::default(), survey.machines().next().unwrap(), change);
        verdict.err().map(|error| error.message.rsplit("have to ").next().unwrap().into())
    }

    #[test]
    fn a_change_that_was_shown_may_not_grow_by_a_restart_or_a_drain() {
        let shown = restarting(&[Restart::Scheduler]);
        let grown = restarting(&[Restart::Scheduler, Restart::ApiServer]);
        let draining = Change { disruption: Disruption::Drains, ..shown.clone() };

        for consent in [Shown, AllTasks] {
            let verdict = |change| refusal(consent, Some(shown.clone()), &[], change);
            assert_eq!(verdict(&shown), None);
            assert_eq!(verdict(&grown).unwrap(), "restart kube-apiserver");
            assert_eq!(verdict(&draining).unwrap(), "drain the node");
        }
    }

    #[test]
    fn a_change_that_is_known_only_later_restarts_only_what_the_plan_showed_for_its_host() {
        let change = restarting(&[Restart::Etcd]);

        assert_eq!(refusal(Shown, None, std::slice::from_ref(&change), &change), None);
        assert_eq!(refusal(Shown, None, &[], &change).unwrap(), "restart etcd");
    }

    #[test]
    fn no_consent_covers_a_deletion_that_was_not_shown() {
        let change = Change { deletions: vec!["Service/web".into()], ..Change::new("upgrade") };

        assert_eq!(refusal(AllTasks, Some(change.clone()), &[], &change), None);
        for need in [None, Some(Change::new("upgrade"))] {
            assert_eq!(refusal(AllTasks, need, &[], &change).unwrap(), "delete Service/web");
        }
    }
}
