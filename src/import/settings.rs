//! Settings as a flat list of leaves, which is the form in which layers can share them.

use indexmap::IndexMap;
use serde_json::Value;

/// Below this, `TARGET.FIELD` is a field of that target's merge patch.
pub const PATCH: &str = "patch";

/// A host's key that stands for its name under `[hosts]`.
pub const NODE_NAME: &str = "name";

pub type Path = Vec<String>;
pub type Settings = IndexMap<Path, Leaf>;
/// By path below the output folder.
pub type Files = IndexMap<String, File>;

#[derive(Clone, Debug)]
pub struct Leaf {
    pub value: Value,
    /// Where it came from, for the comment beside it.
    pub origin: String,
}

#[derive(PartialEq)]
pub struct File {
    pub text: String,
    pub is_secret: bool,
}

/// `patches.TARGET` is the list of patches, for a target that the whole cluster shares.
pub fn path(key: &str) -> Path {
    let key = if key.starts_with("patches.") { "patches" } else { key };
    key.split('.').map(String::from).collect()
}

pub fn is_of_cluster(key: &str) -> bool {
    ["cluster.", "network.", "addons", "patch.kube-proxy", "patch.kubeadm-cluster", "patches."]
        .iter()
        .any(|start| key.starts_with(start))
}

pub fn is_of_chart(key: &str) -> bool {
    key.starts_with("addons.") || key.starts_with("network.values")
}

/// Whether a narrower layer's list adds to this one's. In a patch it replaces it.
pub fn appends(path: &Path) -> bool {
    path.first().is_none_or(|first| first != PATCH)
}

pub fn leaves(path: Path, value: Value) -> Vec<(Path, Value)> {
    match value {
        Value::Null => Vec::new(),
        Value::Object(map) if !map.is_empty() => {
            map.into_iter().flat_map(|(key, value)| leaves([&path[..], &[key]].concat(), value)).collect()
        }
        value => vec![(path, value)],
    }
}

pub fn is_patch(path: &[String]) -> bool {
    path[0] == PATCH || path[0] == "patches"
}

/// A later value wins, unless over an extra argument. Lists gather, except in a patch or in a chart's values.
pub fn insert(settings: &mut Settings, path: Path, mut leaf: Leaf) {
    if path[0] == "cluster" && settings.get(&path).is_some_and(|old| old.origin.ends_with("_extra_args")) {
        return;
    }
    let gathers = appends(&path) && !path.iter().any(|key| key == "values");
    if let (Some(Value::Array(old)), Value::Array(new), true) =
        (settings.get(&path).map(|old| &old.value), &leaf.value, gathers)
    {
        leaf.value = old.iter().chain(new.iter().filter(|item| !old.contains(item))).cloned().collect();
    }
    // `addons.NAME = true` gives way to the add-on's table.
    settings.retain(|other, _| *other == path || !path.starts_with(other));
    if !settings.keys().any(|other| *other != path && other.starts_with(&path)) {
        settings.insert(path, leaf);
    }
}

/// SSH dials the node's address by default.
pub fn drop_repeated_address(host: &mut Settings) {
    let [address, dialled] = ["address", "ssh.host"].map(|key| host.get(&path(key)).map(|leaf| &leaf.value));
    if address == dialled {
        host.shift_remove(&path("ssh.host"));
    }
}

/// Returns its name, which has a number if another file has the one asked for.
pub fn add_file(files: &mut Files, wanted: &str, file: File) -> String {
    let mut name = wanted.to_owned();
    for number in 2.. {
        if files.get(&name).is_none_or(|other| *other == file) {
            break;
        }
        name = format!("{wanted}.{number}");
    }
    files.insert(name.clone(), file);
    name
}
