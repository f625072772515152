//! Gathers facts, runs probes and carries changes out. Every change to a host is made here.

mod archives;
pub mod bundle;
mod drain;
pub mod etcd;
pub mod event;
mod execute;
mod fetch;
pub mod fleet;
pub mod gate;
pub mod identity;
mod lease;
mod limits;
mod lock;
mod merging;
mod observing;
mod outcome;
mod pace;
mod reboot;
mod reconcile;
mod rollout;
mod schedule;
mod stop;
pub mod supply;
mod surveying;

use std::time::{Duration, Instant};

pub use self::archives::with_archived_images;
pub use self::event::{Event, Limit};
pub use self::execute::write_script;
pub use self::fetch::receive_at_boot;
pub use self::fleet::Fleet;
pub use self::lock::{held_by_another, with_locks};
pub use self::observing::{check_local_files, missing_file, observe};
pub use self::outcome::Outcome;
pub use self::rollout::Brakes;
pub use self::schedule::apply;
pub use self::stop::Stop;
pub use self::surveying::{Scope, Surveyed, survey, survey_again};
use crate::diagnostic::Result;

/// Time for the tasks that became ready together to ask for the same thing, so that one call serves them all.
const GATHERING: Duration = Duration::from_millis(20);

/// Repeats `attempt` until it succeeds. After `limit`, its last error is returned.
async fn retry<T>(limit: Duration, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    let began = Instant::now();
    loop {
        match attempt().await {
            Err(_) if began.elapsed() < limit => tokio::time::sleep(Duration::from_secs(1)).await,
            result => return result,
        }
    }
}
