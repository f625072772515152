//! Downloads, kept on the operator's machine under their checksums. Deleting the folder loses nothing.

use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::crypto;
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::resource::payload::{Blob, Stretch};

fn folder() -> PathBuf {
    let home = std::env::home_dir().unwrap_or_default().join(".cache");
    std::env::var_os("XDG_CACHE_HOME").map_or(home, PathBuf::from).join("kprov")
}

fn is_sum(word: &str) -> bool {
    word.len() == 64 && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A checksum file holds one bare sum, or a line for each file.
pub fn checksum_for(name: &str, listing: &str) -> Result<String> {
    let mut lines = listing.trim_start_matches('\u{feff}').lines();
    let found = lines.find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [sum] if is_sum(sum) => Some(sum),
        [sum, file] if is_sum(sum) && file.rsplit(['/', '*']).next() == Some(name) => Some(sum),
        _ => None,
    });
    found
        .map(str::to_lowercase)
        .ok_or_else(|| Diagnostic::new(format!("the checksum file has no SHA-256 for {name}")))
}

pub async fn hash(path: &Path) -> Result<Blob> {
    let (stretch, unreadable) = (Stretch::whole(path), format!("cannot read {}", path.display()));
    let file = stretch.open().context(&unreadable)?;
    let sum = tokio::task::spawn_blocking(|| crypto::sha256_of(file)).await.context(&unreadable)?;
    Ok(Blob { stretch, sha256: sum.context(&unreadable)? })
}

pub async fn find(sha256: &str) -> Option<Blob> {
    let path = is_sum(sha256).then(|| folder().join(sha256))?;
    hash(&path).await.ok().filter(|blob| blob.sha256 == sha256)
}

/// A file to download into, and a handle for writing it.
pub fn draft() -> Result<(NamedTempFile, tokio::fs::File)> {
    let create = || {
        std::fs::create_dir_all(folder())?;
        let draft = NamedTempFile::new_in(folder())?;
        draft.reopen().map(|file| (draft, file.into()))
    };
    create().context(format!("cannot write to {}", folder().display()))
}

pub async fn keep(draft: NamedTempFile, expected: Option<&str>, name: &str) -> Result<Blob> {
    let sha256 = hash(draft.path()).await?.sha256;
    if let Some(expected) = expected.filter(|expected| *expected != sha256) {
        return Err(Diagnostic::new(format!("cannot use {name}"))
            .caused_by(format!("its checksum is {sha256}, but should be {expected}")));
    }
    let path = folder().join(&sha256);
    draft.persist(&path).context(format!("cannot write {}", path.display()))?;
    Ok(Blob { stretch: Stretch::whole(path), sha256 })
}

fn note_of(name: &str) -> PathBuf {
    folder().join(format!("{}.name", crypto::sha256(name)))
}

pub async fn recall(name: &str) -> Option<Blob> {
    find(&std::fs::read_to_string(note_of(name)).ok()?).await
}

pub fn remember(name: &str, blob: &Blob) {
    if blob.stretch.path.starts_with(folder()) {
        // Without the note it is only downloaded again.
        let _ = std::fs::write(note_of(name), &blob.sha256);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_right_line_of_a_checksum_file_is_taken() {
        let (a, b) = ("a".repeat(64), "B".repeat(64));
        let signed =
            format!("-----BEGIN PGP SIGNED MESSAGE-----\r\n{a}  runc.amd64.asc\r\n{b} *dist/runc.amd64\r\n");

        assert_eq!(checksum_for("runc.amd64", &signed).unwrap(), "b".repeat(64));
        assert_eq!(checksum_for("kubeadm", &a).unwrap(), a);
        assert!(checksum_for("runc.arm64", &signed).is_err());
    }
}
