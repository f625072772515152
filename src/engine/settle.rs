//! One node's turn: look again if need be, wait for a slot, change, and read back.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::event::{Event, timed};
use super::execute::Execution;
use super::fetch::Fetcher;
use super::fleet::Fleet;
use super::limits::Limits;
use super::schedule::Stop;
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::probe::Observation;
use crate::facts::survey::Site;
use crate::plan::Plan;
use crate::resource::change::Change;
use crate::resource::{Need, Resource};
use crate::transport::SHORT;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Time for the tasks that became ready together to ask for the cluster, so that one listing serves them all.
const GATHERING: Duration = Duration::from_millis(20);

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

pub struct Settler<'a> {
    pub fleet: &'a Fleet<'a>,
    pub plan: &'a Plan<'a>,
    pub limits: Limits,
    pub consent: Consent,
    pub stop: &'a Stop,
    /// Set when a restart has failed, after which nothing more begins.
    pub halted: Cell<bool>,
    pub fetcher: Fetcher,
}

impl<'a> Settler<'a> {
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
        if node.task.turn.is_some() {
            self.limits.begin_turn(site).await;
        }
        let is_stale = is_stale || node.task.turn.is_some();
        let known = (!is_stale && planned.change().is_some()).then(|| &self.plan.seen[index]);
        let (looking, decide) = (format!("look: {task}"), self.decide(site, task, resource, known));
        let Some(change) = self.stop.unless(timed(self.fleet.tell, host, &looking, decide)).await else {
            return Ok(Settled::Stopped);
        };
        let Some(change) = change? else {
            if !matches!(planned, Need::Nothing) {
                (self.fleet.tell)(Event::Unchanged { host, task });
            }
            return Ok(Settled::Unchanged);
        };
        let was_shown = match planned {
            _ if node.task.turn.is_some() => true,
            Need::Change(shown) => !shown.is_routine,
            Need::Later { .. } => self.plan.changes_live_members(),
            Need::Nothing => false,
        };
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
        let mut cluster = None;
        if probe.reads_cluster {
            tokio::time::sleep(GATHERING).await;
            cluster = self.fleet.view(site.survey, since).await.ok();
        }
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
        let patience = site.patience();
        let began = Instant::now();
        let mut looked = began;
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
                    return Err(error
                        .quoting("kubectl", &api.map(|error| error.quoted()).unwrap_or_default())
                        .hint("look at `journalctl -u kubelet`, or raise cluster.rollout.timeout"));
                }
                Need::Later { awaiting, .. } => {
                    (self.fleet.tell)(Event::Waiting {
                        host: site.name(),
                        task,
                        doing: &format!("waiting for {awaiting}"),
                    });
                    self.pause(site, resource, looked.elapsed()).await?;
                    looked = Instant::now();
                    need = resource.need(&self.look(site, resource).await?)?;
                }
            }
        }
    }

    /// Until the next look is due. A slow one means a busy control plane, which needs the time for what is awaited.
    async fn pause(&self, site: Site<'_>, resource: &dyn Resource, last_look: Duration) -> Result<()> {
        if let Some(watch) = resource.watch() {
            let (lead, script) =
                (self.fleet.session(&site.survey.lead.name)?, site.survey.kubectl().then(watch));
            if lead.run_long(&script, SHORT).await?.succeeded() {
                return Ok(());
            }
        }
        tokio::time::sleep(last_look.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        Ok(())
    }

    async fn change(
        &self,
        site: Site<'a>,
        task: &'a str,
        resource: &dyn Resource,
        change: &Change,
    ) -> Result<Settled> {
        let host = site.name();
        let is_rolling = !change.restarts.is_empty() && site.facts.is_node();
        let _slot = if is_rolling || change.takes_turn { self.limits.slot(site).await } else { None };
        let _permit = self.limits.host(host).await;
        if self.is_stopping() {
            return Ok(Settled::Stopped);
        }
        let (Self { fleet, fetcher, .. }, stops_something) = (self, is_rolling || change.drains);
        let execution = Execution { fleet, fetcher, site, task, stops_something };
        let work = execution.perform(change, self.read_back(site, resource, change));
        // A change that may have to be undone is seen through. Any other can be left for the next run.
        let done = if change.recovery.is_some() { Some(work.await) } else { self.stop.unless(work).await };
        let Some(done) = done else { return Ok(Settled::Stopped) };
        done.inspect_err(|_| self.halted.set(self.halted.get() || is_rolling))?;
        for warning in &change.warnings {
            (self.fleet.tell)(Event::Warning { warning: &Diagnostic::new(warning).on(host).during(task) });
        }
        Ok(Settled::Changed { restarts: change.restarts.len() })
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
