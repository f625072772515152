//! `plan`.

use std::path::PathBuf;

use clap::Args;
use console::Style;

use super::console::Console;
use super::remote::Remote;
use super::saved_plan;
use super::shared::{CommandResult, Status, load};
use super::steering::Steering;
use crate::operation::{Preview, bad_input};
use crate::report;

#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    pub remote: Remote,
    #[command(flatten)]
    pub steering: Steering,
    /// Exit with status 3 if there are changes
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
    let Preview { review, is_complete } = console.pipeline().plan(&apply).await?;
    console.progress.finish();
    match remote.local.wants_json() {
        true => report::json_document(&review),
        false => report::to_stdout(&report::plan::text(&review, &Style::new())),
    }
    if let Some(path) = &arguments.out {
        saved_plan::save(&review, path).map_err(bad_input)?;
    }
    Ok(match () {
        () if !is_complete => Status::Failed,
        () if arguments.exit_code && !review.changes.is_empty() => Status::ReadTheReport,
        () => Status::Done,
    })
}
