//! A procedure that wipes hosts, with the inventory's hooks before and after each wipe.

use super::run::with_plan;
use super::{CommandError, CommandResult, reset};
use crate::engine::fleet::Fleet;
use crate::engine::{self, Consent, Outcome, Stop};
use crate::facts::survey::{Machine, Survey};
use crate::lifecycle::{Job, Procedure};
use crate::plan::Plan;
use crate::plan::review::Review;
use crate::playbook::Task;
use crate::playbook::custom::hooks;

/// The hosts that a stage wipes, if any of them has a hook for that.
fn hooked<'a>(stage: &[Job<'a>]) -> Option<Vec<Machine<'a>>> {
    let machines: Vec<Machine> =
        stage.iter().filter(|job| job.task == reset::TASK).map(|job| job.machine).collect();
    let has_hook = |machine: &Machine| {
        !machine.host.hooks.before_reset.is_empty() || !machine.host.hooks.after_reset.is_empty()
    };
    machines.iter().any(has_hook).then_some(machines)
}

fn tasks(survey: &Survey, hook: &str, machines: &[Machine]) -> CommandResult<Vec<Task>> {
    Ok(hooks::tasks(survey.inventory, hook, machines.iter().map(|machine| machine.host))?)
}

pub async fn review(
    fleet: &Fleet<'_>,
    survey: &Survey<'_>,
    procedure: &Procedure<'_>,
) -> CommandResult<Review> {
    let name = &survey.inventory.cluster.name;
    let machines: Vec<Machine> = procedure.iter().filter_map(|stage| hooked(stage)).flatten().collect();
    let changes = async |hook| {
        with_plan(fleet, survey, &tasks(survey, hook, &machines)?, async |plan: &Plan| {
            Ok(Review::of(plan, name).changes)
        })
        .await
    };
    let mut review = Review::of_procedure(procedure, name);
    let first_wipe =
        review.changes.iter().position(|entry| entry.change.task == reset::TASK).unwrap_or_default();
    review.changes.splice(first_wipe..first_wipe, changes("before_reset").await?);
    review.changes.extend(changes("after_reset").await?);
    Ok(review)
}

pub async fn perform(
    fleet: &Fleet<'_>,
    survey: &Survey<'_>,
    procedure: &Procedure<'_>,
    stop: &Stop,
) -> Outcome {
    if procedure.iter().all(|stage| hooked(stage).is_none()) {
        return engine::procedure::run(fleet, procedure, stop).await;
    }
    let mut outcome = Outcome::default();
    for stage in procedure {
        let Some(machines) = hooked(stage) else {
            go_on(&mut outcome, fleet, stop, async {
                Ok(engine::procedure::run(fleet, std::slice::from_ref(stage), stop).await)
            })
            .await;
            continue;
        };
        let hook = async |hook| {
            let apply =
                async |plan: &Plan| Ok(engine::apply(fleet, survey, plan, Consent::Anything, stop).await);
            with_plan(fleet, survey, &tasks(survey, hook, &machines)?, apply).await
        };
        // Worked out afresh, as the hook may have edited a file that the wipe edits too.
        let wipe = async {
            Ok(engine::procedure::run(fleet, &[reset::wipes(fleet, machines.clone()).await?], stop).await)
        };
        go_on(&mut outcome, fleet, stop, hook("before_reset")).await;
        go_on(&mut outcome, fleet, stop, wipe).await;
        go_on(&mut outcome, fleet, stop, hook("after_reset")).await;
    }
    outcome
}

/// Takes the next step only if all has gone well so far.
async fn go_on(
    outcome: &mut Outcome,
    fleet: &Fleet<'_>,
    stop: &Stop,
    step: impl Future<Output = CommandResult<Outcome>>,
) {
    if outcome.errors.is_empty() && !stop.is_requested() {
        match step.await {
            Ok(more) => outcome.add(more),
            Err(CommandError { errors, .. }) => {
                errors.into_iter().for_each(|error| outcome.fail(fleet, error))
            }
        }
    }
}
