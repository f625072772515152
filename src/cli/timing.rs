//! `--timings` and `--trace`, which also tell of a run that failed.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::shared::CommandResult;
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::operation::bad_input;
use crate::report::{self, timeline};

const TRACE_START: &[u8] = br#"{"traceEvents""#;

#[derive(Clone, clap::Args)]
pub struct Timing {
    /// Print the critical path: the steps that the run had to wait for
    #[arg(long)]
    timings: bool,
    /// Write a timeline of every step, which ui.perfetto.dev opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).context(format!("cannot write {}", path.display()))
}

/// Finds out before the run whether the file may and can be written.
fn claim(path: &Path) -> Result<()> {
    let mut start = Vec::new();
    if path.is_file() {
        let read =
            File::open(path).and_then(|file| file.take(TRACE_START.len() as u64).read_to_end(&mut start));
        read.context(format!("cannot read {}", path.display()))?;
    }
    if !start.is_empty() && start != TRACE_START {
        return Err(Diagnostic::new(format!("{} exists and is not a trace", path.display()))
            .hint("name another file"));
    }
    write(path, "")
}

impl Timing {
    pub fn around(&self, run: impl FnOnce() -> CommandResult) -> CommandResult {
        self.trace.as_deref().map(claim).transpose().map_err(bad_input)?;
        if self.timings || self.trace.is_some() {
            timeline::begin();
        }
        let result = run();
        let Some(timeline) = timeline::end() else { return result };
        if self.timings {
            report::to_stderr(&timeline.text());
        }
        let written =
            self.trace.as_deref().map(|path| write(path, &timeline.trace().to_string())).transpose();
        result.and_then(|status| Ok(written.map(|_| status)?))
    }
}
