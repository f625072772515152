//! Runs a day-two procedure. A stage begins only if all of the one before it succeeded.

use futures_util::{StreamExt, stream};

use super::execute::Execution;
use super::fetch::Fetcher;
use super::fleet::Fleet;
use super::schedule::{Outcome, Stop, announce};
use crate::lifecycle::Job;

pub async fn run(fleet: &Fleet<'_>, procedure: &[Vec<Job<'_>>], stop: &Stop) -> Outcome {
    announce(fleet, procedure.iter().flatten().map(|job| job.machine));
    let (fetcher, mut outcome) = (&Fetcher::default(), Outcome::so_far(fleet));
    for stage in procedure {
        if !outcome.errors.is_empty() || stop.is_requested() {
            outcome.not_run += stage.len();
            continue;
        }
        let jobs = stream::iter(stage).map(|job @ Job { machine, task, change }| async move {
            let execution = Execution {
                fleet,
                fetcher,
                machine: *machine,
                task,
                stops_something: !change.restarts.is_empty(),
            };
            (job, execution.perform(change, async { Ok(()) }).await)
        });
        let mut jobs = jobs.buffer_unordered(fleet.parallel);
        while let Some((Job { machine, task, change }, result)) = jobs.next().await {
            match result {
                Ok(()) => outcome.count_change(machine.name(), change.restarts.len()),
                Err(error) => outcome.fail(fleet, error.on(machine.name()).during(task)),
            }
        }
    }
    outcome
}
