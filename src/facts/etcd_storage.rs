//! Where a member of etcd keeps its data. A member that is pointed anywhere else starts empty.

use std::fmt;
use std::path::Path;

use serde_json::Value;

use crate::document::{items, strings};

pub const DEFAULT_DATA_DIR: &str = "/var/lib/etcd";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Folder {
    OnHost(String),
    /// No volume holds it, so it is lost with the container.
    InContainer(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Storage {
    pub data: Folder,
    /// Set when the write-ahead log is not inside `data`.
    pub wal: Option<Folder>,
}

impl Folder {
    pub fn on_host(path: impl AsRef<Path>) -> Self {
        Self::OnHost(path.as_ref().components().as_path().display().to_string())
    }
}

impl Storage {
    /// `None` for anything but the manifest of an etcd.
    pub fn of_manifest(manifest: &Value) -> Option<Self> {
        let container = &manifest["spec"]["containers"][0];
        let words: Vec<&str> = strings(&container["command"]).chain(strings(&container["args"])).collect();
        // Of a repeated flag, the last counts.
        let value_of = |flag: &str| {
            words.iter().enumerate().rev().find_map(|(index, word)| {
                match word.trim_start_matches('-').strip_prefix(flag)? {
                    "" => words.get(index + 1).copied(),
                    rest => rest.strip_prefix('='),
                }
            })
        };
        let locate = |path: &str| {
            let holders = items(&container["volumeMounts"]).filter_map(|mount| {
                Some((mount, Path::new(path).strip_prefix(mount["mountPath"].as_str()?).ok()?))
            });
            let on_host =
                holders.min_by_key(|(_, below)| below.as_os_str().len()).and_then(|(mount, below)| {
                    let volume =
                        items(&manifest["spec"]["volumes"]).find(|volume| volume["name"] == mount["name"])?;
                    let root = Path::new(volume["hostPath"]["path"].as_str()?);
                    Some(root.join(mount["subPath"].as_str().unwrap_or_default()).join(below))
                });
            on_host.map_or_else(|| Folder::InContainer(path.into()), Folder::on_host)
        };
        Some(Self { data: locate(value_of("data-dir")?), wal: value_of("wal-dir").map(locate) })
    }

    pub fn data_dir(&self) -> Option<&str> {
        if let Folder::OnHost(path) = &self.data { Some(path) } else { None }
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OnHost(path) => f.write_str(path),
            Self::InContainer(path) => write!(f, "{path} inside the container"),
        }
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.data)?;
        self.wal.iter().try_for_each(|wal| write!(f, " with its log in {wal}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_data_is_found_through_the_last_flag_and_the_volume_that_holds_it() {
        for (flags, place) in [
            (json!(["--data-dir=/var/lib/etcd"]), "/disk"),
            (json!(["--data-dir=/var/lib/etcd/"]), "/disk"),
            (json!(["--data-dir", "/var/lib/etcd/one"]), "/disk/one"),
            (
                json!(["--data-dir=/var/lib/etcd", "--data-dir=/var/lib/etcd2"]),
                "/var/lib/etcd2 inside the container",
            ),
            (
                json!(["--data-dir=/var/lib/etcd", "--wal-dir=/var/lib/etcd/wal"]),
                "/disk with its log in /disk/wal",
            ),
        ] {
            let manifest = json!({"spec": {
                "containers": [{"command": flags, "volumeMounts": [{"name": "data", "mountPath": "/var/lib/etcd"}]}],
                "volumes": [{"name": "data", "hostPath": {"path": "/disk"}}],
            }});

            assert_eq!(Storage::of_manifest(&manifest).unwrap().to_string(), place);
        }
    }
}
