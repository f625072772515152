//! `exec`.

use std::time::Duration;

use clap::Args;
use futures_util::StreamExt;
use serde_json::json;

use super::answer::{DryRun, show_one};
use super::console::Console;
use super::remote::Remote;
use super::shared::{CommandResult, Status, load};
use crate::operation::exec::{self, Executed};
use crate::report::{self, clean};
use crate::shell::quote_if_needed;
use crate::text::joined;

#[derive(Args)]
pub struct Exec {
    #[command(flatten)]
    pub remote: Remote,
    #[command(flatten)]
    dry: DryRun,
    /// Run it as root
    #[arg(long)]
    pub sudo: bool,
    /// End it after this long
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
    pub timeout: Duration,
    /// One argument is a shell line; several are a program and its arguments
    #[arg(last = true, required = true)]
    pub command: Vec<String>,
}

pub async fn run(arguments: &Exec) -> CommandResult {
    let remote = &arguments.remote;
    let (inventory, _) = load(&remote.local.inventory)?;
    let hosts = remote.whoever_answers(&inventory)?.selected;
    if arguments.dry.dry_run {
        let words = arguments.command.iter().map(|word| quote_if_needed(word));
        let summary = format!("run {}{}", joined(words, " "), if arguments.sudo { " as root" } else { "" });
        let hosts = hosts.iter().map(|host| host.name.clone()).collect();
        return show_one(remote, &inventory.cluster.name, hosts, "exec", summary);
    }
    let width = hosts.iter().map(|host| host.name.len()).max().unwrap_or_default();
    let console = Console::for_reading(remote);
    let pipeline = console.pipeline();
    let exec =
        exec::Exec { command: &arguments.command, as_root: arguments.sudo, timeout: arguments.timeout };
    let (mut runs, mut status) = (std::pin::pin!(exec.on(&pipeline, hosts)), Status::Done);
    while let Some(Executed { host, output, error }) = runs.next().await {
        let printed = output
            .as_ref()
            .map(|output| [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes)));
        let [stdout, stderr] = printed.unwrap_or_default();
        if remote.local.wants_json() {
            let status = output.as_ref().map(|output| output.status);
            let (ok, errors) = (error.is_none(), error.as_slice());
            let line = json!({"host": host, "status": status, "stdout": stdout, "stderr": stderr, "error": error, "errors": errors});
            report::json_line(&report::with_verdict(line, ok));
        } else {
            let prefixed = |text: &str| {
                text.lines().map(|line| clean(&format!("{host:width$} | {line}\n"))).collect::<String>()
            };
            report::to_stdout(&prefixed(&stdout));
            report::to_stderr(&prefixed(&stderr));
        }
        if let Some(error) = error {
            report::error(&error);
            status = Status::Failed;
        }
    }
    Ok(status)
}
