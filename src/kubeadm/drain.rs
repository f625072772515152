//! The steps of a drain, whichever command asks for it.

use super::leaders;
use crate::facts::{Observation, Placement, Probe, Survey};
use crate::resource::eviction::Eviction;
use crate::resource::{Action, Change, Need, Step};
use crate::shell::Script;

pub fn probe() -> Probe {
    Probe { reads_placement: true, ..Probe::default() }
}

pub fn drain(survey: &Survey, eviction: &Eviction, placement: &Placement, change: &mut Change) {
    change.impact = eviction.impact(placement);
    change.blockers.extend(eviction.loss(placement));
    // With no controller at work, an evicted pod would stay in its Services and get no successor.
    change.then(leaders::await_work(survey));
    change.then(Step::from(Action::Drain(eviction.clone())).on(&survey.lead.name));
}

/// Before a run, a budget that never opens refuses it. During one it is waited for, since the run's own evictions
/// can make a budget look so for a moment.
pub fn in_plan(mut need: Need, seen: &Observation) -> Need {
    if let (Need::Change(change), Some(placement)) = (&mut need, &seen.placement) {
        for step in &change.steps {
            if let Action::Drain(eviction) = &step.action {
                change.blockers.extend(eviction.lasting_holds(placement));
            }
        }
    }
    need
}

pub fn uncordon(survey: &Survey, node: &str) -> Step {
    Step::on_lead(survey, Script::new("kube uncordon").arg(node))
}
