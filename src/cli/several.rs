//! `status` and `doctor` for several inventories: all at once, and printed in the order given.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::remote::{Local, Output, Remote};
use super::shared::{CommandResult, Status};
use crate::diagnostic::{Context, Diagnostic};
use crate::operation::{Error, ErrorKind};
use crate::report::capture::{self, Captured};
use crate::report::{self, clean, metrics, notices};

/// As much as the main thread has, on which a command runs otherwise.
const STACK_BYTES: usize = 8 << 20;

#[derive(clap::Args)]
pub struct More {
    /// More inventories, whose clusters are looked at together
    #[arg(value_name = "INVENTORY", conflicts_with_all = ["timings", "trace"])]
    more: Vec<PathBuf>,
}

/// An error is that one inventory's, and hides nothing of the others.
fn run_one(remote: &Remote, command: impl Fn(&Remote) -> CommandResult) -> Status {
    let status = command(remote).unwrap_or_else(|Error { kind, diagnostics }| {
        diagnostics.iter().for_each(report::error);
        if remote.local.wants_json() {
            report::json_result(json!({}), false);
        }
        if kind == ErrorKind::BadInput { Status::BadInput } else { Status::Failed }
    });
    report::to_stderr(&notices::repeats());
    status
}

struct Answer {
    inventory: String,
    status: Status,
    printed: Captured,
}

fn print(answers: &[Answer], output: Output) {
    for (index, Answer { inventory, printed, .. }) in answers.iter().enumerate() {
        let heading = clean(&format!("{}==> {inventory} <==\n", if index == 0 { "" } else { "\n" }));
        match output {
            Output::Text => report::to_stdout(&heading),
            _ if printed.stderr.is_empty() => {}
            _ => report::to_stderr(&heading),
        }
        report::to_stderr(&printed.stderr);
        if output == Output::Text {
            report::to_stdout(&printed.stdout);
        }
    }
    let results = answers.iter().map(|answer| (answer.inventory.as_str(), answer.printed.stdout.as_str()));
    match output {
        Output::Json => print_json(results),
        Output::Prometheus => report::to_stdout(&metrics::merged(results)),
        _ => {}
    }
}

fn print_json<'a>(results: impl Iterator<Item = (&'a str, &'a str)>) {
    let named = |(inventory, text): (&str, &str)| {
        let mut result = serde_json::Map::from_iter([("inventory".into(), inventory.into())]);
        result.extend(serde_json::from_str::<serde_json::Map<_, _>>(text).unwrap_or_default());
        Value::from(result)
    };
    let clusters: Vec<Value> = results.map(named).collect();
    let all = |key: &str| Vec::from_iter(clusters.iter().flat_map(|one| crate::document::items(&one[key])));
    let ok = clusters.iter().all(|cluster| cluster["ok"] == true);
    report::json_result(
        json!({"clusters": clusters, "errors": all("errors"), "warnings": all("warnings")}),
        ok,
    );
}

impl More {
    /// Each inventory has a thread, since a command keeps its warnings in its thread.
    pub fn run(&self, remote: &Remote, command: impl Fn(&Remote) -> CommandResult + Sync) -> CommandResult {
        if self.more.is_empty() {
            return command(remote);
        }
        let paths: IndexSet<&Path> =
            [&remote.local.inventory].into_iter().chain(&self.more).map(|path| &**path).collect();
        let answer = |path: &Path| {
            let local = Local { inventory: path.into(), output: remote.local.output };
            let (status, printed) = capture::of(|| run_one(&Remote { local, ..remote.clone() }, &command));
            Answer { inventory: path.display().to_string(), status, printed }
        };
        let answers = std::thread::scope(|scope| {
            let start = |path| {
                std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || answer(path))
            };
            let threads: Vec<_> = paths.iter().copied().map(start).collect();
            let lost = |_| Diagnostic::new("the work on an inventory ended without a result");
            let join = |thread: std::io::Result<std::thread::ScopedJoinHandle<Answer>>| {
                thread.context("cannot start a thread")?.join().map_err(lost)
            };
            threads.into_iter().map(join).collect::<Result<Vec<_>, _>>()
        })?;
        print(&answers, remote.local.output);
        let mut worst_first = [Status::Failed, Status::BadInput, Status::ReadTheReport].into_iter();
        Ok(worst_first.find(|status| answers.iter().any(|one| one.status == *status)).unwrap_or(Status::Done))
    }
}
