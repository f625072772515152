//! The commands. This is the one place that picks the exit status.

mod adopt;
mod answer;
mod apply;
mod arguments;
mod backup;
mod brakes;
mod bundle;
mod certs;
mod collected;
mod console;
mod defrag;
mod doctor;
mod exec;
mod explain;
mod history;
mod import;
mod keys;
mod kubeconfig;
mod manual;
mod next;
mod offline;
mod plan;
mod preview;
mod recording;
#[cfg(test)]
mod released_tests;
mod remote;
mod remove;
mod render;
mod reset;
mod restore;
mod rotate_ca;
mod run;
mod saved_plan;
mod schema;
mod several;
mod shared;
mod signals;
mod status;
mod steering;
mod timing;
mod upgrade_check;
mod user_data;
mod verbose;
mod verify;
mod versions;

use std::process::ExitCode;

use clap::FromArgMatches;
use serde_json::json;

use self::arguments::{Certs, Cli, Command, Etcd, Keys};
use self::remote::Output;
use self::shared::{CommandResult, Status};
use crate::diagnostic::Context;
use crate::operation::{Error, ErrorKind};
use crate::report::{self, markdown, notices};

const OPEN_FILES: u64 = 1 << 16;

fn block_on(command: impl Future<Output = CommandResult>) -> CommandResult {
    // Each host takes a socket, and more while files go to it. If this fails, the connections will say so.
    let _ = rlimit::increase_nofile_limit(OPEN_FILES);
    let runtime = tokio::runtime::Runtime::new().context("cannot start")?;
    let result = runtime.block_on(recording::around(command));
    // A download or a question that was given up on must not hold the exit back.
    runtime.shutdown_background();
    result
}

fn dispatch(command: &Command) -> CommandResult {
    match command {
        Command::Init { file } => offline::init(file),
        Command::Check { local, strict } => offline::check(local, *strict),
        Command::Show(local) => offline::show(local),
        Command::Explain { local, host, key } => explain::run(local, host, key),
        Command::Render { inventory, host, root } => render::run(inventory, host, root),
        Command::Graph { inventory, format, limit } => offline::graph(inventory, *format, limit),
        Command::Plan(arguments) => block_on(plan::run(arguments)),
        Command::Apply(arguments) => block_on(apply::run(arguments)),
        Command::UpgradeCheck(arguments) => block_on(upgrade_check::run(arguments)),
        Command::Verify(remote) => block_on(verify::run(remote)),
        Command::Kubeconfig(arguments) => block_on(kubeconfig::run(arguments)),
        Command::Status { remote, more, exit_code } => {
            more.run(remote, |one| block_on(status::run(one, *exit_code)))
        }
        Command::Doctor(doctor::Doctor { remote, more }) => {
            more.run(remote, |one| block_on(doctor::run(one)))
        }
        Command::History(arguments) => block_on(history::run(arguments)),
        Command::Remove(arguments) => block_on(remove::run(arguments)),
        Command::Reset(arguments) => block_on(reset::run(arguments)),
        Command::Certs(Certs::Check(remote)) => block_on(certs::check(remote)),
        Command::Certs(Certs::Renew { remote, answer }) => block_on(certs::renew(remote, answer)),
        Command::Certs(Certs::RotateCa(arguments)) => block_on(rotate_ca::run(arguments)),
        Command::Keys(Keys::Rotate(arguments)) => block_on(keys::rotate(arguments)),
        Command::Etcd(Etcd::Backup(arguments)) => block_on(backup::run(arguments)),
        Command::Etcd(Etcd::Defrag { remote, answer }) => block_on(defrag::run(remote, answer)),
        Command::Etcd(Etcd::Restore(arguments)) => block_on(restore::run(arguments)),
        Command::Adopt(arguments) => block_on(adopt::run(arguments)),
        Command::Bundle(arguments) => block_on(bundle::run(arguments)),
        Command::UserData(arguments) => block_on(user_data::run(arguments)),
        Command::Import(source) => import::run(source),
        Command::Versions(arguments) => versions::run(arguments),
        Command::Schema(arguments) => schema::run(arguments),
        Command::Completions { shell } => manual::completions(*shell),
        Command::Man { out } => manual::man(out.as_deref()),
        Command::Run(arguments) => block_on(run::run(arguments)),
        Command::Exec(arguments) => block_on(exec::run(arguments)),
    }
}

pub fn run() -> ExitCode {
    let matches = recording::open(manual::command().get_matches());
    next::remember(&matches);
    verbose::set(&matches);
    let command = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command;
    let result = match command.remote() {
        Some(remote) => remote.timing.around(|| dispatch(&command)),
        None => dispatch(&command),
    };
    let status = result.unwrap_or_else(|Error { kind, diagnostics: errors }| {
        errors.iter().for_each(report::error);
        let event = report::with_verdict(json!({"event": "error"}), false);
        report::log::write(&event);
        if command.wants_json() {
            report::json_line(&event);
        } else if command.remote().is_some_and(|remote| remote.local.output == Output::Markdown) {
            report::to_stdout(&markdown::of_failure(&notices::so_far()));
        }
        if kind == ErrorKind::BadInput { Status::BadInput } else { Status::Failed }
    });
    report::to_stderr(&notices::repeats());
    let unwritten = report::failure_of_stdout().inspect(report::error);
    ExitCode::from(
        if unwritten.is_some() && status != Status::BadInput { Status::Failed } else { status } as u8
    )
}
