//! Runs a day-two procedure. A stage begins only if all of the one before it succeeded.

use std::time::Instant;

use futures_util::{StreamExt, stream};

use super::event::Event;
use super::execute::Execution;
use super::fetch::Fetcher;
use super::fleet::Fleet;
use super::schedule::{Outcome, Stop, announce};
use crate::lifecycle::Job;

pub async fn run(fleet: &Fleet<'_>, procedure: &[Vec<Job<'_>>], stop: &Stop) -> Outcome {
    announce(fleet, procedure.iter().flatten().map(|job| job.site));
    let (fetcher, mut outcome) = (&Fetcher::default(), Outcome::default());
    for stage in procedure {
        if !outcome.errors.is_empty() || stop.is_requested() {
            outcome.not_run += stage.len();
            continue;
        }
        let jobs = stream::iter(stage).map(|job @ Job { site, task, change }| async move {
            let (host, summary, began) = (site.name(), change.summary.as_str(), Instant::now());
            (fleet.tell)(Event::Started { host, task, summary });
            let work = async {
                if !change.restarts.is_empty() {
                    super::etcd::check_can_spare(fleet, *site, &change.restarts).await?;
                }
                Execution { fleet, fetcher, site: *site, task }.carry_out(change).await
            };
            (job, work.await, began.elapsed().as_secs_f64())
        });
        let mut jobs = jobs.buffer_unordered(fleet.parallel);
        while let Some((Job { site, task, change }, result, seconds)) = jobs.next().await {
            let (host, summary, restarts) = (site.name(), change.summary.as_str(), &change.restarts);
            match result {
                Ok(()) => {
                    (fleet.tell)(Event::Changed { host, task, summary, restarts, seconds });
                    outcome.count_change(host, restarts.len());
                }
                Err(error) => outcome.fail(fleet, error.on(host).during(task)),
            }
        }
    }
    outcome
}
