//! A backup on the operator's machine: a tar of `backup.json`, `etcd.db`, `pki/` and perhaps `encryption.yaml`.

use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::crypto;
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::inventory::values::Version;

const FORMAT: u64 = 1;
const MAX_TEXT_BYTES: u64 = 1 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct Backup {
    pub cluster: String,
    pub kubernetes: Version,
    pub created: String,
    pub encrypted: bool,
    etcd_sha256: String,
    #[serde(skip)]
    pub ca: String,
}

#[derive(Default)]
struct Contents {
    description: String,
    ca: String,
    snapshot_sum: String,
    names: Vec<String>,
}

fn contents(path: &Path) -> std::io::Result<Contents> {
    let (mut archive, mut found) = (tar::Archive::new(std::fs::File::open(path)?), Contents::default());
    for entry in archive.entries()? {
        let entry = entry?;
        let name = entry.path()?.to_string_lossy().into_owned();
        // The whole archive is unpacked as root.
        let kind = entry.header().entry_type();
        if !(kind.is_file() || kind.is_dir()) || name.starts_with('/') || name.contains("..") {
            return Err(std::io::Error::other(format!("{name} has no place in a backup")));
        }
        match name.as_str() {
            "backup.json" => found.description = std::io::read_to_string(entry.take(MAX_TEXT_BYTES))?,
            "pki/ca.crt" => found.ca = std::io::read_to_string(entry.take(MAX_TEXT_BYTES))?,
            "etcd.db" => found.snapshot_sum = crypto::sha256_of(entry)?,
            _ => {}
        }
        found.names.push(name);
    }
    Ok(found)
}

impl Backup {
    /// Reads all of the file, and refuses one that is not whole.
    pub fn read(path: &Path) -> Result<Self> {
        let broken = format!("{} is not a whole backup", path.display());
        let found = contents(path).context(&broken)?;
        let description: serde_json::Value = serde_json::from_str(&found.description).context(&broken)?;
        if description["format"].as_u64() > Some(FORMAT) {
            return Err(Diagnostic::new(format!("{} was made by a newer kprov", path.display()))
                .hint("upgrade kprov"));
        }
        let backup: Self = serde_json::from_value(description).context(&broken)?;
        let needed = ["pki/ca.crt", "pki/ca.key", "pki/sa.key", "pki/sa.pub"]
            .into_iter()
            .chain(backup.encrypted.then_some("encryption.yaml"));
        if let Some(missing) = needed.into_iter().find(|name| !found.names.iter().any(|other| other == name))
        {
            return Err(Diagnostic::new(broken).caused_by(format!("it lacks {missing}")));
        }
        if found.snapshot_sum != backup.etcd_sha256 {
            return Err(Diagnostic::new(broken).caused_by("the snapshot does not have its checksum"));
        }
        Ok(Self { ca: found.ca, ..backup })
    }
}
