//! The one rule for layers: narrower wins, tables merge, lists append, `override` starts afresh.

use std::rc::Rc;

use super::decode::Source;
use super::host::Host;
use super::patch::{self, Patch};
use super::tree::{Content, TomlNode};
use crate::diagnostic::{Diagnostic, Findings};

pub const HOST_ONLY_KEYS: [&str; 4] = ["address", "secondary_address", "roles", "groups"];
/// A secret is one value, even when it is written as a table.
pub const SECRET_KEYS: [&str; 5] = ["sudo_password", "password", "passphrase", "http", "https"];

#[derive(Debug)]
pub struct Layer {
    /// As the inventory writes it, such as `roles.worker`.
    pub name: String,
    /// Only what passed its checks.
    pub settings: TomlNode,
    /// The keys for which this layer starts afresh, each with its line.
    pub overrides: Vec<(Vec<String>, usize)>,
    /// Roughly the memory that it takes in each of its hosts.
    pub bytes: usize,
    patches: Vec<Rc<Patch>>,
}

impl Layer {
    pub fn decode(name: String, mut settings: TomlNode, source: &Source, findings: &mut Findings) -> Self {
        if !name.starts_with("hosts.") {
            for (key, node) in HOST_ONLY_KEYS.iter().filter_map(|key| Some((key, settings.remove(&[key])?))) {
                let error = Diagnostic::new(format!("{name}.{key}: only a host can set `{key}`"));
                findings.error(error.hint("move it to a [hosts.NAME] table").at(source.at(node.line)));
            }
        }
        if let Some(node) = settings.get(&["self_joining"]).filter(|_| !name.starts_with("groups.")) {
            let error = Diagnostic::new(format!("{name}.self_joining: only a group can set it"));
            findings.error(error.hint("move it to a [groups.NAME] table").at(source.at(node.line)));
        }
        let decoded = source.decode::<Host>(&mut settings, &name, findings);
        if decoded.is_none() {
            settings = TomlNode::empty_table(settings.line);
        }
        let patches = settings.remove(&["patches"]).map(|list| patch::decode(&list, &name, source, findings));
        let mut overrides = Vec::new();
        for item in settings.remove(&["override"]).iter().flat_map(TomlNode::items) {
            match setting_path(item.to_json().as_str().unwrap_or_default()) {
                Ok(path) => overrides.push((path, item.line)),
                Err(error) => findings.error(error.at(source.at(item.line))),
            }
        }
        let files =
            decoded.iter().flat_map(|host| host.registries.values()).flat_map(|registry| &registry.ca);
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

/// Folds layers, widest first, into one tree and one list of patches.
pub fn fold(layers: &[Rc<Layer>]) -> (TomlNode, Vec<Rc<Patch>>) {
    let mut settings = TomlNode::empty_table(1);
    let mut patches = Vec::new();
    for layer in layers {
        for (path, _) in &layer.overrides {
            if *path == ["patches"] {
                patches.clear();
            }
            settings.remove(path);
        }
        merge(&mut settings, &layer.settings);
        patches.extend(layer.patches.iter().cloned());
    }
    (settings, patches)
}

fn merge(wide: &mut TomlNode, narrow: &TomlNode) {
    wide.line = narrow.line;
    match (&mut wide.content, &narrow.content) {
        (Content::Table(table), Content::Table(entries)) => {
            for (key, node) in entries {
                if SECRET_KEYS.contains(&key.as_str()) {
                    table.shift_remove(key);
                }
                merge(table.entry(key.clone()).or_insert_with(|| TomlNode::empty_table(node.line)), node);
            }
        }
        (Content::List(items), Content::List(more)) => append(items, more),
        (content, Content::List(more)) => {
            let mut items = Vec::new();
            append(&mut items, more);
            *content = Content::List(items);
        }
        (content, narrower) => *content = narrower.clone(),
    }
}

fn append(items: &mut Vec<TomlNode>, more: &[TomlNode]) {
    let mut seen: std::collections::HashSet<_> = items.iter().map(TomlNode::to_json).collect();
    items.extend(more.iter().filter(|item| seen.insert(item.to_json())).cloned());
}
