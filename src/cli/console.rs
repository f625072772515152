//! The operator's terminal: progress, the question, Ctrl-C and the closing summary.

use console::Style;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde_json::json;
use tokio::sync::Mutex;

use super::answer::Answering;
use super::remote::Remote;
use super::shared::{CommandResult, Status};
use super::signals::{Request, Signals};
use crate::diagnostic::{Context, Diagnostic};
use crate::engine::{Event, Stop};
use crate::health::Verdict;
use crate::inventory::Inventory;
use crate::operation::{Answer, Operator, Pipeline, Preview, Report, bad_input};
use crate::plan::review::Review;
use crate::plan::saved::SavedPlan;
use crate::report::progress::Progress;
use crate::report::summary::Summary;
use crate::report::{self, log, notices};
use crate::shell::quote_if_needed;
use crate::transport::{Connector, NewHostKeys};

pub struct Console<'a> {
    pub progress: Progress,
    remote: &'a Remote,
    answering: Option<&'a Answering>,
    saved: Option<SavedPlan>,
    /// Kept from the first change on, so that none is lost between two operations of one command.
    signals: Mutex<Option<Signals>>,
}

/// How a summary words success, and the commands that it suggests. `FILE` stands for the inventory.
pub struct SummaryText<'a> {
    /// Completes "Cluster NAME ...".
    pub done: &'a str,
    pub next: &'a str,
    pub retry: &'a str,
}

impl<'a> Console<'a> {
    /// For a command that changes no host.
    pub fn for_reading(remote: &'a Remote) -> Self {
        Self {
            progress: Progress::new(false),
            remote,
            answering: None,
            saved: None,
            signals: Mutex::default(),
        }
    }

    /// For one that may, and so leaves a log unless it is a dry run.
    pub fn for_changing(remote: &'a Remote, answering: &'a Answering) -> CommandResult<Self> {
        let saved = answering.plan.as_deref().map(super::saved_plan::read).transpose().map_err(bad_input)?;
        let progress = Progress::new(remote.local.wants_json() && !answering.dry.dry_run);
        if !answering.dry.dry_run {
            log::open().unwrap_or_else(|warning| progress.warn(&warning));
        }
        Ok(Self { progress, remote, answering: Some(answering), saved, signals: Mutex::default() })
    }

    /// The end of a dry run.
    pub fn show(&self, preview: &Preview) -> CommandResult {
        self.progress.finish();
        let out = self.answering.and_then(|answering| answering.out.as_deref());
        super::preview::show(preview, self.remote.local.output, out, true)
    }

    pub fn pipeline(&self) -> Pipeline<'_> {
        let new_keys = match self.progress.asker() {
            _ if self.remote.accept_new_host_keys => NewHostKeys::Accept,
            Some(ask) => NewHostKeys::Ask(ask),
            None => NewHostKeys::Refuse,
        };
        let connector =
            Connector::new(new_keys, self.progress.secret_asker(), self.remote.ssh_config.clone());
        Pipeline::new(connector, self.remote.parallel.get(), self)
    }

    pub fn conclude(
        &self,
        pipeline: &Pipeline,
        inventory: &Inventory,
        report: &Report,
        text: &SummaryText,
    ) -> CommandResult {
        if matches!(self.answer(), Answer::DryRun) {
            let nothing = || Preview { review: Review::empty(&inventory.cluster.name), ..Preview::default() };
            let preview = report.preview.as_deref().cloned().unwrap_or_else(nothing);
            return self.show(&Preview { if_empty: Some("there is nothing to do".into()), ..preview });
        }
        let ok = pipeline.has_succeeded(report)
            && report.checks.iter().all(|check| check.result != Verdict::Failed);
        let is_braked = report.outcome.braked;
        let next = match ok && !is_braked {
            true => super::next::step(text.next),
            false => super::next::retry(text.retry, is_braked),
        };
        let next = next.replacen("FILE", &quote_if_needed(inventory.file()), 1);
        let summary = Summary {
            cluster: &inventory.cluster.name,
            ok,
            interrupted: pipeline.stop.is_requested(),
            done: text.done,
            outcome: &report.outcome,
            checks: &report.checks,
            drift: &report.drift,
            warnings: notices::so_far().warnings,
            timings: self.progress.finish(),
            log: log::path(),
            next: format!("kprov {next}"),
        };
        log::write(&summary);
        match self.remote.local.wants_json() {
            true => report::json_line(&summary),
            false => report::to_stdout(&summary.text()),
        }
        Ok(match (ok, report.outcome.braked) {
            (true, false) => Status::Done,
            (true, true) => Status::ReadTheReport,
            (false, _) => Status::Failed,
        })
    }

    async fn ask(&self, review: &Review) -> CommandResult<()> {
        self.progress.print(&notices::repeats());
        self.progress.print(&report::plan::text(review, &Style::new().for_stderr()));
        log::write(&json!({"event": "plan", "changes": review.changes}));
        if self.answering.is_some_and(|answering| answering.yes) {
            return Ok(());
        }
        let nobody = Diagnostic::new("this would change a live cluster, and there is no terminal to ask on");
        let ask = self.progress.asker().ok_or_else(|| bad_input(nobody.hint("run again with --yes")))?;
        self.progress.phase("confirm");
        let mut signals = self.signals.lock().await;
        let is_confirmed = tokio::select! {
            answer = tokio::task::spawn_blocking(move || ask("Go ahead?".into())) => answer.context("cannot ask")?,
            Some(_) = async { Some(signals.as_mut()?.next().await) } => false,
        };
        match is_confirmed {
            true => Ok(()),
            false => Err(Diagnostic::new("not confirmed, so nothing was changed").into()),
        }
    }

    /// The first Ctrl-C, SIGTERM or SIGHUP lets restarts that are under way finish. Only another Ctrl-C does not wait.
    async fn await_second_ctrl_c(&self, stop: &Stop) -> Diagnostic {
        let mut kept = self.signals.lock().await;
        let signals = match kept.take().map_or_else(Signals::listen, Ok) {
            Ok(signals) => kept.insert(signals),
            Err(error) => return Diagnostic::new("cannot listen for signals").caused_by(error),
        };
        loop {
            let request = signals.next().await;
            if !stop.is_requested() {
                self.progress
                    .print("Stopping once the restarts under way are done. Press Ctrl-C to stop now.\n");
                stop.request();
            } else if request == Request::CtrlC {
                return Diagnostic::new("interrupted")
                    .hint("run again, which goes on from where this run stopped");
            }
        }
    }
}

impl Operator for Console<'_> {
    fn tell(&self, event: Event) {
        self.progress.tell(event);
    }

    fn journal(&self) -> std::rc::Rc<crate::operation::history::Journal> {
        super::recording::journal()
    }

    fn answer(&self) -> Answer<'_> {
        match (self.answering, &self.saved) {
            (_, Some(saved)) => Answer::Saved(saved),
            (Some(answering), _) if answering.dry.dry_run => Answer::DryRun,
            (Some(answering), _) if answering.yes => Answer::Yes,
            _ => Answer::None,
        }
    }

    fn confirm<'a>(&'a self, review: &'a Review) -> LocalBoxFuture<'a, CommandResult<()>> {
        self.ask(review).boxed_local()
    }

    fn confirm_host<'a>(&'a self, host: &str) -> LocalBoxFuture<'a, bool> {
        let question = format!("Go on with {host}?");
        async move { self.progress.ask_meanwhile(&question).await }.boxed_local()
    }

    fn interruption<'a>(&'a self, stop: &'a Stop) -> LocalBoxFuture<'a, Diagnostic> {
        self.await_second_ctrl_c(stop).boxed_local()
    }
}
