//! The commands. This is the one place that picks the exit status.

mod acting;
mod adopt;
mod apply;
mod arguments;
mod backup;
mod bundle;
mod certs;
mod collected;
mod exec;
mod explain;
mod import;
mod kubeconfig;
mod manual;
mod offline;
mod plan;
mod planning;
mod reach;
mod remove;
mod render;
mod reset;
mod restore;
mod run;
mod schema;
mod status;
mod timing;
mod user_data;
mod verify;
mod wiping;

use std::path::Path;
use std::process::ExitCode;

use clap::FromArgMatches;
use serde_json::json;

use self::arguments::{Certs, Cli, Command, Etcd};
use crate::diagnostic::{Context, Diagnostic, Findings};
use crate::inventory::Inventory;
use crate::report::{self, diagnostics};

const OPEN_FILES: u64 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Done = 0,
    Failed = 1,
    BadInput = 2,
    ReadTheReport = 3,
}

struct CommandError {
    status: Status,
    errors: Vec<Diagnostic>,
}

type CommandResult<T = Status> = Result<T, CommandError>;

impl From<Diagnostic> for CommandError {
    fn from(error: Diagnostic) -> Self {
        Self { status: Status::Failed, errors: vec![error] }
    }
}

fn bad_input(error: Diagnostic) -> CommandError {
    CommandError { status: Status::BadInput, errors: vec![error] }
}

fn unless_errors(errors: Vec<Diagnostic>, status: Status) -> CommandResult<()> {
    if errors.is_empty() { Ok(()) } else { Err(CommandError { status, errors }) }
}

/// Reads and checks an inventory, and prints its warnings.
fn load(path: &Path) -> CommandResult<(Inventory, Vec<Diagnostic>)> {
    let mut findings = Findings::default();
    let inventory = Inventory::load(path, &mut findings);
    inventory.iter().for_each(|inventory| crate::playbook::custom::hooks::check(inventory, &mut findings));
    inventory.iter().for_each(|inventory| crate::kubeadm::check(inventory, &mut findings));
    inventory.iter().for_each(|inventory| crate::playbook::add_ons::check(inventory, &mut findings));
    let Findings { mut errors, warnings } = findings;
    warnings.iter().for_each(|warning| report::to_stderr(&diagnostics::warning(warning)));
    errors
        .sort_by_key(|error| error.location.as_ref().map(|location| (location.file.clone(), location.line)));
    match inventory {
        Some(inventory) if errors.is_empty() => Ok((inventory, warnings)),
        _ => Err(CommandError { status: Status::BadInput, errors }),
    }
}

fn block_on(command: impl Future<Output = CommandResult>) -> CommandResult {
    // Each host takes a socket, and more while files go to it. If this fails, the connections will say so.
    let _ = rlimit::increase_nofile_limit(OPEN_FILES);
    let runtime = tokio::runtime::Runtime::new().context("cannot start")?;
    let result = runtime.block_on(command);
    // A download or a question that was given up on must not hold the exit back.
    runtime.shutdown_background();
    result
}

fn dispatch(command: &Command) -> CommandResult {
    match command {
        Command::Init { file } => offline::init(file),
        Command::Check(local) => offline::check(local),
        Command::Show(local) => offline::show(local),
        Command::Explain { local, host, key } => explain::run(local, host, key),
        Command::Render { inventory, host, root } => render::run(inventory, host, root),
        Command::Graph { inventory, format, limit } => offline::graph(inventory, *format, limit),
        Command::Plan(arguments) => block_on(plan::run(arguments)),
        Command::Apply(arguments) => block_on(apply::run(arguments)),
        Command::Verify(remote) => block_on(verify::run(remote)),
        Command::Kubeconfig { remote, out } => block_on(kubeconfig::run(remote, out.as_deref())),
        Command::Status(remote) => block_on(status::run(remote)),
        Command::Remove(arguments) => block_on(remove::run(arguments)),
        Command::Reset(arguments) => block_on(reset::run(arguments)),
        Command::Certs(Certs::Check(remote)) => block_on(certs::check(remote)),
        Command::Certs(Certs::Renew { remote, yes }) => block_on(certs::renew(remote, *yes)),
        Command::Etcd(Etcd::Backup { remote, out }) => block_on(backup::run(remote, out.as_deref())),
        Command::Etcd(Etcd::Restore(arguments)) => block_on(restore::run(arguments)),
        Command::Adopt(arguments) => block_on(adopt::run(arguments)),
        Command::Bundle(arguments) => block_on(bundle::run(arguments)),
        Command::UserData(arguments) => block_on(user_data::run(arguments)),
        Command::Import(source) => import::run(source),
        Command::Schema(arguments) => schema::run(arguments),
        Command::Completions { shell } => manual::completions(*shell),
        Command::Man { out } => manual::man(out.as_deref()),
        Command::Run(arguments) => block_on(run::run(arguments)),
        Command::Exec(arguments) => block_on(exec::run(arguments)),
    }
}

pub fn run() -> ExitCode {
    let command =
        Cli::from_arg_matches(&manual::command().get_matches()).unwrap_or_else(|error| error.exit()).command;
    let result = match command.remote() {
        Some(remote) => remote.timing.around(|| dispatch(&command)),
        None => dispatch(&command),
    };
    let status = result.unwrap_or_else(|CommandError { status, errors }| {
        errors.iter().for_each(|error| report::to_stderr(&diagnostics::error(error)));
        let event = json!({"event": "error", "ok": false, "errors": errors});
        report::log::write(&event);
        if command.wants_json() {
            report::json_line(&event);
        }
        status
    });
    ExitCode::from(status as u8)
}
