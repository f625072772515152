//! Files on the operator's machine that get their name only once they are whole.

use std::io;
use std::path::Path;

use tempfile::NamedTempFile;

/// In the folder of `path`, so that it can be renamed to that. It has mode 0600 from its creation.
pub fn beside(path: &Path) -> io::Result<NamedTempFile> {
    let path = std::path::absolute(path)?;
    NamedTempFile::new_in(path.parent().unwrap_or(&path))
}
