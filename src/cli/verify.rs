//! `verify`.

use serde_json::json;

use super::console::Console;
use super::remote::Remote;
use super::shared::{CommandResult, Status, load};
use crate::health::Verdict;
use crate::operation::verify;
use crate::report;

pub async fn run(remote: &Remote) -> CommandResult {
    let (inventory, _) = load(&remote.local.inventory)?;
    let console = Console::for_reading(remote);
    let (checks, errors) = verify::run(&console.pipeline(), &remote.whoever_answers(&inventory)?).await?;
    console.progress.finish();
    let ok = errors.is_empty() && checks.iter().all(|check| check.result != Verdict::Failed);
    match remote.local.wants_json() {
        true => report::json_result(json!({"ok": ok, "checks": checks, "errors": errors}), ok),
        false => report::to_stdout(&report::checks::text(&checks)),
    }
    Ok(if ok { Status::Done } else { Status::Failed })
}
