//! Hands out the rolling slots by the rules of `plan::waves`, and applies the operator's brakes between nodes.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::LocalBoxFuture;
use tokio::sync::{Notify, oneshot};

use super::GATHERING;
use super::event::{Event, Limit};
use super::fleet::Fleet;
use super::pace::Pace;
use crate::facts::{Machine, Survey};
use crate::plan::Plan;
use crate::plan::slots::Slots;
use crate::plan::waves::{Down, Member, Waves};
use crate::playbook::Task;

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);

pub type Confirm<'a> = &'a dyn Fn(&str) -> LocalBoxFuture<'a, bool>;

#[derive(Clone, Copy, Default)]
pub struct Brakes<'a> {
    /// No node begins after this.
    pub deadline: Option<SystemTime>,
    /// Is asked before each host, and hosts then go one at a time.
    pub confirm: Option<Confirm<'a>>,
    pub pause: Option<Duration>,
}

impl Brakes<'_> {
    pub fn is_too_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| SystemTime::now() >= deadline)
    }
}

struct Request<'a> {
    end: usize,
    task: &'a Task,
    member: Member<'a>,
    answer: oneshot::Sender<()>,
}

pub struct Rollout<'a> {
    fleet: &'a Fleet<'a>,
    survey: &'a Survey<'a>,
    plan: &'a Plan<'a>,
    brakes: Brakes<'a>,
    waves: Waves<'a>,
    ends: Vec<usize>,
    /// The planned slots that have not ended.
    pending: RefCell<BTreeMap<usize, (&'a Task, Member<'a>)>>,
    waiting: RefCell<Vec<Request<'a>>>,
    /// The host of each slot that is held, by the vertex with which it ends.
    held: RefCell<HashMap<usize, &'a str>>,
    down: RefCell<Down<'a>>,
    confirmed: RefCell<Vec<&'a str>>,
    pace: RefCell<Pace<'a>>,
    /// Set once a brake has kept a node from beginning.
    pub has_braked: Cell<bool>,
    wake: Notify,
}

impl<'a> Rollout<'a> {
    pub fn new(fleet: &'a Fleet<'a>, survey: &'a Survey<'a>, plan: &'a Plan<'a>, brakes: Brakes<'a>) -> Self {
        let waves = Waves::new(survey);
        let Slots { ends, planned } = Slots::of(plan, &waves);
        let (waiting, held, down, confirmed, has_braked, wake) = Default::default();
        let pace = RefCell::new(Pace::new(&planned, &waves, brakes.confirm.is_some()));
        let pending = RefCell::new(planned);
        Self {
            fleet,
            survey,
            plan,
            brakes,
            waves,
            ends,
            pending,
            waiting,
            held,
            down,
            confirmed,
            pace,
            has_braked,
            wake,
        }
    }

    fn is_turn(&self, end: usize) -> bool {
        self.plan.graph.nodes[end].task.turn.is_some()
    }

    /// Waits for the slot that this vertex belongs to, and says whether it was given. A host in its turn needs no other.
    pub async fn take(&self, index: usize, machine: Machine<'a>) -> bool {
        let end = self.ends[index];
        if self.held.borrow().iter().any(|(end, host)| *host == machine.name() && self.is_turn(*end)) {
            return true;
        }
        let planned = self.pending.borrow().get(&end).map(|(_, member)| member.clone());
        let member = planned.unwrap_or_else(|| self.waves.member(machine, false));
        let (answer, answered) = oneshot::channel();
        self.waiting.borrow_mut().push(Request {
            end,
            task: self.plan.graph.nodes[end].task,
            member,
            answer,
        });
        self.wake.notify_one();
        answered.await.is_ok()
    }

    /// `cluster.rollout.pause`, if this vertex ends a slot and another host is still to get one.
    pub async fn pause(&self, index: usize) {
        let task = self.plan.graph.nodes[index].task;
        let follows = |(end, (other, _)): (&usize, &(&Task, Member))| {
            !self.held.borrow().contains_key(end)
                && (std::ptr::eq(*other, task) || other.turn.and(task.turn).is_some())
        };
        let host = self.held.borrow().get(&index).copied();
        let Some((host, pause)) =
            host.zip(self.brakes.pause).filter(|_| self.pending.borrow().iter().any(follows))
        else {
            return;
        };
        let left = self.brakes.deadline.map(|end| end.duration_since(SystemTime::now()).unwrap_or_default());
        let pause = pause.min(left.unwrap_or(pause));
        let until = Some(Limit::from_now(pause));
        (self.fleet.tell)(Event::waiting(host, &task.name, "pausing before the next node", until));
        tokio::time::sleep(pause).await;
    }

    /// Tells how far the rollout is, if this vertex ends a planned slot. It must have succeeded.
    pub fn count(&self, index: usize) {
        let event = self.pace.borrow_mut().end(index, Instant::now());
        event.into_iter().for_each(self.fleet.tell);
    }

    /// Every vertex passes here when it is done, however it ended.
    pub fn finish(&self, index: usize) {
        let host = self.held.borrow_mut().remove(&index);
        host.inspect(|host| self.down.borrow_mut().remove(host));
        if self.pending.borrow_mut().remove(&index).is_some() || host.is_some() {
            self.wake.notify_one();
        }
    }

    /// Runs beside the graph. Once `is_stopping`, it refuses every request.
    pub async fn dispatch(&self, is_stopping: impl Fn() -> bool) -> Infallible {
        loop {
            let began = Instant::now();
            let waits_for_pods = self.admit(&is_stopping).await;
            // A slow look means a busy control plane.
            let pause = if waits_for_pods { SHORTEST_PAUSE.max(3 * began.elapsed()) } else { Duration::MAX };
            let _ = tokio::time::timeout(pause, self.wake.notified()).await;
            if self.waiting.borrow().len() < self.pending.borrow().len() {
                tokio::time::sleep(GATHERING).await;
            }
        }
    }

    /// Answers the requests that can be answered now. Says whether one waits only for pods elsewhere to be Ready.
    async fn admit(&self, is_stopping: &impl Fn() -> bool) -> bool {
        let mut requests = self.waiting.take();
        requests.sort_by(|a, b| (a.member.place(), a.end).cmp(&(b.member.place(), b.end)));
        let mut first_ranks: HashMap<*const Task, usize> = HashMap::new();
        for (task, member) in self.pending.borrow().values() {
            first_ranks.entry(*task).and_modify(|rank| *rank = member.rank.min(*rank)).or_insert(member.rank);
        }
        let (mut waits_for_pods, mut placement) = (false, None);
        for request in requests {
            let Request { task, member, .. } = &request;
            // A node that an earlier run left in its turn is out of service already.
            let is_resumed = member.rank == 0 && task.turn.is_some();
            if is_stopping() {
                continue;
            } else if !is_resumed && (self.has_braked.get() || self.brakes.is_too_late()) {
                self.has_braked.set(true);
                continue;
            }
            let is_next =
                first_ranks.get(&std::ptr::from_ref(*task)).is_none_or(|first| member.rank <= *first)
                    && self.waves.has_room(member, &self.down.borrow())
                    && (self.brakes.confirm.is_none() || self.down.borrow().is_empty());
            if is_next && member.eviction.is_some() && placement.is_none() {
                placement = Some(self.fleet.recent_placement(self.survey).await.ok());
            }
            let placement = placement.as_ref().and_then(Option::as_deref);
            if !is_next || !self.waves.admits(member, &self.down.borrow(), placement) {
                waits_for_pods |= is_next;
                self.waiting.borrow_mut().push(request);
            } else if is_resumed || self.is_confirmed(member.name).await {
                self.held.borrow_mut().insert(request.end, member.name);
                self.down.borrow_mut().add(request.member, placement);
                let event = self.pace.borrow_mut().begin(request.end, Instant::now());
                event.into_iter().for_each(self.fleet.tell);
                let _ = request.answer.send(());
            } else {
                self.has_braked.set(true);
            }
        }
        waits_for_pods
    }

    async fn is_confirmed(&self, host: &'a str) -> bool {
        let is_new = !self.confirmed.borrow().contains(&host);
        let Some(confirm) = self.brakes.confirm.filter(|_| is_new) else { return true };
        self.confirmed.borrow_mut().push(host);
        confirm(host).await && !self.brakes.is_too_late()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use futures_util::future::join_all;

    use super::*;
    use crate::facts::Observation;
    use crate::facts::fixture::Fixture;
    use crate::plan::edits::Edits;
    use crate::plan::graph::Graph;
    use crate::playbook::Turn;
    use crate::resource::{Change, Restart, Step};
    use crate::transport::{Connector, NewHostKeys};

    const HOSTS: [&str; 4] = ["cp1", "w1", "w2", "w3"];

    /// Takes each worker through a turn of two tasks. Returns what happened, and whether a brake was the end.
    async fn rolled(settings: &str, brakes: Brakes<'_>) -> (String, bool) {
        let cluster = Fixture::with_own(
            &HOSTS,
            &format!("groups.canary = {{}}\n{settings}"),
            &[("w3", "groups = ['canary']")],
        );
        let change = Change {
            restarts: vec![Restart::Kubelet],
            steps: vec![Step::put_record("", "")],
            ..Change::default()
        };
        let task = |turn| {
            let mut task = Task::fixed("", HOSTS[1..].iter().map(|host| (*host, change.clone())));
            task.turn = Some(turn);
            task
        };
        let (survey, tasks) = (cluster.survey(&HOSTS), [task(Turn::First), task(Turn::Last)]);
        let graph = Graph::new(&tasks, &survey, Edits::Made).unwrap();
        let plan = Plan::new(&graph, vec![Observation::default(); 8], &mut Default::default());
        let log = RefCell::new(String::new());
        let tell = |event: Event| {
            log.borrow_mut().extend(matches!(event, Event::Waiting { .. }).then_some("pause "))
        };
        let fleet = Fleet::new(Connector::new(NewHostKeys::Refuse, None, None), 1, &tell);
        let confirm = brakes.confirm.map(|confirm| move |host: &str| confirm(host).now_or_never().unwrap());
        let confirm =
            confirm.map(|confirm| move |host: &str| std::future::ready(confirm(host)).boxed_local());
        let rollout = Rollout::new(
            &fleet,
            &survey,
            &plan,
            Brakes {
                confirm: confirm.as_ref().map(|one| one as Confirm),
                deadline: brakes.deadline,
                pause: brakes.pause,
            },
        );
        let turn = async |(index, machine)| {
            if rollout.take(index, machine).await {
                *log.borrow_mut() += &format!("+{} ", machine.name());
                rollout.finish(index);
                tokio::time::sleep(Duration::from_millis(5)).await;
                assert_eq!(rollout.take(index + 4, machine).now_or_never(), Some(true));
                rollout.pause(index + 4).await;
                *log.borrow_mut() += &format!("-{} ", machine.name());
            }
            rollout.finish(index + 4);
        };
        tokio::select! {
            biased;
            _ = join_all(survey.machines().enumerate().skip(1).map(turn)) => {},
            never = rollout.dispatch(|| false) => match never {},
        }
        (log.take().trim().into(), rollout.has_braked.get())
    }

    #[tokio::test]
    async fn a_turn_holds_its_slot_to_its_end_and_a_canary_is_done_before_any_other_begins() {
        let ordered = "cluster.rollout = { workers = 3, order = ['canary'] }";

        assert_eq!(rolled("", Brakes::default()).await.0, "+w1 -w1 +w2 -w2 +w3 -w3");
        assert!(rolled(ordered, Brakes::default()).await.0.starts_with("+w3 -w3 +w1 +w2"));
    }

    #[tokio::test]
    async fn brakes_act_between_nodes_and_no_pause_follows_the_last() {
        let pausing = Brakes { pause: Some(Duration::from_millis(1)), ..Brakes::default() };
        let late = Brakes { deadline: Some(SystemTime::now()), ..Brakes::default() };
        let asking = Brakes {
            confirm: Some(&|host| std::future::ready(host != "w2").boxed_local()),
            ..Brakes::default()
        };

        assert_eq!(rolled("", pausing).await, ("+w1 pause -w1 +w2 pause -w2 +w3 -w3".into(), false));
        assert_eq!(rolled("", late).await, (String::new(), true));
        assert_eq!(rolled("cluster.rollout.workers = 3", asking).await, ("+w1 -w1".into(), true));
    }
}
