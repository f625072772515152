//! How much may happen at once: `--parallel`, and the rolling slots.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use crate::facts::survey::{Site, Survey};

pub type Permit = Option<OwnedSemaphorePermit>;

pub struct Limits {
    hosts: Arc<Semaphore>,
    /// A host's tasks share one permit of `hosts`.
    shared: HashMap<String, Mutex<Weak<Permit>>>,
    control_planes: Arc<Semaphore>,
    workers: Arc<Semaphore>,
    /// The slots that are held from a host's drain to its uncordon.
    turns: RefCell<HashMap<String, Permit>>,
}

impl Limits {
    pub fn new(survey: &Survey, parallel: usize) -> Self {
        let semaphore = |permits: usize| Arc::new(Semaphore::new(permits.min(Semaphore::MAX_PERMITS)));
        let workers = survey.inventory.hosts.values().filter(|host| !host.is_essential()).count();
        let workers = semaphore(survey.inventory.cluster.rollout.workers_at_once(workers));
        // A worker that an earlier run left drained is down already, so no other may go before it.
        let drained = survey.selected_sites().filter(|site| !site.host.is_essential() && site.is_in_turn());
        let turns =
            drained.map(|site| (site.name().into(), workers.clone().try_acquire_owned().ok())).collect();
        let shared = survey.sites().map(|site| (site.name().into(), Mutex::default())).collect();
        Self {
            hosts: semaphore(parallel),
            shared,
            control_planes: semaphore(1),
            workers,
            turns: RefCell::new(turns),
        }
    }

    pub async fn host(&self, host: &str) -> Option<Rc<Permit>> {
        let mut shared = self.shared.get(host)?.lock().await;
        let permit = match shared.upgrade() {
            Some(permit) => permit,
            None => Rc::new(self.hosts.clone().acquire_owned().await.ok()),
        };
        *shared = Rc::downgrade(&permit);
        Some(permit)
    }

    /// A host whose turn it is needs no second slot.
    pub async fn slot(&self, site: Site<'_>) -> Permit {
        if self.turns.borrow().contains_key(site.name()) {
            return None;
        }
        let slots = if site.host.is_essential() { &self.control_planes } else { &self.workers };
        slots.clone().acquire_owned().await.ok()
    }

    pub async fn begin_turn(&self, site: Site<'_>) {
        let slot = self.slot(site).await;
        self.turns.borrow_mut().entry(site.name().into()).or_insert(slot);
    }

    pub fn end_turn(&self, host: &str) {
        self.turns.borrow_mut().remove(host);
    }
}
