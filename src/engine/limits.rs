//! How many hosts are worked on at once: `--parallel`.

use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use crate::facts::Survey;

pub type Permit = Option<OwnedSemaphorePermit>;

pub struct Limits {
    hosts: Arc<Semaphore>,
    /// A host's tasks share one permit of `hosts`.
    shared: HashMap<String, Mutex<Weak<Permit>>>,
}

impl Limits {
    pub fn new(survey: &Survey, parallel: usize) -> Self {
        let shared = survey.machines().map(|machine| (machine.name().into(), Mutex::default())).collect();
        Self { hosts: Arc::new(Semaphore::new(parallel.min(Semaphore::MAX_PERMITS))), shared }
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
}
