//! `--yes`, `--dry-run` and saved plans, which every command that asks a question shares.

use std::path::PathBuf;

use clap::Args;

use super::remote::{Output, Remote};
use super::shared::{CommandResult, Status};
use crate::operation::Preview;
use crate::plan::review::{Entry, Review, Shown};

// It must be flattened after `Remote`, whose `--output` it widens.
#[derive(Args)]
#[command(mut_arg("output", |arg| arg.value_parser(Output::parser(Some(Output::Markdown))).requires_if("markdown", "dry_run")))]
pub struct DryRun {
    /// Show what it would do, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Answering {
    #[command(flatten)]
    pub dry: DryRun,
    /// Do not ask
    #[arg(long, short, conflicts_with = "dry_run")]
    pub yes: bool,
    /// Save the plan of --dry-run, without secrets, for --plan
    #[arg(long, value_name = "FILE", requires = "dry_run", conflicts_with_all = ["yes", "plan"])]
    pub out: Option<PathBuf>,
    /// Go ahead without asking if the changes are those of this saved plan, and refuse if not
    #[arg(long, value_name = "FILE", conflicts_with = "dry_run")]
    pub plan: Option<PathBuf>,
}

/// The dry run of a command that has no tasks, but one thing to do.
pub fn show_one(
    remote: &Remote,
    cluster: &str,
    hosts: Vec<String>,
    task: &str,
    summary: String,
) -> CommandResult<Status> {
    let changes = vec![Entry { hosts, change: Shown { task: task.into(), summary, ..Shown::default() } }];
    let preview = Preview { review: Review { changes, ..Review::empty(cluster) }, ..Preview::default() };
    super::preview::show(&preview, remote.local.output, None, true)
}
