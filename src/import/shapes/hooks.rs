//! Hooks that do what one of kubespray's roles did. The operator's values reach them only as variables.

use serde_json::Value as Json;

use super::entries;
use crate::import::ansible::jinja::{Outcome, failure};

const TASKS: [(&str, &str); 2] = [
    ("krew", include_str!("../hooks/krew.toml")),
    ("argocd-password", include_str!("../hooks/argocd-password.toml")),
];

/// `settings` has the playbook's `vars` and `secrets`.
pub fn playbook(settings: &Json, name: &str) -> Outcome<String> {
    let (_, tasks) =
        TASKS.iter().find(|(known, _)| *known == name).ok_or_else(|| failure("there is no such hook"))?;
    let mut text = String::new();
    for (table, values) in entries(settings) {
        for (key, value) in entries(values) {
            let value = toml::Value::try_from(value).map_err(|_| failure(format!("{key} has no value")))?;
            text += &format!("{table}.{key} = {value}\n");
        }
    }
    Ok(text + tasks)
}
