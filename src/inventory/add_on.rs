//! The `[addons]` tables.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::local::{LocalFile, Secret};
use super::tree::{Content, TomlNode};
use super::values::{Image, Label, Sha256, Text, Url, VariableName, Word};
use crate::diagnostic::{Diagnostic, Findings};

pub type Values = Map<String, Value>;

/// With neither `manifest` nor `chart`, it is the catalogue's add-on of that name.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "AddOn")]
pub struct AddOnSettings {
    /// A file, a folder (its `.yaml`, `.yml` and `.json` files, at any depth) or a URL.
    pub manifest: Option<Text>,
    /// The checksum of a URL's content or of a chart's package. It wins over the digest in a repository's index.
    pub sha256: Option<Sha256>,
    /// A folder, a `.tgz`, an `oci://` address, or a name in `repository`.
    pub chart: Option<Text>,
    /// A Helm repository.
    pub repository: Option<Url>,
    /// A chart from elsewhere needs an exact version.
    pub version: Option<Text>,
    /// Of the release, which creates it, or of the objects that name none. `default` by default.
    pub namespace: Option<Label>,
    /// Merged after `values_files`.
    pub values: Values,
    /// Merged in their order.
    pub values_files: Vec<LocalFile>,
    /// If this or `secrets` is set, `${NAME}` in the manifest's or the values' text is replaced, an unknown
    /// name is an error, and `$${` is a plain `${`. Otherwise nothing is replaced.
    pub variables: BTreeMap<VariableName, String>,
    /// Like `variables`, and masked.
    pub secrets: BTreeMap<VariableName, Secret>,
    /// For a [bundle](offline.md): images that no container of it names, such as those an operator starts.
    pub images: Vec<Image>,
    /// Add-ons that must be ready first. A cycle is an error.
    pub depends_on: Vec<Word>,
    /// `false` does not wait for its pods.
    pub wait: bool,
    /// `true` lets a chart take over objects that exist, and a manifest the CRDs of a chart's `crds/`. Without it the add-on stops and names them.
    pub adopt: bool,
    /// For `calico`, `cilium` and `node-local-dns`: [keeps what kubespray installed](adopting.md#taking-over-dns-and-the-pod-network),
    /// and manages its version.
    pub in_place: bool,
}

impl Default for AddOnSettings {
    fn default() -> Self {
        Self {
            manifest: None,
            sha256: None,
            chart: None,
            repository: None,
            version: None,
            namespace: None,
            values: Values::new(),
            values_files: Vec::new(),
            variables: BTreeMap::new(),
            secrets: BTreeMap::new(),
            images: Vec::new(),
            depends_on: Vec::new(),
            wait: true,
            adopt: false,
            in_place: false,
        }
    }
}

impl AddOnSettings {
    pub fn is_from_catalogue(&self) -> bool {
        self.manifest.is_none() && self.chart.is_none()
    }
}

/// `NAME = false` stands for none.
pub fn decode(tables: &TomlNode, findings: &mut Findings) -> indexmap::IndexMap<String, AddOnSettings> {
    let mut add_ons = indexmap::IndexMap::new();
    for (name, node) in tables.entries() {
        // Helm takes no longer name for a release.
        if Label::try_from(name.clone()).is_err() || name.len() > 53 {
            let error = Diagnostic::new(format!("`{name}` is not a valid name for an add-on"));
            findings
                .error(error.hint("use at most 53 lower-case letters, digits and `-`").at(node.location()));
            continue;
        }
        if matches!(node.content, Content::Scalar(Value::Bool(false))) {
            continue;
        }
        let known_errors = findings.errors.len();
        let add_on = node.clone().decode(&format!("addons.{name}"), findings);
        add_ons
            .extend(add_on.filter(|_| findings.errors.len() == known_errors).map(|one| (name.clone(), one)));
    }
    add_ons
}
