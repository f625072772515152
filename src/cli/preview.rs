//! The result of `plan` and of every dry run.

use std::path::Path;

use serde_json::json;

use super::remote::Output;
use super::saved_plan;
use super::shared::{CommandResult, Status};
use crate::operation::{Preview, bad_input};
use crate::plan::saved::SavedPlan;
use crate::report::{self, markdown, notices};

/// Prints it, and saves it to `out`.
pub fn show(preview: &Preview, output: Output, out: Option<&Path>, shows_diffs: bool) -> CommandResult {
    if let Some(path) = out {
        saved_plan::save(&SavedPlan::new(preview.review.clone(), &preview.contents)?, path)
            .map_err(bad_input)?;
    }
    match output {
        Output::Json => print_json(preview, shows_diffs),
        Output::Markdown => report::to_stdout(&markdown::of_plan(preview, &notices::so_far(), shows_diffs)),
        _ => report::to_stdout(&report::plan::of_preview(preview, shows_diffs)),
    }
    Ok(match () {
        () if !preview.is_complete() => Status::Failed,
        () if !preview.blockers.is_empty() => Status::ReadTheReport,
        () => Status::Done,
    })
}

fn print_json(preview: &Preview, shows_diffs: bool) {
    let mut review = preview.review.clone();
    review.changes.iter_mut().filter(|_| !shows_diffs).for_each(|entry| entry.change.diffs.clear());
    let mut result = json!(review);
    result["blockers"] = json!(preview.blockers);
    result["drift"] = json!(preview.drift);
    result["unknown_tasks"] = json!(preview.unknown_tasks.as_deref().unwrap_or_default());
    result["warnings"] = json!([&notices::so_far().warnings[..], &preview.drift].concat());
    report::json_result(result, preview.is_complete() && preview.blockers.is_empty());
}
