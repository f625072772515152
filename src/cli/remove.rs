//! `remove`.

use clap::Args;

use super::answer::Answering;
use super::console::{Console, SummaryText};
use super::remote::{DrainOptions, Remote};
use super::shared::{CommandResult, load};
use crate::operation::remove::{self, Request};

#[derive(Args)]
pub struct Remove {
    #[command(flatten)]
    pub remote: Remote,
    #[arg(required = true)]
    pub hosts: Vec<String>,
    /// Accept nodes that the inventory no longer lists; their hosts are not wiped
    #[arg(long)]
    pub unlisted: bool,
    #[command(flatten)]
    pub losses: DrainOptions,
    /// Evict nothing: the hosts' pods are deleted with them, whatever their budgets say
    #[arg(long)]
    pub no_drain: bool,
    #[command(flatten)]
    pub answer: Answering,
}

pub async fn run(arguments: &Remove) -> CommandResult {
    let remote = &arguments.remote;
    let (mut inventory, _) = load(&remote.local.inventory)?;
    let request = Request {
        hosts: &arguments.hosts,
        accepts_unlisted: arguments.unlisted,
        losses: arguments.losses.into(),
        skips_drain: arguments.no_drain,
        limit: &remote.limit,
    };
    let console = Console::for_changing(remote, &arguments.answer)?;
    let pipeline = console.pipeline();
    let report = remove::run(&pipeline, &mut inventory, &request).await?;
    let names = arguments.hosts.join(" ");
    let retry = format!("remove FILE {names}{}", if arguments.unlisted { " --unlisted" } else { "" });
    let text = SummaryText { done: &format!("no longer has {names}"), next: "status FILE", retry: &retry };
    console.conclude(&pipeline, &inventory, &report, &text)
}
