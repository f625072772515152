//! `plan`.

use std::path::PathBuf;

use clap::Args;

use super::console::Console;
use super::remote::{Output, Remote};
use super::shared::{CommandResult, Status, load};
use super::steering::Steering;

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
    let status =
        super::preview::show(&preview, remote.local.output, arguments.out.as_deref(), !arguments.summary)?;
    let differs = !preview.review.changes.is_empty() || !preview.drift.is_empty();
    Ok(if status == Status::Done && arguments.exit_code && differs { Status::ReadTheReport } else { status })
}
