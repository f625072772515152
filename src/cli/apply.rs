//! `apply`: plan, ask if live members would change, change, and verify.

use std::time::Instant;

use console::Style;

use super::arguments::Apply;
use super::planning::{Intent, Planned, with_plan};
use super::{Ending, Status, bad_input};
use crate::diagnostic::{Context, Diagnostic};
use crate::engine::{self, Consent, Outcome, Stop};
use crate::plan::review::Review;
use crate::report;
use crate::report::progress::Progress;
use crate::report::summary::Summary;
use crate::shell::quote;
use crate::verify::{Check, Verdict, Verifier};

struct Run<'a> {
    arguments: &'a Apply,
    saved: Option<Review>,
    progress: Progress,
    stop: Stop,
    began: Instant,
}

pub async fn run(arguments: &Apply) -> Ending {
    let saved = arguments.plan.as_deref().map(super::plan::read).transpose().map_err(bad_input)?;
    let progress = Progress::new(arguments.remote.local.wants_json());
    let run = Run { arguments, saved, progress, stop: Stop::default(), began: Instant::now() };
    let carry_out = async |planned: Planned| run.carry_out(planned).await;
    with_plan(&arguments.remote, &arguments.tags, &run.progress, Intent::Change, carry_out).await
}

impl Run<'_> {
    async fn carry_out(&self, planned: Planned<'_>) -> Ending {
        let consent = self.obtain_consent(&planned).await?;
        let Planned { fleet, survey, plan, .. } = planned;
        let work = async {
            let mut outcome = Outcome::default();
            if !plan.is_empty() {
                self.progress.phase("change");
                outcome = engine::with_locks(
                    fleet,
                    survey,
                    engine::apply(fleet, survey, plan, consent, &self.stop),
                )
                .await?;
            }
            let checks = self.stop.unless(self.verify(&planned, &outcome)).await.unwrap_or_default();
            Ok::<_, Diagnostic>((outcome, checks))
        };
        let (mut outcome, checks) = tokio::select! {
            done = work => done?,
            error = self.watch_for_interrupts() => return Err(error.into()),
        };
        outcome.errors.extend(planned.unreachable);

        let interrupted = self.stop.is_requested();
        let ok = !interrupted
            && outcome.errors.is_empty()
            && checks.iter().all(|check| check.result != Verdict::Failed);
        let file = survey.inventory.file();
        let file = if file.contains(|c: char| !c.is_alphanumeric() && !"/._-".contains(c)) {
            quote(file)
        } else {
            file.into()
        };
        let next = format!("kprov {} {file}", if ok && !checks.is_empty() { "kubeconfig" } else { "apply" });
        let (cluster, timings) = (&survey.inventory.cluster.name, self.progress.finish());
        let summary = Summary { cluster, ok, interrupted, outcome: &outcome, checks: &checks, timings, next };
        match self.arguments.remote.local.wants_json() {
            true => report::json_line(&summary),
            false => report::to_stdout(&summary.text()),
        }
        Ok(if ok { Status::Done } else { Status::Failed })
    }

    /// The first Ctrl-C lets restarts that are under way finish. The second does not.
    async fn watch_for_interrupts(&self) -> Diagnostic {
        while tokio::signal::ctrl_c().await.is_ok() {
            if self.stop.is_requested() {
                return Diagnostic::new("interrupted")
                    .hint("run again, which goes on from where this run stopped");
            }
            self.progress
                .print("Stopping once the restarts under way are done. Press Ctrl-C again to stop now.\n");
            self.stop.request();
        }
        std::future::pending().await
    }

    async fn obtain_consent(&self, planned: &Planned<'_>) -> Ending<Consent> {
        let review = || Review::of(planned.plan, &planned.survey.inventory.cluster.name);
        if let Some(saved) = &self.saved {
            review().confirm_is(saved).map_err(bad_input)?;
            return Ok(Consent::Planned);
        }
        if planned.plan.changes_live_members() {
            self.progress.print(&report::plan::text(&review(), &Style::new().for_stderr()));
        }
        if self.arguments.yes {
            return Ok(Consent::Anything);
        }
        if planned.plan.changes_live_members() {
            let nobody =
                Diagnostic::new("this would change a live cluster, and there is no terminal to ask on");
            let ask = self.progress.asker().ok_or_else(|| bad_input(nobody.hint("run again with --yes")))?;
            self.progress.phase("confirm");
            if !tokio::task::spawn_blocking(move || ask("Apply these changes?".into()))
                .await
                .context("cannot ask")?
            {
                return Err(Diagnostic::new("not confirmed, so nothing was changed").into());
            }
        }
        Ok(Consent::Planned)
    }

    /// Checks the hosts that got through, unless the run was partial or the cluster itself is in doubt.
    async fn verify(&self, Planned { fleet, survey, .. }: &Planned<'_>, outcome: &Outcome) -> Vec<Check> {
        let has_failed = |name: &str| outcome.errors.iter().any(|error| error.host.as_deref() == Some(name));
        let tags = &self.arguments.tags;
        if !tags.tags.is_empty()
            || !tags.skip_tags.is_empty()
            || outcome.halted
            || survey.control_planes.iter().any(|host| has_failed(&host.name))
        {
            return Vec::new();
        }
        let verifier = Verifier {
            fleet,
            survey,
            sites: survey.selected_sites().filter(|site| !has_failed(site.name())).collect(),
        };
        let has_changed = outcome.changes > 0;
        if has_changed {
            self.progress.phase("ready");
            // What keeps it from waiting will fail a check.
            let _ = verifier.await_ready().await;
        }
        self.progress.phase("verify");
        verifier.checks(if has_changed { Instant::now() } else { self.began }, has_changed).await
    }
}
