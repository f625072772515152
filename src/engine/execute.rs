//! Carrying out one change: its steps in order and, if one fails, its undo.

use std::cell::Cell;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::sync::Notify;

use super::drain::Drainer;
use super::event::{Event, Limit, timed};
use super::fetch::Fetcher;
use super::fleet::Fleet;
use super::lease::Leases;
use super::merging::Merger;
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::Machine;
use crate::resource::change::{FileEdit, Progress};
use crate::resource::eviction::Eviction;
use crate::resource::{Action, Change, Restart, Step};
use crate::shell::{Output, Script};
use crate::transport::{SHORT, Session};

/// The time between two looks at a long step's phase, and the time that one may take.
const LOOK: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Forward,
    Undo,
}

pub struct Execution<'a> {
    pub fleet: &'a Fleet<'a>,
    pub fetcher: &'a Fetcher,
    pub leases: &'a Leases,
    pub merger: &'a Merger,
    pub machine: Machine<'a>,
    pub task: &'a str,
    /// Counts the restarts of changes that were begun and failed.
    pub failed_restarts: &'a Cell<usize>,
    pub is_stopping: &'a dyn Fn() -> bool,
}

pub fn write_script(FileEdit { path, after, .. }: &FileEdit) -> Script {
    match after {
        Some(file) => Script::new("put_file")
            .arg(path)
            .arg(format!("{:o}", file.mode))
            .arg(BASE64_STANDARD.encode(&file.bytes)),
        None => Script::new("remove_file").arg(path),
    }
}

/// The script of a step that can travel with its neighbours.
fn short_script(step: &Step) -> Option<Script> {
    let script = match &step.action {
        Action::Write(edit) => write_script(edit),
        Action::Run(script) => script.clone(),
        _ => return None,
    };
    Some(script.subshell())
}

impl Execution<'_> {
    /// Tells of the change as it goes. `proof` is awaited after its steps.
    pub async fn perform(&self, change: &Change, proof: impl Future<Output = Result<()>>) -> Result<()> {
        let Self { fleet, machine, task, .. } = *self;
        let (host, summary, restarts, began) =
            (machine.name(), &*change.summary, &change.restarts, Instant::now());
        (fleet.tell)(Event::Started { host, task, summary });
        let work = async {
            self.carry_out(change).await?;
            self.leases.note_success(change).await;
            proof.await
        };
        timed(fleet.tell, host, task, work).await?;
        (fleet.tell)(Event::Changed {
            host,
            task,
            summary,
            restarts,
            seconds: began.elapsed().as_secs_f64(),
        });
        Ok(())
    }

    async fn carry_out(&self, change: &Change) -> Result<()> {
        let work = async {
            self.steps(&change.steps, change, Direction::Forward).await?;
            self.confirm_identity(change).await
        };
        let Err(mut error) = work.await else { return Ok(()) };
        self.failed_restarts.update(|count| count + change.restarts.len());
        // Gathered before the undo, which would bury it.
        for (title, script) in &change.evidence {
            if let Ok(output) = self.fleet.session(self.machine.name())?.run(script.clone()).await {
                error = error.quoting(title, &output.text());
            }
        }
        let Some(undo) = change.undo() else {
            return Err(error.or_hint("fix the cause and run again; finished work is kept"));
        };
        self.waiting("putting the previous state back");
        Err(match self.steps(&undo, change, Direction::Undo).await {
            Ok(()) => {
                let next = error.hint.as_deref().unwrap_or("fix the cause and run again");
                let hint = format!("the previous state is back; {next}");
                error.hint(hint)
            }
            Err(second) => {
                let said = format!("{}\n{}", second.message, second.quoted());
                error.quoting("the undo failed too", &said).hint("look at the host before you run again")
            }
        })
    }

    /// A restart of etcd or the API server must bring the same cluster back.
    async fn confirm_identity(&self, change: &Change) -> Result<()> {
        let (machine, survey) = (self.machine, self.machine.survey);
        let witness = if machine.host.is_control_plane()
            && (machine.runs_etcd_pod() || change.restarts.contains(&Restart::ApiServer))
        {
            Some(machine)
        } else {
            survey.machine(survey.lead)
        };
        let is_at_stake = machine.holds_cluster_state() && change.restarts.iter().any(Restart::stops_api);
        match witness.filter(|_| is_at_stake) {
            Some(witness) => super::identity::confirm(self.fleet, witness).await,
            None => Ok(()),
        }
    }

    fn drainer<'a>(
        &'a self,
        eviction: &'a Eviction,
        waiting: &'a dyn Fn(&str, Option<Limit>),
    ) -> Drainer<'a> {
        Drainer {
            fleet: self.fleet,
            survey: self.machine.survey,
            eviction,
            waiting,
            is_stopping: self.is_stopping,
        }
    }

    fn waiting(&self, doing: &str) {
        self.waiting_until(doing, None);
    }

    fn waiting_until(&self, doing: &str, until: Option<Limit>) {
        (self.fleet.tell)(Event::waiting(self.machine.name(), self.task, doing, until));
    }

    /// Awaits a long step, and tells of it meanwhile.
    async fn follow(
        &self,
        session: &Session<'_>,
        doing: &str,
        progress: &Progress,
        step: impl Future<Output = Result<Output>>,
    ) -> Result<Output> {
        let until = if let Progress::Waits(limit) = progress { Some(Limit::from_now(*limit)) } else { None };
        self.waiting_until(doing, until);
        let Progress::Phases(script, read) = progress else { return step.await };
        let (ended, host, task) = (Notify::new(), self.machine.name(), self.task);
        let work = async {
            let output = step.await;
            ended.notify_one();
            output
        };
        // A look is seen through, since one that is dropped takes its root shell with it.
        let watch = async {
            let mut told = None;
            while tokio::time::timeout(LOOK, ended.notified()).await.is_err() {
                let Ok(output) = session.run_long(script, LOOK).await else { return };
                let phase = read(&output.text());
                if phase.is_some() && phase != told {
                    (self.fleet.tell)(Event::Waiting { host, task, doing, phase: phase.as_deref(), until });
                    told = phase;
                }
            }
        };
        tokio::join!(work, watch).0
    }

    async fn steps(&self, steps: &[Step], of: &Change, direction: Direction) -> Result<()> {
        let summary = if direction == Direction::Undo { "put the previous state back" } else { &of.summary };
        let start = Script::new(if of.from_user_playbook { "remember() { :; }" } else { "" });
        let is_short = |step: &Step| matches!(step.action, Action::Write(_) | Action::Run(_));
        for group in steps.chunk_by(|a, b| a.host == b.host && is_short(a) && is_short(b)) {
            let [first, ..] = group else { continue };
            let host = first.host.as_deref().unwrap_or(self.machine.name());
            let session = self.fleet.session(host)?;
            // Leaving a change half made would be worse than undoing it without the lock.
            if direction == Direction::Forward {
                super::lock::check_held(self.fleet, host).await?;
            }
            let failed = format!("cannot {summary}");
            let progress = |sent, total| {
                (self.fleet.tell)(Event::Upload { host: self.machine.name(), task: self.task, sent, total })
            };
            match &first.action {
                Action::Write(_) | Action::Run(_) => {
                    let script = group.iter().filter_map(short_script).fold(start.clone(), Script::then);
                    session.run(script).await?.or_fail(failed)?;
                }
                Action::Long { doing, script, deadline, progress } => {
                    let step = session.run_long(script, *deadline);
                    Box::pin(self.follow(session, doing, progress, step))
                        .await?
                        .or_fail(format!("failed while {doing}"))?;
                }
                Action::Lease(lease) => {
                    self.waiting_until(lease.doing, Some(Limit::from_now(lease.timeout)));
                    self.leases.take(self.fleet, host, lease).await?;
                }
                Action::Merged { script, word } => {
                    self.merger.run(session, script, word).await?.or_fail(failed)?;
                }
                Action::Fetch { origin, to } => {
                    self.fetcher.fetch(session, self.machine.host, origin, to, progress).await?
                }
                Action::Feed { payload, script } => {
                    drop(session.feed(payload, script, progress).await?.or_fail(failed)?)
                }
                Action::Relay { from, produce, consume } => {
                    let produced =
                        self.fleet.session(from)?.run(produce.clone()).await?.or_fail_quietly(&failed)?;
                    session
                        .run(consume.clone().with("relayed", BASE64_STANDARD.encode(produced.stdout)))
                        .await?
                        .or_fail(failed)?;
                }
                Action::Pipe { from, produce, consume } => {
                    session
                        .feed_from_host(self.fleet.session(from)?, produce, consume)
                        .await?
                        .or_fail(failed)?;
                }
                Action::RemoveEtcdMember(which) => {
                    if let Some(member) =
                        super::etcd::remove_member(self.fleet, self.machine.survey, which).await?
                    {
                        self.waiting(&format!("removed etcd's member at {}", member.place()));
                    }
                }
                Action::AddEtcdLearner { via, then } => {
                    self.waiting("adding the member");
                    let members = super::etcd::add_learner(self.fleet, self.machine, *via).await?;
                    session.run(then.clone().with("members", members)).await?.or_fail(failed)?;
                }
                Action::MoveEtcdMember { from } => {
                    self.waiting("giving etcd the member's new address");
                    super::etcd::move_member(self.fleet, self.machine, from).await?;
                }
                Action::PromoteEtcdLearner { via } => {
                    let until = Limit::from_now(self.machine.timeout());
                    self.waiting_until("waiting for the member to catch up", Some(until));
                    super::etcd::promote_learner(self.fleet, self.machine, *via).await?;
                }
                Action::Reboot(timeout) => {
                    self.waiting_until("rebooting", Some(Limit::from_now(*timeout)));
                    super::reboot::reboot(self.fleet, self.machine, *timeout).await?;
                }
                Action::Collect { name, script } => {
                    let merged = Script::new("exec 2>&1").then(script.clone());
                    let text = session
                        .run_long(&merged, SHORT)
                        .await
                        .map_or_else(|error| error.message.clone(), |output| output.text());
                    self.fleet
                        .collected
                        .borrow_mut()
                        .insert(format!("{}/{name}.txt", self.machine.name()), text);
                }
                Action::Drain(eviction) => {
                    self.drainer(eviction, &|doing, until| self.waiting_until(doing, until)).drain().await?
                }
                Action::Settle(eviction, moved) => {
                    self.drainer(eviction, &|doing, until| self.waiting_until(doing, until))
                        .settle(moved)
                        .await?
                }
                Action::FreshLogin => {
                    Session::open(&self.fleet.connector, self.machine.host).await.map_err(|error| {
                        Diagnostic::new("a fresh SSH login fails after the change")
                            .caused_by(error.in_one_line())
                    })?;
                }
            }
        }
        Ok(())
    }
}
