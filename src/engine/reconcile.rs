//! One node's turn: look again if need be, wait for a slot, change, and read back.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::event::{Event, Limit, timed};
use super::execute::Execution;
use super::fetch::Fetcher;
use super::fleet::Fleet;
use super::lease::Leases;
use super::limits::Limits;
use super::merging::Merger;
use super::rollout::Rollout;
use super::stop::Stop;
use super::{GATHERING, gate};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::{Machine, Observation};
use crate::plan::consent::Consent;
use crate::plan::{Plan, disruption, slots};
use crate::playbook::Task;
use crate::resource::{Change, Disruption, Need, Resource, Restart};
use crate::transport::SHORT;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// The age up to which a view of the cluster counts as recent.
const RECENT: Duration = Duration::from_secs(60);

pub enum Reconciled {
    Unchanged,
    Changed {
        restarts: usize,
    },
    /// The inventory has an edit here that the consent does not cover.
    LeftPending,
    /// The run stopped before this change could begin or finish.
    Stopped,
}

pub struct Reconciler<'a> {
    pub fleet: &'a Fleet<'a>,
    pub plan: &'a Plan<'a>,
    pub limits: Limits,
    pub rollout: Rollout<'a>,
    pub consent: Consent,
    pub stop: &'a Stop,
    /// Set when a restart has failed, after which nothing more begins.
    pub halted: Cell<bool>,
    pub failed_restarts: Cell<usize>,
    pub fetcher: Fetcher,
    pub leases: Leases,
    pub merger: Merger,
    /// When the latest change of a control plane or of etcd ended, or else when the changes began.
    pub cluster_changed: Cell<Instant>,
}

impl<'a> Reconciler<'a> {
    pub fn is_stopping(&self) -> bool {
        self.halted.get() || self.stop.is_requested()
    }

    /// `is_stale` says that something the node depends on has changed since the plan.
    pub async fn reconcile(&self, index: usize, is_stale: bool) -> Result<Reconciled> {
        let reconciled = self.converge(index, is_stale).await?;
        let is_repair = self.plan.needs[index].change().is_some_and(|change| !change.reasons.is_empty());
        if !matches!(reconciled, Reconciled::Stopped) && !is_repair && !self.is_stopping() {
            self.stop.unless(self.rollout.pause(index)).await;
        }
        Ok(reconciled)
    }

    async fn take_slot(&self, index: usize, machine: Machine<'a>) -> bool {
        self.stop.unless(self.rollout.take(index, machine)).await == Some(true)
    }

    async fn converge(&self, index: usize, is_stale: bool) -> Result<Reconciled> {
        let (node, planned) = (&self.plan.graph.nodes[index], &self.plan.needs[index]);
        let Some((machine, resource)) = node.work() else { return Ok(Reconciled::Unchanged) };
        let (host, task) = (machine.name(), node.task.name.as_str());
        if matches!(planned, Need::Nothing) && !is_stale {
            return Ok(Reconciled::Unchanged);
        }
        if node.task.turn.is_some() && !self.take_slot(index, machine).await {
            return Ok(Reconciled::Stopped);
        }
        let is_stale = is_stale || node.task.turn.is_some();
        let is_known = !is_stale && matches!(planned, Need::Change(_) | Need::Pending(_));
        let known = is_known.then(|| &self.plan.seen[index]);
        let (looking, decide) =
            (format!("look: {task}"), Box::pin(self.decide(machine, node.task, resource, known)));
        let Some(need) = self.stop.unless(timed(self.fleet.tell, host, &looking, decide)).await else {
            return Ok(Reconciled::Stopped);
        };
        let need = match need {
            // An object that could not be read is no reason to leave a restore unfinished.
            Err(error) if node.task.edits_objects => {
                self.plan.graph.edits.judge(node.task, machine, Err(error))?
            }
            need => need?,
        };
        let Need::Change(change) = need else {
            if planned.is_work() {
                (self.fleet.tell)(Event::Unchanged { host, task });
            }
            let Need::Pending(what) = need else { return Ok(Reconciled::Unchanged) };
            let warning = Diagnostic::new(format!("left pending: {what}")).on(host).during(task);
            (self.fleet.tell)(Event::Warning {
                warning: &warning.hint("`kprov plan` shows it, and `kprov apply` makes it"),
            });
            return Ok(Reconciled::LeftPending);
        };
        let foreseen = self.plan.foreseen(index, host, &change);
        self.consent.check(&foreseen, node.task, machine, &change).inspect_err(|_| self.halted.set(true))?;
        if let Some(blocker) = change.blockers.first() {
            return Err(blocker.clone());
        }
        // Boxed, since most vertices never get here and each would carry its size.
        Box::pin(self.change(index, machine, resource, &change)).await
    }

    async fn look(&self, machine: Machine<'_>, resource: &dyn Resource) -> Result<Observation> {
        self.look_since(machine, resource, Instant::now()).await
    }

    /// Shows the host as it is now, and the cluster as it has been at some moment after `since`.
    async fn look_since(
        &self,
        machine: Machine<'_>,
        resource: &dyn Resource,
        since: Instant,
    ) -> Result<Observation> {
        let probe = resource.probe();
        let mut cluster = None;
        if probe.reads_cluster {
            tokio::time::sleep(GATHERING).await;
            cluster = self.fleet.view(machine.survey, since).await.ok();
        }
        let mut placement = None;
        if probe.reads_placement {
            placement = self.fleet.recent_placement(machine.survey).await.ok();
        }
        Ok(Observation { cluster, placement, ..self.fleet.observe(machine.name(), probe).await? })
    }

    /// Asks the resource until it knows what it needs.
    async fn decide(
        &self,
        machine: Machine<'_>,
        task: &Task,
        resource: &dyn Resource,
        known: Option<&Observation>,
    ) -> Result<Need> {
        let need_of = |seen: &Observation| self.plan.graph.edits.judge(task, machine, resource.need(seen));
        let timeout = machine.timeout();
        let began = Instant::now();
        let mut looked = began;
        let mut need = match known {
            Some(seen) => need_of(seen)?,
            None if resource.takes_recent_view() => {
                let since = self.cluster_changed.get().max(began.checked_sub(RECENT).unwrap_or(began));
                need_of(&self.look_since(machine, resource, since).await?)?
            }
            None => need_of(&self.look(machine, resource).await?)?,
        };
        loop {
            match need {
                Need::Nothing | Need::Unknown | Need::Change(_) | Need::Pending(_) => return Ok(need),
                Need::Later { awaiting, .. } if began.elapsed() > timeout => {
                    let waited = humantime::format_duration(timeout);
                    let error = Diagnostic::new(format!("gave up waiting for {awaiting} after {waited}"));
                    let api = self.fleet.view(machine.survey, began).await.err();
                    return Err(error
                        .quoting("kubectl", &api.map(|error| error.quoted()).unwrap_or_default())
                        .hint("`kprov doctor` looks for the cause; on slow hosts, raise cluster.rollout.timeout"));
                }
                Need::Later { awaiting, .. } => {
                    let (doing, until) = (format!("waiting for {awaiting}"), Limit::since(began, timeout));
                    (self.fleet.tell)(Event::waiting(machine.name(), &task.name, &doing, Some(until)));
                    self.pause(machine, resource, looked.elapsed()).await?;
                    looked = Instant::now();
                    need = need_of(&self.look(machine, resource).await?)?;
                }
            }
        }
    }

    /// Until the next look is due. A slow one means a busy control plane, which needs the time for what is awaited.
    async fn pause(&self, machine: Machine<'_>, resource: &dyn Resource, last_look: Duration) -> Result<()> {
        if let Some(watch) = resource.watch() {
            let (lead, script) =
                (self.fleet.session(&machine.survey.lead.name)?, machine.survey.kubectl().then(watch));
            if lead.run_long(&script, SHORT).await?.succeeded() {
                return Ok(());
            }
        }
        tokio::time::sleep(last_look.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        Ok(())
    }

    async fn change(
        &self,
        index: usize,
        machine: Machine<'a>,
        resource: &dyn Resource,
        change: &Change,
    ) -> Result<Reconciled> {
        let (host, task) = (machine.name(), self.plan.graph.nodes[index].task.name.as_str());
        let is_rolling = !change.restarts.is_empty() && machine.facts.is_node();
        // An API server that is down waits for no slot, since the slot's holder may be waiting for it.
        let jumps_queue = is_rolling
            && change.disruption != Disruption::TakesTurn
            && change.restarts.contains(&Restart::ApiServer)
            && disruption::peers(machine).next().is_some()
            && gate::is_down(self.fleet, machine, change).await;
        if slots::needs_slot(machine, change) && !jumps_queue && !self.take_slot(index, machine).await {
            return Ok(Reconciled::Stopped);
        }
        if (is_rolling || change.drains()) && !jumps_queue && !self.is_stopping() {
            let passed = self.stop.unless(gate::pass(self.fleet, machine, task, change)).await;
            passed.transpose().inspect_err(|_| self.halted.set(true))?;
        }
        let _permit = self.limits.host(host).await;
        if self.is_stopping() {
            return Ok(Reconciled::Stopped);
        }
        for warning in change.warnings.iter().chain(&disruption::outage(machine, change)) {
            (self.fleet.tell)(Event::Warning { warning: &Diagnostic::new(warning).on(host).during(task) });
        }
        let Self { fleet, fetcher, leases, merger, failed_restarts, .. } = self;
        let is_stopping = &|| self.is_stopping();
        let execution =
            Execution { fleet, fetcher, leases, merger, machine, task, failed_restarts, is_stopping };
        let work = Box::pin(execution.perform(change, Box::pin(self.read_back(machine, resource, change))));
        // A change that may have to be undone is seen through. Any other can be left for the next run.
        let done = if change.recovery.is_some() { Some(work.await) } else { self.stop.unless(work).await };
        if machine.holds_cluster_state() {
            self.cluster_changed.set(Instant::now());
        }
        let Some(done) = done else { return Ok(Reconciled::Stopped) };
        done.inspect_err(|_| self.halted.set(self.halted.get() || is_rolling))?;
        Ok(Reconciled::Changed { restarts: change.restarts.len() })
    }

    async fn read_back(&self, machine: Machine<'_>, resource: &dyn Resource, change: &Change) -> Result<()> {
        if change.proves_itself {
            return Ok(());
        }
        match resource.need(&self.look(machine, resource).await?)? {
            Need::Change(left) => Err(Diagnostic::new("the change did not take effect")
                .caused_by(format!("it is still necessary to {}", left.summary))
                .hint("something else on the host undoes it; `kprov plan` shows what differs")),
            _ => Ok(()),
        }
    }
}
