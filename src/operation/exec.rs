//! `exec`: one command on many hosts. It takes no lock, passes no guard and stores nothing.

use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};

use super::Pipeline;
use crate::diagnostic::{Diagnostic, Result};
use crate::engine::Event;
use crate::engine::event::timed;
use crate::inventory::Host;
use crate::shell::{Output, Script};
use crate::transport::Session;

/// The status with which `timeout` says that it ended the command.
const TIMED_OUT: i32 = 124;

pub struct Exec<'a> {
    /// One word is a shell line; several are a program and its arguments.
    pub command: &'a [String],
    pub as_root: bool,
    pub timeout: Duration,
}

pub struct Executed<'a> {
    pub host: &'a str,
    pub output: Option<Output>,
    pub error: Option<Diagnostic>,
}

impl Exec<'_> {
    /// The hosts in the order in which they finish.
    pub fn on<'a>(
        &'a self,
        pipeline: &'a Pipeline,
        hosts: Vec<&'a Host>,
    ) -> impl Stream<Item = Executed<'a>> {
        let run = move |host: &'a Host| async move {
            let result =
                timed(&|event: Event| pipeline.tell(event), &host.name, "exec", self.on_host(pipeline, host))
                    .await;
            let error = match &result {
                Ok(output) if output.succeeded() => None,
                Ok(Output { status: TIMED_OUT, .. }) => Some(self.too_slow()),
                Ok(output) => {
                    Some(Diagnostic::new(format!("the command exited with status {}", output.status)))
                }
                Err(error) => Some(error.clone()),
            };
            Executed { host: &host.name, output: result.ok(), error: error.map(|error| error.on(&host.name)) }
        };
        stream::iter(hosts).map(run).buffer_unordered(pipeline.parallel)
    }

    fn too_slow(&self) -> Diagnostic {
        let limit = humantime::format_duration(self.timeout);
        Diagnostic::new(format!("the command did not finish within {limit}")).hint("raise --timeout")
    }

    async fn on_host(&self, pipeline: &Pipeline<'_>, host: &Host) -> Result<Output> {
        let limited = Script::new("exec timeout -k 5").arg(self.timeout.as_secs_f64().max(0.001));
        let script = match self.command {
            [line] => limited.args(["sh", "-c", line]),
            words => limited.args(words),
        };
        let session = Session::open(&pipeline.connector, host).await?;
        let mut process = session.start(&script.to_string(), self.as_root).await?;
        // The command may be over already.
        let _ = process.input.end().await;
        let deadline = self.timeout.saturating_add(Duration::from_secs(15));
        tokio::time::timeout(deadline, process.printed.until_exit()).await.map_err(|_| self.too_slow())?
    }
}
