//! All that runs on one host. Short scripts that are ready together travel together.

use std::cell::RefCell;
use std::io::Read;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

use super::channel::{Process, lost};
use super::connect::{Connector, Unreached};
use super::link::Link;
use super::link::timed_out;
use super::parting::PartingShell;
use super::root_shell::{Batch, RootShell, prelude};
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::inventory::Host;
use crate::resource::payload::Payload;
use crate::shell::{Output, Script};
use crate::text::joined;

/// The deadline of a batch of short scripts.
pub const SHORT: Duration = Duration::from_secs(180);
/// An upload that makes no progress for this long has stalled.
const STALL: Duration = Duration::from_secs(120);
/// With the lock's channel, these stay below OpenSSH's usual limit of ten sessions.
const SHELLS: usize = 4;
const UPLOADS: usize = 3;
const CHUNK_BYTES: usize = 256 << 10;

type Waiting = (Script, oneshot::Sender<Result<Output>>);

pub struct Session<'a> {
    link: Link<'a>,
    prelude: String,
    idle: RefCell<Vec<RootShell>>,
    queue: RefCell<Vec<Waiting>>,
    shells: Semaphore,
    long_scripts: Semaphore,
    uploads: Semaphore,
}

impl<'a> Session<'a> {
    pub async fn open(connector: &Rc<Connector>, host: &'a Host) -> Result<Self> {
        Ok(Self {
            link: Link::open(connector, &host.ssh).await?,
            prelude: prelude(host).to_string(),
            idle: RefCell::default(),
            queue: RefCell::default(),
            shells: Semaphore::new(SHELLS),
            // One shell is always left for short scripts.
            long_scripts: Semaphore::new(SHELLS - 1),
            uploads: Semaphore::new(UPLOADS),
        })
    }

    pub fn is_closed(&self) -> bool {
        self.link.is_closed()
    }

    /// The name or address that was dialled, unless the way leads through a bastion or a proxy.
    pub fn direct_host(&self) -> Option<&str> {
        self.link.direct_host()
    }

    /// Leaves the old connection and its shells behind, as after a reboot.
    pub async fn reconnect(&self) -> Result<(), Unreached> {
        self.idle.take();
        self.link.reconnect().await
    }

    /// Starts `code`, which shows in the host's process list, on a channel of its own.
    pub async fn start(&self, code: &str, as_root: bool) -> Result<Process> {
        self.link.start(code, as_root, "").await
    }

    /// The script is on a command line that sudo logs, so it gets none of the prelude's functions.
    async fn start_as_root(&self, script: &Script) -> Result<Process> {
        let sets_path = |line: &&str| line.starts_with("bin_dir=") || line.starts_with("export ");
        let environment = joined(self.prelude.lines().filter(sets_path), "; ");
        self.start(&format!("{environment}; set -e; {script}"), true).await
    }

    pub async fn run_all(&self, scripts: &[&Script], deadline: Duration) -> Result<Vec<Output>> {
        let _shell = self.shells.acquire().await;
        let (idle, mut batch) = (self.idle.borrow_mut().pop(), Batch::new(scripts, deadline)?);
        let mut shell = match idle {
            Some(shell) => shell,
            None => RootShell::open(&self.link, &self.prelude, &mut batch).await?,
        };
        let outputs = shell.run(batch).await?;
        self.idle.borrow_mut().push(shell);
        Ok(outputs)
    }

    /// Gives one of its shells away.
    pub async fn part(&self) -> Result<PartingShell> {
        if self.idle.borrow().is_empty() {
            self.run(Script::new("true")).await?;
        }
        Ok(PartingShell { shell: self.idle.borrow_mut().pop().ok_or_else(lost)?, _way: self.link.way() })
    }

    pub async fn run_long(&self, script: &Script, deadline: Duration) -> Result<Output> {
        let _long = self.long_scripts.acquire().await;
        self.run_all(&[script], deadline).await?.pop().ok_or_else(lost)
    }

    pub async fn run(&self, script: Script) -> Result<Output> {
        let (sender, receiver) = oneshot::channel();
        self.queue.borrow_mut().push((script, sender));
        // Lets every other task that is ready add its script. The first to wake sends them all.
        tokio::task::yield_now().await;
        let batch = self.queue.take();
        if !batch.is_empty() {
            let (scripts, senders): (Vec<Script>, Vec<_>) = batch.into_iter().unzip();
            let outputs = self.run_all(&scripts.iter().collect::<Vec<_>>(), SHORT).await;
            let mut outputs = outputs.map(Vec::into_iter);
            for sender in senders {
                let _ = sender.send(
                    outputs
                        .as_mut()
                        .map_err(|error| error.clone())
                        .and_then(|all| all.next().ok_or_else(lost)),
                );
            }
        }
        receiver.await.map_err(|_| lost())?
    }

    /// Streams what a script prints into a local file.
    pub async fn download(&self, script: &Script, to: &mut impl std::io::Write) -> Result<Output> {
        let Process { input: _open, mut printed } = self.start(&script.to_string(), true).await?;
        while timeout(STALL, printed.more()).await.map_err(|_| timed_out(STALL))?? {
            to.write_all(&std::mem::take(&mut printed.stdout)).context("cannot write the download")?;
        }
        to.write_all(&std::mem::take(&mut printed.stdout)).context("cannot write the download")?;
        printed.until_exit().await
    }

    /// Streams what `produce` prints on another host into a script. Returns the output of the one that failed, if any.
    pub async fn feed_from_host(
        &self,
        source: &Session<'_>,
        produce: &Script,
        script: &Script,
    ) -> Result<Output> {
        let _upload = self.uploads.acquire().await;
        let Process { input: _open, printed: mut produced } = source.start_as_root(produce).await?;
        let Process { input, mut printed } = self.start_as_root(script).await?;
        let stalled = |_| timed_out(STALL);
        let mut is_open = true;
        while is_open {
            is_open = timeout(STALL, produced.more()).await.map_err(stalled)??;
            // If the script has ended early, its own output says why.
            is_open &= timeout(STALL, input.send(std::mem::take(&mut produced.stdout)))
                .await
                .map_err(stalled)?
                .is_ok();
            is_open &= !printed.has_ended();
        }
        let _ = input.end().await;
        let consumed = timeout(STALL * 5, printed.until_exit()).await.map_err(stalled)??;
        if !consumed.succeeded() {
            return Ok(consumed);
        }
        let ended = timeout(STALL, produced.until_exit()).await.map_err(stalled)??;
        Ok(Output { stdout: Vec::new(), ..ended })
    }

    /// Streams local files into a script, and reports the bytes sent so far and in all.
    pub async fn feed(
        &self,
        payload: &Payload,
        script: &Script,
        progress: impl Fn(u64, u64),
    ) -> Result<Output> {
        let name = &payload.name;
        let unreadable = format!("cannot read {name}");
        let (mut reader, total) = payload.open().context(&unreadable)?;
        let _upload = self.uploads.acquire().await;
        let Process { input, mut printed } = self.start_as_root(script).await?;
        let stalled = |_| {
            Diagnostic::new(format!("the upload of {name} stalled")).hint("check the link, and run again")
        };
        let send = async {
            let mut sent = 0;
            loop {
                let mut chunk = Vec::with_capacity(CHUNK_BYTES);
                match reader.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk).context(&unreadable)? {
                    0 => break,
                    count => sent += count as u64,
                }
                // If the script has ended early, its own output says why.
                if timeout(STALL, input.send(chunk)).await.map_err(stalled)?.is_err() {
                    break;
                }
                progress(sent, total);
            }
            let _ = input.end().await;
            tokio::time::sleep(STALL * 5).await;
            Err(timed_out(STALL * 5))
        };
        tokio::select! {
            output = printed.until_exit() => output,
            failure = send => failure,
        }
    }
}
