//! `verify`.

use std::time::Instant;

use super::arguments::Remote;
use super::{CommandResult, Status, load, reach};
use crate::engine::event::Event;
use crate::report;
use crate::report::progress::Progress;
use crate::verify::{Verdict, Verifier};

pub async fn run(remote: &Remote) -> CommandResult {
    let (inventory, _) = load(&remote.local.inventory)?;
    let (progress, began) = (Progress::new(false), Instant::now());
    let tell = |event: Event| progress.tell(event);
    let (fleet, surveyed) = reach::cluster(remote, &inventory, &progress, &tell).await?;

    progress.phase("verify");
    let survey = &surveyed.survey;
    let checks = Verifier::new(&fleet, survey, |_| true).checks(began, true).await;
    progress.finish();
    let ok = surveyed.unreachable.is_empty() && checks.iter().all(|check| check.result != Verdict::Failed);
    match remote.local.wants_json() {
        true => report::json_document(
            &serde_json::json!({"ok": ok, "checks": checks, "errors": surveyed.unreachable}),
        ),
        false => report::to_stdout(&report::checks::text(&checks)),
    }
    Ok(if ok { Status::Done } else { Status::Failed })
}
