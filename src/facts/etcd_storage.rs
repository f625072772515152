//! Where a member of etcd keeps its data. A member that is pointed anywhere else starts empty.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use super::static_pod::StaticPod;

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

pub type Settings = BTreeMap<String, String>;

/// Reads the environment file of etcd's service.
pub fn parse_settings(text: &str) -> Settings {
    let assignments =
        text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('='));
    let plain = |value: &str| serde_json::from_str::<String>(value).unwrap_or(value.into());
    assignments.map(|(name, value)| (name.trim().into(), plain(value.trim()))).collect()
}

impl Folder {
    pub fn on_host(path: impl AsRef<Path>) -> Self {
        Self::OnHost(path.as_ref().components().as_path().display().to_string())
    }
}

impl Storage {
    /// `None` for anything but the manifest of an etcd.
    pub fn of_pod(pod: &StaticPod) -> Option<Self> {
        let locate = |path: &str| {
            pod.host_path(path).map_or_else(|| Folder::InContainer(path.into()), Folder::on_host)
        };
        Some(Self { data: locate(pod.flag("data-dir")?), wal: pod.flag("wal-dir").map(locate) })
    }

    pub fn of_service(settings: &Settings) -> Option<Self> {
        let folder = |name| settings.get(name).map(Folder::on_host);
        Some(Self { data: folder("ETCD_DATA_DIR")?, wal: folder("ETCD_WAL_DIR") })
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

            assert_eq!(Storage::of_pod(&StaticPod::of(&manifest)).unwrap().to_string(), place);
        }
    }
}
