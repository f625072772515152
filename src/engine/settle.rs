//! One node's turn: look again if need be, wait for a slot, change, and read back.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use super::event::Event;
use super::execute::Execution;
use super::fetch::Fetcher;
use super::fleet::Fleet;
use super::quorum;
use super::schedule::Stop;
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::probe::Observation;
use crate::facts::survey::{Site, Survey};
use crate::plan::Plan;
use crate::resource::change::Change;
use crate::resource::{Need, Resource};

/// What may be done to live members, beyond what adding hosts calls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consent {
    /// What the plan showed in full.
    Planned,
    Anything,
}

pub enum Settled {
    Unchanged,
    Changed {
        restarts: usize,
    },
    /// The run stopped before this change could begin or finish.
    Stopped,
}

pub struct Limits {
    hosts: Semaphore,
    control_planes: Semaphore,
    workers: Semaphore,
}

impl Limits {
    pub fn new(survey: &Survey, parallel: usize) -> Self {
        let workers = survey.inventory.hosts.len() - survey.control_planes.len();
        Self {
            hosts: Semaphore::new(parallel.min(Semaphore::MAX_PERMITS)),
            control_planes: Semaphore::new(1),
            workers: Semaphore::new(survey.inventory.cluster.rollout.workers_at_once(workers)),
        }
    }
}

pub struct Settler<'a> {
    fleet: &'a Fleet<'a>,
    plan: &'a Plan<'a>,
    limits: &'a Limits,
    consent: Consent,
    stop: &'a Stop,
    /// Set when a restart has failed, after which nothing more begins.
    pub halted: Cell<bool>,
    fetcher: Fetcher,
    /// A host's tasks share one of the permits of `--parallel`.
    permits: HashMap<&'a str, Mutex<Weak<Option<SemaphorePermit<'a>>>>>,
}

impl<'a> Settler<'a> {
    pub fn new(
        fleet: &'a Fleet<'a>,
        plan: &'a Plan<'a>,
        limits: &'a Limits,
        consent: Consent,
        stop: &'a Stop,
    ) -> Self {
        let permits = fleet.sessions.keys().map(|host| (*host, Mutex::default())).collect();
        Self {
            fleet,
            plan,
            limits,
            consent,
            stop,
            halted: Cell::new(false),
            fetcher: Fetcher::default(),
            permits,
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.halted.get() || self.stop.is_requested()
    }

    /// `is_stale` says that something the node depends on has changed since the plan.
    pub async fn settle(&self, index: usize, is_stale: bool) -> Result<Settled> {
        let (node, planned) = (&self.plan.graph.nodes[index], &self.plan.needs[index]);
        let Some((site, resource)) = node.work() else { return Ok(Settled::Unchanged) };
        let (host, task) = (site.name(), node.task.name.as_str());
        if matches!(planned, Need::Nothing) && !is_stale {
            return Ok(Settled::Unchanged);
        }
        let known = (!is_stale && planned.change().is_some()).then(|| &self.plan.seen[index]);
        let Some(change) = self.stop.unless(self.decide(site, task, resource, known)).await else {
            return Ok(Settled::Stopped);
        };
        let Some(change) = change? else {
            if !matches!(planned, Need::Nothing) {
                (self.fleet.tell)(Event::Unchanged { host, task });
            }
            return Ok(Settled::Unchanged);
        };
        let was_shown = planned.change().is_some_and(|shown| !shown.is_routine);
        if site.is_live() && !change.is_routine && !was_shown && self.consent != Consent::Anything {
            return Err(Diagnostic::new(format!(
                "the plan could not show that it would have to {}",
                change.summary
            ))
            .hint("nothing was done about it; run again to see it in the plan"));
        }
        self.change(site, task, resource, &change).await
    }

    async fn look(&self, site: Site<'_>, resource: &dyn Resource) -> Result<Observation> {
        let (probe, since) = (resource.probe(), Instant::now());
        let cluster = if probe.reads_cluster { self.fleet.view(site.survey, since).await.ok() } else { None };
        Ok(Observation { cluster, ..self.fleet.observe(site.name(), probe).await? })
    }

    /// Asks the resource until it knows what it needs.
    async fn decide(
        &self,
        site: Site<'_>,
        task: &str,
        resource: &dyn Resource,
        known: Option<&Observation>,
    ) -> Result<Option<Box<Change>>> {
        let patience = site.inventory.cluster.rollout.timeout();
        let began = Instant::now();
        let mut need = match known {
            Some(seen) => resource.need(seen)?,
            None => resource.need(&self.look(site, resource).await?)?,
        };
        loop {
            match need {
                Need::Nothing => return Ok(None),
                Need::Change(change) => return Ok(Some(change)),
                Need::Later { awaiting, .. } if began.elapsed() > patience => {
                    let waited = humantime::format_duration(patience);
                    let error = Diagnostic::new(format!("gave up waiting for {awaiting} after {waited}"));
                    let api = self.fleet.view(site.survey, began).await.err();
                    let said = api
                        .iter()
                        .flat_map(|error| &error.excerpts)
                        .flat_map(|excerpt| excerpt.lines.clone());
                    return Err(error
                        .quoting("kubectl", &said.collect::<Vec<_>>().join("\n"))
                        .hint("look at `journalctl -u kubelet`, or raise cluster.rollout.timeout"));
                }
                Need::Later { awaiting, .. } => {
                    (self.fleet.tell)(Event::Waiting {
                        host: site.name(),
                        task,
                        doing: &format!("waiting for {awaiting}"),
                    });
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    need = resource.need(&self.look(site, resource).await?)?;
                }
            }
        }
    }

    async fn host_permit(&self, host: &str) -> Option<Rc<Option<SemaphorePermit<'a>>>> {
        let mut shared = self.permits.get(host)?.lock().await;
        let permit = match shared.upgrade() {
            Some(permit) => permit,
            None => Rc::new(self.limits.hosts.acquire().await.ok()),
        };
        *shared = Rc::downgrade(&permit);
        Some(permit)
    }

    async fn change(
        &self,
        site: Site<'a>,
        task: &'a str,
        resource: &dyn Resource,
        change: &Change,
    ) -> Result<Settled> {
        let (host, summary) = (site.name(), change.summary.as_str());
        let is_rolling = !change.restarts.is_empty() && site.facts.is_node();
        let slots =
            if site.host.is_control_plane() { &self.limits.control_planes } else { &self.limits.workers };
        let _slot = if is_rolling || change.takes_turn { slots.acquire().await.ok() } else { None };
        let _permit = self.host_permit(host).await;
        if self.is_stopping() {
            return Ok(Settled::Stopped);
        }
        let began = Instant::now();
        (self.fleet.tell)(Event::Started { host, task, summary });
        let work = async {
            if is_rolling && site.host.is_control_plane() {
                quorum::check(self.fleet, site, &change.restarts).await?;
            }
            Execution { fleet: self.fleet, fetcher: &self.fetcher, site, task }.carry_out(change).await?;
            self.read_back(site, resource, change).await
        };
        // A change that may have to be undone is seen through. Any other can be left for the next run.
        let done = if change.recovery.is_some() { Some(work.await) } else { self.stop.unless(work).await };
        let Some(done) = done else { return Ok(Settled::Stopped) };
        done.inspect_err(|_| self.halted.set(self.halted.get() || is_rolling))?;
        for warning in &change.warnings {
            (self.fleet.tell)(Event::Warning { warning: &Diagnostic::new(warning).on(host).during(task) });
        }
        let (restarts, seconds) = (&change.restarts, began.elapsed().as_secs_f64());
        (self.fleet.tell)(Event::Changed { host, task, summary, restarts, seconds });
        Ok(Settled::Changed { restarts: restarts.len() })
    }

    async fn read_back(&self, site: Site<'_>, resource: &dyn Resource, change: &Change) -> Result<()> {
        if change.proves_itself {
            return Ok(());
        }
        match resource.need(&self.look(site, resource).await?)? {
            Need::Change(left) => Err(Diagnostic::new("the change did not take effect")
                .caused_by(format!("it is still necessary to {}", left.summary))
                .hint("something else on the host undoes it; `kprov plan` shows what differs")),
            _ => Ok(()),
        }
    }
}
