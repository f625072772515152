//! What the commands that change hosts have in common: consent, locks, Ctrl-C and the closing summary.

use console::Style;
use serde_json::json;

use super::{CommandResult, Status, bad_input, reach, wiping};
use crate::diagnostic::{Context, Diagnostic};
use crate::engine::fleet::Fleet;
use crate::engine::{self, Outcome, Stop};
use crate::facts::survey::Survey;
use crate::inventory::Inventory;
use crate::lifecycle::Procedure;
use crate::plan::review::Review;
use crate::report::progress::Progress;
use crate::report::summary::Summary;
use crate::report::{self, log};
use crate::shell::quote;
use crate::verify::{Check, Verdict};

pub struct Actor {
    pub progress: Progress,
    pub stop: Stop,
    wants_json: bool,
}

/// How a summary words success, and the commands that it suggests next.
pub struct Wording<'a> {
    /// Completes "Cluster NAME ...".
    pub done: &'a str,
    pub next: &'a str,
    pub retry: &'a str,
}

impl Actor {
    pub fn new(wants_json: bool) -> Self {
        let progress = Progress::new(wants_json);
        log::open().unwrap_or_else(|warning| progress.warn(&warning));
        Self { progress, stop: Stop::default(), wants_json }
    }

    /// Shows the changes, and asks unless `yes` has answered.
    pub async fn confirm(&self, review: &Review, yes: bool) -> CommandResult<()> {
        self.progress.print(&report::plan::text(review, &Style::new().for_stderr()));
        log::write(&json!({"event": "plan", "changes": review.changes}));
        if yes {
            return Ok(());
        }
        let nobody = Diagnostic::new("this would change a live cluster, and there is no terminal to ask on");
        let ask = self.progress.asker().ok_or_else(|| bad_input(nobody.hint("run again with --yes")))?;
        self.progress.phase("confirm");
        match tokio::task::spawn_blocking(move || ask("Go ahead?".into())).await.context("cannot ask")? {
            true => Ok(()),
            false => Err(Diagnostic::new("not confirmed, so nothing was changed").into()),
        }
    }

    /// The first Ctrl-C asks `work` to stop, which lets restarts that are under way finish. The second does not wait.
    pub async fn interruptibly<T>(
        &self,
        work: impl Future<Output = Result<T, Diagnostic>>,
    ) -> CommandResult<T> {
        let watch = async {
            while tokio::signal::ctrl_c().await.is_ok() {
                if self.stop.is_requested() {
                    return Diagnostic::new("interrupted")
                        .hint("run again, which goes on from where this run stopped");
                }
                self.progress.print(
                    "Stopping once the restarts under way are done. Press Ctrl-C again to stop now.\n",
                );
                self.stop.request();
            }
            std::future::pending().await
        };
        tokio::select! {
            done = work => Ok(done?),
            error = watch => Err(error.into()),
        }
    }

    pub async fn perform(
        &self,
        fleet: &Fleet<'_>,
        survey: &Survey<'_>,
        procedure: &Procedure<'_>,
        yes: bool,
    ) -> CommandResult<Outcome> {
        reach::check(&self.progress, Status::Failed, |findings| {
            findings.errors.extend(engine::held_by_another(survey).take(1))
        })?;
        if procedure.iter().all(Vec::is_empty) {
            return Ok(Outcome::default());
        }
        self.confirm(&wiping::review(fleet, survey, procedure).await?, yes).await?;
        self.progress.phase("change");
        self.interruptibly(engine::with_locks(
            fleet,
            survey,
            wiping::perform(fleet, survey, procedure, &self.stop),
        ))
        .await
    }

    pub fn has_succeeded(&self, outcome: &Outcome) -> bool {
        !self.stop.is_requested() && outcome.errors.is_empty()
    }

    pub fn conclude(
        &self,
        inventory: &Inventory,
        outcome: &Outcome,
        checks: &[Check],
        wording: &Wording,
    ) -> Status {
        let ok = self.has_succeeded(outcome) && checks.iter().all(|check| check.result != Verdict::Failed);
        let is_plain = inventory.file().chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
        let file = if is_plain { inventory.file().into() } else { quote(inventory.file()) };
        let next = format!("kprov {}", if ok { wording.next } else { wording.retry }.replace("FILE", &file));
        let (cluster, timings, interrupted) =
            (&inventory.cluster.name, self.progress.finish(), self.stop.is_requested());
        let summary = Summary {
            cluster,
            ok,
            interrupted,
            done: wording.done,
            outcome,
            checks,
            timings,
            log: log::path(),
            next,
        };
        log::write(&summary);
        match self.wants_json {
            true => report::json_line(&summary),
            false => report::to_stdout(&summary.text()),
        }
        if ok { Status::Done } else { Status::Failed }
    }
}
