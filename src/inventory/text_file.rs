//! Reading a file that a person wrote.

use std::io::Read;
use std::path::Path;

use crate::diagnostic::{Context, Diagnostic, Result};
use crate::limits::{self, MAX_FILE_BYTES};

pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .context(format!("cannot read {}", path.display()))
        .map_err(|error| error.hint("check the path"))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(limits::past(format!("{} is larger than the limit of 8 MiB", path.display())));
    }
    Ok(bytes)
}

/// A byte-order mark and Windows line ends make no difference.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = read_bytes(path)?;
    str::from_utf8(&bytes).map(crate::text::as_on_unix).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
        Diagnostic::new(format!("cannot read {}", path.display()))
            .caused_by(format!("line {line} is not UTF-8"))
            .hint("save the file as UTF-8")
    })
}
