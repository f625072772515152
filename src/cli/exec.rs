//! `exec`: one command on many hosts. It takes no lock, runs no preflight and stores nothing.

use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::json;

use super::arguments::Exec;
use super::{CommandResult, Status, bad_input, load, reach};
use crate::diagnostic::{Diagnostic, Result};
use crate::engine::event::{Event, timed};
use crate::inventory::host::Host;
use crate::inventory::select::select;
use crate::report::progress::Progress;
use crate::report::{self, clean, diagnostics};
use crate::shell::{Output, Script};
use crate::transport::{Connector, Session};

/// The status with which `timeout` says that it ended the command.
const TIMED_OUT: i32 = 124;

pub async fn run(arguments: &Exec) -> CommandResult {
    let remote = &arguments.remote;
    let (inventory, _) = load(&remote.local.inventory)?;
    let hosts = select(&inventory, &remote.limit).map_err(bad_input)?;
    let progress = Progress::new(false);
    let (connector, tell) = (&reach::connector(remote, &progress), &|event: Event| progress.tell(event));
    let width = hosts.iter().map(|host| host.name.len()).max().unwrap_or_default();
    let runs = stream::iter(hosts).map(|host| async move {
        (&host.name, timed(tell, &host.name, "exec", on_host(connector, host, arguments)).await)
    });
    let (mut runs, mut status) = (runs.buffer_unordered(remote.parallel.get()), Status::Done);
    while let Some((host, result)) = runs.next().await {
        let output = result.as_ref().ok();
        let error = match &result {
            Ok(output) if output.succeeded() => None,
            Ok(Output { status: TIMED_OUT, .. }) => Some(too_slow(arguments).on(host)),
            Ok(output) => {
                Some(Diagnostic::new(format!("the command exited with status {}", output.status)).on(host))
            }
            Err(error) => Some(error.clone().on(host)),
        };
        let [stdout, stderr] = output
            .map(|output| [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes)))
            .unwrap_or_default();
        if remote.local.wants_json() {
            let status = output.map(|output| output.status);
            report::json_line(
                &json!({"host": host, "status": status, "stdout": stdout, "stderr": stderr, "error": error}),
            );
        } else {
            let prefixed = |text: &str| {
                text.lines().map(|line| clean(&format!("{host:width$} | {line}\n"))).collect::<String>()
            };
            report::to_stdout(&prefixed(&stdout));
            report::to_stderr(&prefixed(&stderr));
        }
        if let Some(error) = error {
            report::to_stderr(&diagnostics::error(&error));
            status = Status::Failed;
        }
    }
    Ok(status)
}

fn too_slow(arguments: &Exec) -> Diagnostic {
    let limit = humantime::format_duration(arguments.timeout);
    Diagnostic::new(format!("the command did not finish within {limit}")).hint("raise --timeout")
}

async fn on_host(connector: &Rc<Connector>, host: &Host, arguments: &Exec) -> Result<Output> {
    let limited = Script::new("exec timeout -k 5").arg(arguments.timeout.as_secs_f64().max(0.001));
    let script = match &arguments.command[..] {
        [line] => limited.args(["sh", "-c", line]),
        words => limited.args(words),
    };
    let session = Session::open(connector, &host.ssh).await?;
    let mut process = session.start(&script.to_string(), arguments.sudo).await?;
    // The command may be over already.
    let _ = process.input.end().await;
    let deadline = arguments.timeout.saturating_add(Duration::from_secs(15));
    tokio::time::timeout(deadline, process.printed.until_exit()).await.map_err(|_| too_slow(arguments))?
}
