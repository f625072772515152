//! The log that a run which changes hosts leaves behind: its events, masked, a line of JSON each.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use serde::Serialize;
use serde_json::json;

use super::masked_json;
use crate::diagnostic::{Context, Result};
use crate::secret::foreign;
use crate::text::timestamp;

const FORMAT: u32 = 1;
const KEPT: usize = 100;

static LOG: OnceLock<(PathBuf, File)> = OnceLock::new();

fn create(folder: &Path) -> io::Result<(PathBuf, File)> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let is_log = |path: &PathBuf| path.extension().is_some_and(|end| end == "jsonl");
    let mut logs: Vec<PathBuf> =
        fs::read_dir(folder)?.flatten().map(|entry| entry.path()).filter(is_log).collect();
    logs.sort();
    // Another run may be pruning too.
    logs.iter().rev().skip(KEPT - 1).for_each(|old| drop(fs::remove_file(old)));
    let path = folder.join(format!("{}-{}.jsonl", timestamp(), std::process::id()));
    File::options().append(true).create(true).mode(0o600).open(&path).map(|file| (path, file))
}

pub fn open() -> Result<()> {
    let usual = || std::env::home_dir().unwrap_or_default().join(".local/state");
    let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let folder = state.unwrap_or_else(usual).join("kprov/logs");
    let log = create(&folder).context(format!("this run leaves no log in {}", folder.display()))?;
    LOG.get_or_init(|| log);
    let masked = |word: String| if word.contains('=') { foreign::mask(&word) } else { word };
    let arguments: Vec<String> =
        std::env::args_os().skip(1).map(|word| masked(word.display().to_string())).collect();
    write(
        &json!({"event": "log", "format": FORMAT, "kprov": env!("CARGO_PKG_VERSION"), "arguments": arguments}),
    );
    Ok(())
}

pub fn path() -> Option<String> {
    LOG.get().map(|(path, _)| path.display().to_string())
}

/// A full disk is no reason to stop a run.
pub fn write(event: &impl Serialize) {
    if let Some((_, file)) = LOG.get() {
        let mut line = json!({"time": humantime::format_rfc3339_millis(SystemTime::now()).to_string()});
        json_patch::merge(&mut line, &masked_json(event));
        let _ = (&*file).write_all(format!("{line}\n").as_bytes());
    }
}
