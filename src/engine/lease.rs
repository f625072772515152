//! What many hosts' changes need on one host. The first takes it, the others share it, and the run gives it back.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use tokio::sync::Mutex;

use super::fleet::Fleet;
use crate::diagnostic::Result;
use crate::resource::change::Lease;
use crate::resource::{Action, Change};

struct Held {
    host: String,
    lease: Rc<Lease>,
    /// A failure is shared too, or each host would wait for it in turn.
    taken: (Instant, Result<()>),
    /// The changes that have asked for it and have not succeeded.
    users: usize,
}

#[derive(Default)]
pub struct Leases(Mutex<HashMap<&'static str, Held>>);

impl Leases {
    pub async fn take(&self, fleet: &Fleet<'_>, host: &str, lease: &Rc<Lease>) -> Result<()> {
        let mut all = self.0.lock().await;
        let (taken, users) = all.get(lease.doing).map(|held| (held.taken.clone(), held.users)).unzip();
        let taken = match taken.filter(|(since, _)| since.elapsed() < lease.renew_after) {
            Some(taken) => taken,
            None => {
                let output = fleet.session(host)?.run_long(&lease.take, lease.deadline).await;
                let result =
                    output.and_then(|output| output.or_fail(format!("failed while {}", lease.doing)));
                (Instant::now(), result.map(drop))
            }
        };
        let (result, users) = (taken.1.clone(), users.unwrap_or(0) + 1);
        all.insert(lease.doing, Held { host: host.into(), lease: lease.clone(), taken, users });
        result
    }

    pub async fn note_success(&self, change: &Change) {
        for step in &change.steps {
            if let Action::Lease(lease) = &step.action
                && let Some(held) = self.0.lock().await.get_mut(lease.doing)
            {
                held.users = held.users.saturating_sub(1);
            }
        }
    }

    /// A change that did not succeed may still be at work on its host, so its lease is left to expire.
    pub async fn release(&self, fleet: &Fleet<'_>) {
        for held in self.0.lock().await.values().filter(|held| held.users == 0) {
            if let Ok(session) = fleet.session(&held.host) {
                let _ = session.run(held.lease.release.clone()).await;
            }
        }
    }
}
