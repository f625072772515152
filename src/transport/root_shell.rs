//! A shell that stays open as root, and runs a batch of scripts for each round trip.

use std::fmt::Write;
use std::time::Duration;

use memchr::memmem;

use super::channel::{Process, lost};
use crate::diagnostic::{Diagnostic, Result};
use crate::secret;
use crate::shell::{Output, Script, quote};

pub const PRELUDE: &str = include_str!("prelude.sh");

pub struct RootShell {
    process: Process,
    knows_prelude: bool,
}

pub fn timed_out(deadline: Duration) -> Diagnostic {
    Diagnostic::new(format!("the host did not finish within {}", humantime::format_duration(deadline)))
        .hint("look at the host's load and disk, and run again")
}

impl RootShell {
    /// `process` is sh, reading its input.
    pub fn new(process: Process) -> Self {
        Self { process, knows_prelude: false }
    }

    /// Each script runs under `set -e` in a subshell of its own. After an error the shell is of no more use.
    pub async fn run(&mut self, scripts: &[&Script], deadline: Duration) -> Result<Vec<Output>> {
        let marker = format!("@{}@", secret::random_hex::<12>()?);
        let mut batch = String::new();
        for script in scripts {
            let _ = writeln!(
                batch,
                "(set -e\n{script}\n) </dev/null; printf '{marker}%03d' $?; printf {marker} >&2"
            );
        }
        let mut text = String::new();
        if !std::mem::replace(&mut self.knows_prelude, true) {
            let _ = writeln!(text, "prelude={}", quote(PRELUDE));
        }
        // Closing the channel would not end root's processes, so the deadline is also kept on the host.
        let (seconds, end) = (deadline.as_secs().max(1), format!("{marker}end"));
        let _ = writeln!(
            text,
            "printf '%s\\n' \"$prelude\" {} | prelude=$prelude timeout -k 5 {seconds} sh; printf {end}; printf {end} >&2",
            quote(&batch)
        );
        let Process { input, printed } = &mut self.process;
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
        split(&stdout, &stderr, &marker, scripts.len()).ok_or_else(|| {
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
