//! The admission plugins that do not start without an entry in the admission configuration.

use std::path::Path;

use serde_json::Value;

use crate::document::{self, items};
use crate::inventory::{Inventory, Target};
use crate::kubeadm::config::component_files;

/// Each plugin, the part of its configuration that must not be empty, and that in words.
const NEEDS: [(&str, &str, &str); 2] = [
    ("EventRateLimit", "/limits", "at least one limit"),
    ("ImagePolicyWebhook", "/imagePolicy/kubeConfigFile", "its webhook's kubeConfigFile"),
];

/// What an enabled plugin lacks, given the API server's `config` file. A file that kprov does not write is not judged.
pub fn lack(inventory: &Inventory, plugin: &str, config: Option<&str>) -> Option<&'static str> {
    let (_, pointer, words) = NEEDS.into_iter().find(|(name, ..)| *name == plugin)?;
    let Some(config) = config.map(Path::new) else { return Some(words) };
    let files = component_files::of(&inventory.cluster, Target::KubeApiserver).ok()?;
    let read = |path: &Path| {
        let (name, text) = files.iter().find(|(name, _)| Path::new(name) == path)?;
        document::from_yaml(text, name).ok()
    };
    let all = read(config)?;
    let Some(entry) = items(&all["plugins"]).find(|entry| entry["name"] == plugin) else {
        return Some(words);
    };
    let settings =
        match entry["path"].as_str().filter(|path| !path.is_empty() && entry["configuration"].is_null()) {
            Some(path) => read(&config.parent()?.join(path))?,
            None => entry["configuration"].clone(),
        };
    document::is_blank(settings.pointer(pointer).unwrap_or(&Value::Null)).then_some(words)
}
