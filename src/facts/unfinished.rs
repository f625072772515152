//! The records of a restore or removal that has begun and not ended. Every control plane and etcd host has them.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Facts;
use super::paths::UNFINISHED;
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::inventory::Version;

const FORMAT: u64 = 1;
pub const RESTORE: &str = "/var/lib/kprov/unfinished/restore";
/// An empty file that stands for a restore whose source is not known.
pub const UNRECORDED_RESTORE: &str = "/var/lib/kprov/unfinished/unrecorded-restore";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RestoreSource {
    /// The path is the operator's, and only for hints.
    Backup {
        path: String,
        etcd_sha256: String,
    },
    Member(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RestoreRecord {
    /// The time at which it began.
    pub id: String,
    pub source: RestoreSource,
    pub kubernetes: Version,
    /// The control plane that starts from the backup's keys, and the host that starts from its data.
    pub lead: String,
    pub etcd_host: String,
    /// The hosts that the restored cluster goes on without.
    pub left_out: Vec<String>,
    pub allows_other_ca: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemovalRecord {
    /// If so, kprov cordoned the node, and uncordons it when the drain fails.
    pub was_schedulable: bool,
}

pub fn removal_path(host: &str) -> String {
    format!("{UNFINISHED}remove.{host}")
}

pub fn to_text(record: &impl Serialize) -> String {
    let mut document = serde_json::json!(record);
    document["format"] = FORMAT.into();
    document.to_string()
}

impl Facts {
    /// A record that is refused if its format is above `newest`.
    pub fn versioned<T: DeserializeOwned>(&self, path: &str, newest: u64) -> Result<Option<T>> {
        let Some(file) = self.seen.files.get(path) else { return Ok(None) };
        let unreadable = format!("cannot read {path}");
        let document: serde_json::Value = serde_json::from_slice(&file.bytes).context(&unreadable)?;
        if document["format"].as_u64() > Some(newest) {
            return Err(Diagnostic::new(format!("a newer kprov wrote {path}")).hint("upgrade kprov"));
        }
        serde_json::from_value(document).context(unreadable)
    }

    pub fn unfinished_restore(&self) -> Result<Option<RestoreRecord>> {
        self.versioned(RESTORE, FORMAT)
    }

    pub fn unfinished_removal(&self, host: &str) -> Result<Option<RemovalRecord>> {
        self.versioned(&removal_path(host), FORMAT)
    }

    /// The hosts whose removal is unfinished.
    pub fn hosts_being_removed(&self) -> impl Iterator<Item = &str> {
        self.seen
            .files_below(UNFINISHED)
            .filter_map(|path| path.strip_prefix(UNFINISHED)?.strip_prefix("remove."))
    }
}
