//! The layers of host settings, and how they fold into one host.

use std::rc::Rc;

use super::host::Host;
use super::merging;
use super::patch::{self, Patch};
use super::shape::Shape;
use super::tree::TomlNode;
use crate::diagnostic::{Diagnostic, Findings, Location};

pub const HOST_ONLY_KEYS: [&str; 5] = ["address", "secondary_address", "roles", "groups", "provider_id"];

#[derive(Debug)]
pub struct Layer {
    /// As the inventory writes it, such as `roles.worker`.
    pub name: String,
    /// Only what passed its checks.
    pub settings: TomlNode,
    /// The keys for which this layer starts afresh, each with its place.
    pub overrides: Vec<(Vec<String>, Location)>,
    /// Roughly the memory that it takes in each of its hosts.
    pub bytes: usize,
    patches: Vec<Rc<Patch>>,
}

impl Layer {
    pub fn decode(name: String, mut settings: TomlNode, findings: &mut Findings) -> Self {
        if !name.starts_with("hosts.") {
            for (key, node) in HOST_ONLY_KEYS.iter().filter_map(|key| Some((key, settings.remove(&[key])?))) {
                let error = Diagnostic::new(format!("{name}.{key}: only a host can set `{key}`"));
                findings.error(error.hint("move it to a [hosts.NAME] table").at(node.location()));
            }
        }
        for key in ["self_joining", "max_unavailable"].into_iter().filter(|_| !name.starts_with("groups.")) {
            if let Some(node) = settings.get(&[key]) {
                let error = Diagnostic::new(format!("{name}.{key}: only a group can set it"));
                findings.error(error.hint("move it to a [groups.NAME] table").at(node.location()));
            }
        }
        let decoded = settings.decode::<Host>(&name, findings);
        if decoded.is_none() {
            settings = settings.blank();
        }
        let patches = settings.remove(&["patches"]).map(|list| patch::decode(&list, &name, findings));
        let mut overrides = Vec::new();
        for item in settings.remove(&["override"]).iter().flat_map(TomlNode::items) {
            match setting_path(item.text().unwrap_or_default()) {
                Ok(path) => overrides.push((path, item.location())),
                Err(error) => findings.error(error.at(item.location())),
            }
        }
        merging::drop_repeats(&mut settings, Shape::of_host());
        let files = decoded
            .iter()
            .flat_map(|host| host.registries.values())
            .flat_map(|registry| [&registry.ca, &registry.client_cert, &registry.client_key])
            .flatten();
        let bytes = settings.bytes() + files.map(|file| file.text.len()).sum::<usize>();
        Self { name, settings, overrides, bytes, patches: patches.unwrap_or_default() }
    }
}

/// Splits a dotted key. In a table whose keys are the user's, such as `labels`, the rest is one key.
pub fn setting_path(key: &str) -> Result<Vec<String>, Diagnostic> {
    let mut known = &serde_json::json!(Host::default());
    let mut path = Vec::new();
    let mut rest = key;
    while !rest.is_empty() {
        let (first, tail) = rest.split_once('.').unwrap_or((rest, ""));
        let unknown = || Diagnostic::new(format!("`{key}` is not a host setting"));
        let table =
            known.as_object().ok_or_else(|| unknown().hint(format!("did you mean `{}`?", path.join("."))))?;
        if table.is_empty() {
            path.push(rest.trim_matches('"').into());
            break;
        }
        known = table.get(first).ok_or_else(|| unknown().suggest(first, table.keys().map(String::as_str)))?;
        path.push(first.to_owned());
        rest = tail;
    }
    Ok(path)
}

/// Folds layers, widest first, into `settings` and one list of patches.
pub fn fold(mut settings: TomlNode, layers: &[Rc<Layer>]) -> (TomlNode, Vec<Rc<Patch>>) {
    let mut patches = Vec::new();
    for layer in layers {
        for (path, _) in &layer.overrides {
            if *path == ["patches"] {
                patches.clear();
            }
            settings.remove(path);
        }
        merging::merge(&mut settings, &layer.settings, Shape::of_host());
        patches.extend(layer.patches.iter().cloned());
    }
    (settings, patches)
}
