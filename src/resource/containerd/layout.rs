//! Where each version of containerd's configuration keeps a setting.

use serde_json::Value;

use crate::document::leaves::{self, Path};

pub const CRI: &str = "io.containerd.grpc.v1.cri";
pub const IMAGES: &str = "io.containerd.cri.v1.images";
pub const RUNTIME: &str = "io.containerd.cri.v1.runtime";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Version2,
    /// Version 4 moved none of the keys that kprov sets.
    Version3,
}

impl Layout {
    pub fn of(config: &Value) -> Self {
        if config["version"].as_u64() >= Some(3) { Self::Version3 } else { Self::Version2 }
    }

    fn path(self, plugin: &str, keys: &[&str]) -> Path {
        let plugin = if self == Self::Version2 { CRI } else { plugin };
        ["plugins", plugin].iter().chain(keys).map(|key| (*key).to_owned()).collect()
    }

    pub fn sandbox_image(self) -> Path {
        match self {
            Self::Version2 => self.path(CRI, &["sandbox_image"]),
            Self::Version3 => self.path(IMAGES, &["pinned_images", "sandbox"]),
        }
    }

    pub fn registry(self, key: &str) -> Path {
        self.path(IMAGES, &["registry", key])
    }

    pub fn cni(self, key: &str) -> Path {
        self.path(RUNTIME, &["cni", key])
    }

    pub fn default_runtime(self) -> Path {
        self.path(RUNTIME, &["containerd", "default_runtime_name"])
    }

    pub fn runtime(self, name: &str, keys: &[&str]) -> Path {
        self.path(RUNTIME, &[&["containerd", "runtimes", name], keys].concat())
    }

    pub fn systemd_cgroup(self) -> Path {
        self.runtime("runc", &["options", "SystemdCgroup"])
    }
}

pub fn sandbox_image_in(config: &Value) -> Option<&str> {
    leaves::get(config, &Layout::of(config).sandbox_image())?.as_str()
}
