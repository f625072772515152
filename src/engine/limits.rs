//! How much may happen at once: `--parallel`, and the rolling slots.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use crate::facts::survey::{Machine, Survey};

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
        let workers = survey.inventory.hosts.values().filter(|host| !host.holds_cluster_state()).count();
        let workers = semaphore(survey.inventory.cluster.rollout.workers_at_once(workers));
        // A worker that an earlier run left drained is down already, so no other may go before it.
        let drained = survey
            .selected_machines()
            .filter(|machine| !machine.host.holds_cluster_state() && machine.is_in_turn());
        let turns = drained
            .map(|machine| (machine.name().into(), workers.clone().try_acquire_owned().ok()))
            .collect();
        let shared = survey.machines().map(|machine| (machine.name().into(), Mutex::default())).collect();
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
    pub async fn slot(&self, machine: Machine<'_>) -> Permit {
        if self.turns.borrow().contains_key(machine.name()) {
            return None;
        }
        let slots = if machine.host.holds_cluster_state() { &self.control_planes } else { &self.workers };
        slots.clone().acquire_owned().await.ok()
    }

    pub async fn begin_turn(&self, machine: Machine<'_>) {
        let slot = self.slot(machine).await;
        self.turns.borrow_mut().entry(machine.name().into()).or_insert(slot);
    }

    pub fn end_turn(&self, host: &str) {
        self.turns.borrow_mut().remove(host);
    }
}
