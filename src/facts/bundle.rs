//! What a bundle holds, and where in its file. `engine::bundle` reads and writes one.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::inventory::host::Architecture;

pub const FORMAT: u32 = 1;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Index {
    pub format: u32,
    /// The settings from which kubeadm listed its images, and that list.
    pub kubeadm_settings: Value,
    pub kubeadm_images: Vec<String>,
    /// Those settings for each stop of an upgrade's route. `kubeadm_images` has the images of all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub route: Vec<Value>,
    /// The SHA-256 of each program, manifest and chart, by its address without the scheme.
    pub files: BTreeMap<String, String>,
    /// The same for the distribution's packages, by file name.
    pub packages: BTreeMap<String, String>,
    pub images: BTreeMap<String, Image>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Image {
    /// As the registry served it, so that a name with a digest still fits.
    pub root: Descriptor,
    /// The manifest, and then its configuration and layers.
    pub platforms: BTreeMap<Architecture, Vec<Descriptor>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub size: u64,
}

impl Descriptor {
    pub fn sha256(&self) -> &str {
        self.digest.trim_start_matches("sha256:")
    }
}

impl Index {
    pub fn has_images_for(&self, settings: &Value) -> bool {
        self.kubeadm_settings == *settings || self.route.contains(settings)
    }

    /// Every checksum that it refers to.
    pub fn sums(&self) -> indexmap::IndexSet<&str> {
        let parts =
            self.images.values().flat_map(|image| image.platforms.values().flatten().chain([&image.root]));
        let files = self.files.values().chain(self.packages.values()).map(String::as_str);
        files.chain(parts.map(Descriptor::sha256)).collect()
    }
}

/// One that has been read to its end and found whole.
#[derive(Debug)]
pub struct Bundle {
    pub path: PathBuf,
    pub index: Index,
    /// Each content's offset and length, by its SHA-256.
    pub places: BTreeMap<String, (u64, u64)>,
}
