//! `plan`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::console::Console;
use super::remote::{Output, Remote};
use super::saved_plan;
use super::shared::{CommandResult, Status, load};
use super::steering::Steering;
use crate::operation::{Preview, bad_input};
use crate::plan::saved::SavedPlan;
use crate::report::{self, markdown, notices};

#[derive(Args)]
#[command(mut_arg("output", |arg| arg.value_parser(Output::parser(Some(Output::Markdown)))))]
pub struct Plan {
    #[command(flatten)]
    pub remote: Remote,
    #[command(flatten)]
    pub steering: Steering,
    /// Print one line for each change, and no diffs
    #[arg(long)]
    pub summary: bool,
    /// Exit with status 3 if there are changes, or drift that apply cannot fix
    #[arg(long)]
    pub exit_code: bool,
    /// Save the plan, without secrets, for `apply --plan`
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

pub async fn run(arguments: &Plan) -> CommandResult {
    let remote = &arguments.remote;
    let (inventory, _) = load(&remote.local.inventory)?;
    let (apply, console) = (arguments.steering.operation(&inventory, remote)?, Console::for_reading(remote));
    let mut preview = console.pipeline().plan(&apply).await?;
    preview.is_partial = !remote.limit.is_empty() || apply.is_partial();
    console.progress.finish();
    if let Some(path) = &arguments.out {
        saved_plan::save(&SavedPlan::new(preview.review.clone(), &preview.contents)?, path)
            .map_err(bad_input)?;
    }
    match remote.local.output {
        Output::Json => print_json(&preview, !arguments.summary),
        Output::Markdown => {
            report::to_stdout(&markdown::of_plan(&preview, &notices::so_far(), !arguments.summary))
        }
        _ => report::to_stdout(&report::plan::of_preview(&preview, !arguments.summary)),
    }
    Ok(status(&preview, arguments.exit_code))
}

pub fn status(preview: &Preview, counts_changes: bool) -> Status {
    let differs = !preview.review.changes.is_empty() || !preview.drift.is_empty();
    match () {
        () if !preview.is_complete() => Status::Failed,
        () if counts_changes && differs || !preview.blockers.is_empty() => Status::ReadTheReport,
        () => Status::Done,
    }
}

pub fn print_json(preview: &Preview, shows_diffs: bool) {
    let mut review = preview.review.clone();
    review.changes.iter_mut().filter(|_| !shows_diffs).for_each(|entry| entry.change.diffs.clear());
    let mut result = json!(review);
    result["blockers"] = json!(preview.blockers);
    result["drift"] = json!(preview.drift);
    result["unknown_tasks"] = json!(preview.unknown_tasks.as_deref().unwrap_or_default());
    result["warnings"] = json!([&notices::so_far().warnings[..], &preview.drift].concat());
    report::json_result(result, preview.is_complete() && preview.blockers.is_empty());
}
