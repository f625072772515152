//! A shell that stays open as root, and runs a batch of scripts for each round trip.

use std::fmt::Write;
use std::time::Duration;

use memchr::memmem;

use super::channel::{Process, lost};
use super::link::Link;
use super::link::timed_out;
use crate::crypto;
use crate::diagnostic::Result;
use crate::inventory::Host;
use crate::shell::{Output, Script, quote};

/// What comes before each of root's scripts.
pub fn prelude(host: &Host) -> Script {
    sh!("prelude").with("bin_dir", host.own_bin_dir().unwrap_or_default())
}

/// One packet of SSH.
const MAX_OPENING_BYTES: usize = 32 << 10;

pub struct RootShell(Process);

/// Scripts as root's shell reads them. Each runs under `set -e` in a subshell of its own.
pub struct Batch {
    text: String,
    marker: String,
    count: usize,
    deadline: Duration,
}

impl Batch {
    pub fn new(scripts: &[&Script], deadline: Duration) -> Result<Self> {
        let marker = format!("@{}@", crypto::random_hex::<12>()?);
        let mut all = String::new();
        for script in scripts {
            let _ = writeln!(
                all,
                "(set -e\n{script}\n) </dev/null; printf '{marker}%03d' $?; printf {marker} >&2"
            );
        }
        // Closing the channel would not end root's processes, so the deadline is also kept on the host.
        let (seconds, all) = (deadline.as_secs().max(1), quote(&all));
        let text = format!(
            "printf '%s\\n' \"$prelude\" {all} | prelude=$prelude timeout -k 5 {seconds} sh; printf {marker}end; printf {marker}end >&2\n"
        );
        Ok(Self { text, marker, count: scripts.len(), deadline })
    }
}

impl RootShell {
    /// A small first batch leaves with the request for the shell, which saves a round trip. `run` does the rest.
    pub async fn open(link: &Link<'_>, prelude: &str, first: &mut Batch) -> Result<Self> {
        let mut opening = format!("prelude={}\n", quote(prelude));
        if opening.len() + first.text.len() <= MAX_OPENING_BYTES {
            opening += &std::mem::take(&mut first.text);
        }
        link.start("exec sh", true, &opening).await.map(Self)
    }

    /// After an error the shell is of no more use.
    pub async fn run(&mut self, Batch { text, marker, count, deadline }: Batch) -> Result<Vec<Output>> {
        let (Process { input, printed }, end) = (&mut self.0, format!("{marker}end"));
        let read = async {
            let has_end = |bytes: &[u8]| {
                memmem::rfind(&bytes[bytes.len().saturating_sub(1 << 16)..], end.as_bytes()).is_some()
            };
            while !has_end(&printed.stdout) || !has_end(&printed.stderr) {
                printed.more().await?.then_some(()).ok_or_else(lost)?;
            }
            Ok(())
        };
        let exchange = async { tokio::try_join!(input.send(text), read) };
        tokio::time::timeout(deadline + Duration::from_secs(15), exchange)
            .await
            .map_err(|_| timed_out(deadline))??;
        let (stdout, stderr) = (std::mem::take(&mut printed.stdout), std::mem::take(&mut printed.stderr));
        split(&stdout, &stderr, &marker, count).ok_or_else(|| {
            let said = String::from_utf8_lossy(&stderr).replace(&end, "").replace(&marker, "");
            timed_out(deadline).quoting("error output", &said)
        })
    }
}

/// `None` if the batch was ended before its last script.
pub fn split(mut stdout: &[u8], mut stderr: &[u8], marker: &str, count: usize) -> Option<Vec<Output>> {
    let next = |stream: &mut &[u8]| {
        let printed = stream.split_off(..memmem::find(stream, marker.as_bytes())?)?.to_vec();
        stream.split_off(..marker.len()).map(|_| printed)
    };
    (0..count)
        .map(|_| {
            let (out, err) = (next(&mut stdout)?, next(&mut stderr)?);
            let status = std::str::from_utf8(stdout.split_off(..3)?).ok()?.parse().ok()?;
            Some(Output { status, stdout: out, stderr: err })
        })
        .collect()
}
