//! Carrying out a drain, and waiting for the pods that it has moved. kubectl evicts, so every budget holds.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::event::Limit;
use super::fleet::Fleet;
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::node::Node;
use crate::facts::placement::{list, listed};
use crate::facts::pod::Pod;
use crate::facts::{Placement, Survey};
use crate::resource::eviction::{Eviction, Moved};
use crate::shell::{Output, Script};
use crate::text::{counted, joined};
use crate::transport::SHORT;

const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A drain that takes longer than this looks whether the node is dead, and does so again at this interval.
const PATIENCE: Duration = Duration::from_secs(8);
/// A successor that still has no node after this time will get none. By then a controller that has just restarted
/// has lifted its taints.
const SCHEDULING: Duration = Duration::from_secs(20);

pub struct Drainer<'a> {
    pub fleet: &'a Fleet<'a>,
    pub survey: &'a Survey<'a>,
    pub eviction: &'a Eviction,
    pub waiting: &'a dyn Fn(&str, Option<Limit>),
    pub is_stopping: &'a dyn Fn() -> bool,
}

/// Such as `shop/db-0 and 2 more`.
fn named(pods: &[&Pod]) -> String {
    let more = if pods.len() > 2 { format!(" and {} more", pods.len() - 2) } else { String::new() };
    joined(pods.iter().take(2).map(|pod| pod.id()), ", ") + &more
}

/// One wait: it says what it is for, and ends at its time limit.
struct Wait {
    began: Instant,
    limit: Duration,
    looked: Instant,
}

impl Wait {
    fn new(limit: Duration) -> Self {
        Self { began: Instant::now(), limit, looked: Instant::now() }
    }

    /// Pauses before the next look, for longer if looks are slow or the wait has become long.
    async fn go_on(&mut self, drainer: &Drainer<'_>, awaited: &str) -> Result<()> {
        let limit = humantime::format_duration(self.limit);
        if self.began.elapsed() > self.limit {
            return Err(Diagnostic::new(format!("gave up after {limit}, waiting for {awaited}")));
        }
        (drainer.waiting)(&format!("waiting for {awaited}"), Some(Limit::since(self.began, self.limit)));
        let pause = (2 * self.looked.elapsed()).max(self.began.elapsed() / 20);
        tokio::time::sleep(pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        self.looked = Instant::now();
        Ok(())
    }
}

impl Drainer<'_> {
    async fn kubectl(&self, script: Script) -> Result<Output> {
        self.fleet.session(&self.survey.lead.name)?.run(self.survey.kubectl().then(script)).await
    }

    pub async fn drain(&self) -> Result<()> {
        let node = &self.eviction.node;
        (self.waiting)(&format!("draining {node}"), None);
        let mut wait = Wait::new(self.eviction.timeout);
        let drained = async {
            let (placement, cleared) = (self.await_clearance(&mut wait).await?, Instant::now());
            self.hand_over(&placement).await?;
            // That wait had a limit of its own.
            wait.began += cleared.elapsed();
            wait.looked = Instant::now();
            self.evict(&mut wait).await
        };
        let drained = drained.await;
        self.fleet.forget_placement().await;
        drained.map_err(|error| {
            let failure =
                Diagnostic::new(format!("failed while draining {node}")).caused_by(error.in_one_line());
            error.hint.iter().fold(failure.quoting("kubectl", &error.quoted()), Diagnostic::hint)
        })
    }

    fn obstacle(&self, placement: &Placement) -> Option<String> {
        let is_dead = placement.node(&self.eviction.node).is_none_or(Node::is_silent);
        let jobs = Vec::from_iter(self.eviction.awaited_jobs(placement).filter(|_| !is_dead));
        match self.eviction.holds(placement).first() {
            _ if is_dead && self.eviction.is_leaving => None,
            Some(hold) => Some(format!("a change, as {}", hold.text)),
            None => (!jobs.is_empty()).then(|| format!("the Job of {} to end", named(&jobs))),
        }
    }

    /// Waits until every pod could go. The node is cordoned meanwhile, at which a database's operator moves its primary away.
    async fn await_clearance(&self, wait: &mut Wait) -> Result<Rc<Placement>> {
        self.kubectl(Script::new("kube cordon").arg(&self.eviction.node))
            .await?
            .or_fail("cannot cordon it")?;
        let recent = self.fleet.recent_placement(self.survey).await;
        // A Job may have begun just before the cordon.
        if let Ok(placement) = recent
            && !self.eviction.waits_for_jobs
            && self.obstacle(&placement).is_none()
        {
            return Ok(placement);
        }
        loop {
            let awaited = match self.fleet.placement(self.survey, Instant::now()).await {
                Ok(placement) => match self.obstacle(&placement) {
                    Some(obstacle) => obstacle,
                    None => return Ok(placement),
                },
                Err(_) => "the API to answer".into(),
            };
            if (self.is_stopping)() {
                return Err(Diagnostic::new("the run is stopping, and no pod was evicted"));
            }
            wait.go_on(self, &awaited).await?;
        }
    }

    fn wait_for_successors(&self) -> Wait {
        Wait::new(self.eviction.timeout.max(self.survey.inventory.cluster.rollout.timeout()))
    }

    /// Gets a Ready replica elsewhere for each workload that would have none.
    async fn hand_over(&self, before: &Rc<Placement>) -> Result<()> {
        let (mut handovers, mut wait) = (self.eviction.handovers(before), self.wait_for_successors());
        let (mut now, mut said) = (Ok(before.clone()), Output::default());
        loop {
            if let Ok(now) = &now {
                let is_late = wait.began.elapsed() > SCHEDULING;
                handovers.retain(|one| one.is_awaited(now) && !(is_late && one.is_unplaced(now)));
                for script in handovers.iter().filter_map(|one| one.script(self.eviction, now)) {
                    said = self.kubectl(script).await?;
                }
            }
            let Some(next) = handovers.first() else { return Ok(()) };
            let awaited = format!("{} to have a Ready pod on another node", next.workload);
            let hint = "its last Ready pod still runs; mend or scale down what cannot start, or select it with drain.skip, and run again";
            let last_words = String::from_utf8_lossy(&said.stderr);
            wait.go_on(self, &awaited)
                .await
                .map_err(|error| error.quoting("kubectl", &last_words).hint(hint))?;
            now = self.fleet.placement(self.survey, Instant::now()).await;
        }
    }

    async fn is_dead(&self) -> bool {
        let url = format!("/api/v1/nodes?fieldSelector=metadata.name={}", self.eviction.node);
        let nodes = async { listed(self.kubectl(list(&url)).await?, "nodes") };
        nodes.await.is_ok_and(|nodes| nodes.iter().all(|node| Node(node).is_silent()))
    }

    /// Ends when the pods are gone that were there after the cordon. One that tolerates it may come back at once.
    async fn evict(&self, wait: &mut Wait) -> Result<()> {
        let url = format!("/api/v1/pods?fieldSelector=spec.nodeName={}", self.eviction.node);
        let (mut original, mut checked): (Option<HashSet<String>>, _) = (None, Instant::now());
        let (mut seconds, mut asks_again, mut said) = (1, true, Output::default());
        loop {
            if asks_again {
                let evict = self.survey.kubectl().then(self.eviction.script(seconds));
                said = self.fleet.session(&self.survey.lead.name)?.run_long(&evict, SHORT).await?;
                seconds = (2 * seconds).min(PATIENCE.as_secs());
            }
            let awaited = match listed::<Pod>(self.kubectl(list(&url)).await?, "node's pods") {
                Ok(mut pods) => {
                    pods.retain(|pod| self.eviction.takes(pod));
                    let uids = original
                        .get_or_insert_with(|| pods.iter().map(|pod| pod.metadata.uid.clone()).collect());
                    let left = pods.iter().filter(|pod| uids.contains(&pod.metadata.uid));
                    let (stopping, held): (Vec<&Pod>, _) = left.partition(|pod| pod.is_terminating());
                    asks_again = !held.is_empty();
                    match (&held[..], &stopping[..]) {
                        ([], []) => return Ok(()),
                        ([], _) => format!("{} to stop", named(&stopping)),
                        _ => format!("the eviction of {}, which a budget may be holding", named(&held)),
                    }
                }
                Err(_) => "the API to answer".into(),
            };
            // A dead kubelet never confirms that its pods have stopped.
            if checked.elapsed() > PATIENCE && (self.eviction.is_leaving || !asks_again) {
                checked = Instant::now();
                if self.is_dead().await {
                    (self.waiting)(
                        &format!("{} is dead, so its pods are not waited for", self.eviction.node),
                        None,
                    );
                    return Ok(());
                }
            }
            let last_words = String::from_utf8_lossy(&said.stderr);
            wait.go_on(self, &awaited).await.map_err(|error| error.quoting("kubectl", &last_words))?;
        }
    }

    pub async fn settle(&self, moved: &[Moved]) -> Result<()> {
        let mut wait = self.wait_for_successors();
        let hint = format!(
            "no further node is drained until the {} that moved can run; mend or scale down what cannot, or select it with drain.skip, and run again",
            counted(moved.len(), "workload")
        );
        loop {
            let awaited = match self.fleet.placement(self.survey, Instant::now()).await {
                Ok(placement) => match &self.eviction.starting(moved, &placement)[..] {
                    [] => return Ok(()),
                    pods => format!("{} to be Ready", named(pods)),
                },
                Err(_) => "the API to answer".into(),
            };
            wait.go_on(self, &awaited).await.map_err(|error| error.hint(&hint))?;
        }
    }
}
