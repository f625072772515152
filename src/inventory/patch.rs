//! Patches as the inventory gives them: inline or in a file.

use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::local::LocalFile;
use super::tree::{self, Source, TomlNode};
use crate::diagnostic::{Context, Diagnostic, Findings, Location, Result};
use crate::document::{self, patch::Edit};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Target {
    Kubelet,
    Containerd,
    KubeProxy,
    KubeApiserver,
    KubeControllerManager,
    KubeScheduler,
    Etcd,
    KubeadmCluster,
    KubeadmInit,
    KubeadmJoin,
}

impl Target {
    pub const ALL: [Target; 10] = [
        Self::Kubelet,
        Self::Containerd,
        Self::KubeProxy,
        Self::KubeApiserver,
        Self::KubeControllerManager,
        Self::KubeScheduler,
        Self::Etcd,
        Self::KubeadmCluster,
        Self::KubeadmInit,
        Self::KubeadmJoin,
    ];

    /// The static pods, in the order in which they are restarted.
    pub const PODS: [Target; 4] =
        [Self::Etcd, Self::KubeApiserver, Self::KubeControllerManager, Self::KubeScheduler];

    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }

    /// Whether the cluster holds one copy of the document for all hosts.
    pub fn is_shared(self) -> bool {
        matches!(self, Self::KubeProxy | Self::KubeadmCluster)
    }
}

#[derive(Debug, Serialize)]
pub struct Patch {
    #[serde(flatten)]
    pub written: Written,
    #[serde(skip)]
    pub layer: String,
    #[serde(skip)]
    pub location: Location,
    #[serde(skip)]
    pub edits: Vec<Edit>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Written {
    /// What is patched.
    pub target: Target,
    /// An RFC 7396 merge patch.
    #[serde(skip_serializing_if = "Option::is_none")]
    merge: Option<Map<String, Value>>,
    /// A strategic merge patch.
    #[serde(skip_serializing_if = "Option::is_none")]
    strategic: Option<Map<String, Value>>,
    /// An RFC 6902 patch.
    #[serde(skip_serializing_if = "Option::is_none")]
    json: Option<Vec<Value>>,
    /// One of those, in YAML, JSON or TOML.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<LocalFile>,
}

/// Decodes one layer's `patches` list.
pub fn decode(list: &TomlNode, layer: &str, findings: &mut Findings) -> Vec<Rc<Patch>> {
    let mut patches = Vec::new();
    for mut node in list.items().iter().cloned() {
        let known_errors = findings.errors.len();
        let written = node.decode::<Written>(&format!("{layer}.patches"), findings);
        let Some(written) = written.filter(|_| findings.errors.len() == known_errors) else { continue };
        let location = node.location();
        match edits(&written, &node) {
            Ok(edits) => patches.push(Rc::new(Patch { written, layer: layer.into(), location, edits })),
            Err(error) if error.location.is_some() => findings.error(error),
            Err(error) => findings.error(error.at(location)),
        }
    }
    patches
}

fn edits(written: &Written, node: &TomlNode) -> Result<Vec<Edit>> {
    match (&written.merge, &written.strategic, &written.json, &written.file) {
        (Some(table), None, None, None) => Ok(vec![Edit::Merge(table.clone().into())]),
        (None, Some(table), None, None) => Ok(vec![Edit::Strategic(table.clone().into())]),
        (None, None, Some(list), None) => {
            Ok(vec![operations(list, |index| node.nearest(&["json", &index.to_string()]).location())?])
        }
        (None, None, None, Some(file)) => edits_in_file(file),
        _ => Err(Diagnostic::new("a patch needs exactly one of `merge`, `strategic`, `json` and `file`")
            .hint("give each form a [[patches]] entry of its own")),
    }
}

fn operations(list: &[Value], location_of: impl Fn(usize) -> Location) -> Result<Edit> {
    let parsed = list.iter().enumerate().map(|(index, operation)| {
        let location = location_of(index);
        match serde_json::from_value(operation.clone()).context("not a JSON patch operation") {
            Ok(operation) => Ok((operation, location)),
            Err(error) => {
                Err(error.at(location).hint("write { op = \"add\", path = \"/list/-\", value = 1 }"))
            }
        }
    });
    parsed.collect::<Result<_>>().map(Edit::Json)
}

/// A list is RFC 6902. A table is strategic, or a plain merge if the name ends in `+merge`, as with kubeadm.
fn edits_in_file(file: &LocalFile) -> Result<Vec<Edit>> {
    let name: Rc<str> = file.path.display().to_string().into();
    let documents = match file.path.extension() {
        Some(extension) if extension.eq_ignore_ascii_case("toml") => {
            let mut findings = Findings::default();
            let source = Source::new(&file.path, super::MANUAL);
            let table = tree::parse(&file.text, &source, &mut findings).map(|tree| tree.to_json());
            findings.errors.into_iter().next().map_or(Ok(Vec::from_iter(table)), Err)?
        }
        _ => document::from_yaml_stream(&file.text, &name)?,
    };
    let item_lines: Vec<u64> = serde_saphyr::from_str::<Vec<serde_saphyr::Spanned<Value>>>(&file.text)
        .map(|items| items.iter().map(|item| item.referenced.line()).collect())
        .unwrap_or_default();
    let location_of =
        |index: usize| Location { file: name.clone(), line: *item_lines.get(index).unwrap_or(&1) as usize };
    let is_merge = file.path.file_stem().is_some_and(|stem| stem.to_string_lossy().ends_with("+merge"));
    let edits = documents.into_iter().filter(|document| !document.is_null()).map(|document| match document {
        Value::Array(list) => operations(&list, location_of),
        Value::Object(_) if is_merge => Ok(Edit::Merge(document)),
        Value::Object(_) => Ok(Edit::Strategic(document)),
        _ => Err(Diagnostic::new(format!("{name} holds neither a table nor a list of operations"))),
    });
    match edits.collect::<Result<Vec<_>>>()? {
        edits if edits.is_empty() => {
            Err(Diagnostic::new(format!("{name} holds no patch")).hint("fill it in"))
        }
        edits => Ok(edits),
    }
}
