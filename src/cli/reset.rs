//! `reset`.

use clap::Args;

use super::answer::Answering;
use super::console::{Console, SummaryText};
use super::remote::Remote;
use super::shared::{CommandResult, load};
use crate::diagnostic::Diagnostic;
use crate::engine::Scope;
use crate::operation::{bad_input, reset};
use crate::shell::quote;

#[derive(Args)]
pub struct Reset {
    #[command(flatten)]
    pub remote: Remote,
    /// Wipe every host of the inventory
    #[arg(long)]
    pub all: bool,
    /// Also wipe a host whose CA is not the control planes'; its keys and etcd's data are set aside
    #[arg(long)]
    pub allow_other_ca: bool,
    #[command(flatten)]
    pub answer: Answering,
}

pub async fn run(arguments: &Reset) -> CommandResult {
    let remote = &arguments.remote;
    let (inventory, _) = load(&remote.local.inventory)?;
    let scope = Scope { rejoining: None, ..remote.whoever_answers(&inventory)? };
    if arguments.all != remote.limit.is_empty()
        || !arguments.all && scope.selected.len() == inventory.hosts.len()
    {
        let error = Diagnostic::new("reset needs either --limit with some of the hosts, or --all");
        return Err(bad_input(error.hint("wiping every host takes --all")));
    }
    let reset = reset::Reset { scope, is_of_all: arguments.all, allows_other_ca: arguments.allow_other_ca };
    let console = Console::for_changing(remote, &arguments.answer)?;
    let pipeline = console.pipeline();
    let report = pipeline.run(&reset).await?;
    let hosts =
        if arguments.all { "--all".into() } else { format!("--limit {}", quote(&remote.limit.join(","))) };
    let retry =
        format!("reset FILE {hosts}{}", if arguments.allow_other_ca { " --allow-other-ca" } else { "" });
    let text = SummaryText { done: "is wiped from the selected hosts", next: "plan FILE", retry: &retry };
    console.conclude(&pipeline, &inventory, &report, &text)
}
