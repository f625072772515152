//! How much may happen at once: `--parallel`, and the rolling slots.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use crate::facts::{Machine, Survey};

pub type Permit = Option<OwnedSemaphorePermit>;

/// A worker with a member of etcd counts among the workers, and among the control planes.
pub type Slot = [Permit; 2];

pub struct Limits {
    hosts: Arc<Semaphore>,
    /// A host's tasks share one permit of `hosts`.
    shared: HashMap<String, Mutex<Weak<Permit>>>,
    control_planes: Arc<Semaphore>,
    workers: Arc<Semaphore>,
    /// The slots that are held from a host's drain to its uncordon.
    turns: RefCell<HashMap<String, Slot>>,
}

impl Limits {
    pub fn new(survey: &Survey, parallel: usize) -> Self {
        let semaphore = |permits: usize| Arc::new(Semaphore::new(permits.min(Semaphore::MAX_PERMITS)));
        let workers = survey.inventory.hosts.values().filter(|host| host.is_worker()).count();
        let workers = semaphore(survey.inventory.cluster.rollout.workers_at_once(workers));
        // A worker that an earlier run left drained is down already, so no other may go before it.
        let drained = survey
            .selected_machines()
            .filter(|machine| !machine.holds_cluster_state() && machine.is_mid_upgrade());
        let turns = drained
            .map(|machine| (machine.name().into(), [workers.clone().try_acquire_owned().ok(), None]))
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
    pub async fn slot(&self, machine: Machine<'_>) -> Slot {
        let has_turn = self.turns.borrow().contains_key(machine.name());
        let take = async |slots: &Arc<Semaphore>, is_needed: bool| match is_needed {
            true => slots.clone().acquire_owned().await.ok(),
            false => None,
        };
        // Always in this order, so that two hosts cannot wait for each other.
        let as_worker = take(&self.workers, !has_turn && machine.host.is_worker()).await;
        [as_worker, take(&self.control_planes, !has_turn && machine.holds_cluster_state()).await]
    }

    pub async fn begin_turn(&self, machine: Machine<'_>) {
        let slot = self.slot(machine).await;
        self.turns.borrow_mut().entry(machine.name().into()).or_insert(slot);
    }

    pub fn end_turn(&self, host: &str) {
        self.turns.borrow_mut().remove(host);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::facts::fixture::Fixture;
    use crate::facts::paths;

    const HOSTS: [&str; 5] = ["cp1", "cp2", "w1", "w2", "w3"];

    /// The hosts that get a slot at once, if all ask in this order and keep it.
    fn admitted(cluster: &Fixture, order: &[&str]) -> String {
        let survey = cluster.survey(&HOSTS);
        let limits = Limits::new(&survey, 10);
        let machine = |name: &str| survey.machines().find(|one| one.name() == name).unwrap();
        let slots = order.iter().filter_map(|name| Some((name, limits.slot(machine(name)).now_or_never()?)));
        crate::text::joined(Vec::from_iter(slots).iter().map(|(name, _)| name), " ")
    }

    #[test]
    fn one_control_plane_goes_at_a_time_and_as_many_workers_as_the_rollout_allows() {
        let two = "cluster.rollout.workers = '2'";

        assert_eq!(admitted(&Fixture::of(&HOSTS), &HOSTS), "cp1 w1");
        assert_eq!(admitted(&Fixture::with(&HOSTS, two), &HOSTS), "cp1 w1 w2");
    }

    #[test]
    fn a_worker_with_a_member_of_etcd_takes_the_control_planes_slot_too() {
        let cluster = Fixture::with_etcd_on(&HOSTS, &["cp1", "cp2", "w1"]);

        assert_eq!(admitted(&cluster, &["w1", "cp1", "w2"]), "w1");
        assert_eq!(admitted(&cluster, &["cp1", "w1", "w2"]), "cp1 w2");
    }

    #[test]
    fn no_worker_goes_before_one_that_an_earlier_run_left_drained() {
        let mut cluster = Fixture::of(&HOSTS);
        cluster.put("w3", paths::TURN, "");

        assert_eq!(admitted(&cluster, &HOSTS), "cp1 w3");
    }

    #[test]
    fn a_turn_holds_its_slot_across_tasks_until_it_ends() {
        let cluster = Fixture::of(&HOSTS);
        let survey = cluster.survey(&HOSTS);
        let (limits, planes) = (Limits::new(&survey, 10), Vec::from_iter(survey.control_plane_machines()));
        let gets_slot = |index: usize| limits.slot(planes[index]).now_or_never().is_some();

        limits.begin_turn(planes[0]).now_or_never().unwrap();
        assert_eq!([gets_slot(0), gets_slot(1)], [true, false]);

        limits.end_turn("cp1");
        assert!(gets_slot(1));
    }
}
