//! The kubelet's configuration as its flags leave it, so that one set of rules judges both.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::types::{self, Type, Types};
use crate::inventory::{Host, flags};

pub static FIELDS: LazyLock<Types> = LazyLock::new(|| types::read(include_str!("kubelet-fields.toml")));

/// The flags that are not named like their field.
const RENAMED: [(&str, &str); 5] = [
    ("event-qps", "eventRecordQPS"),
    ("image-gc-high-threshold", "imageGCHighThresholdPercent"),
    ("image-gc-low-threshold", "imageGCLowThresholdPercent"),
    ("registry-qps", "registryPullQPS"),
    ("reserved-cpus", "reservedSystemCPUs"),
];

fn field_of(flag: &str) -> Option<(&'static str, Type)> {
    let renamed = RENAMED.iter().find(|(name, _)| *name == flag.replace('_', "-"));
    let letters = renamed.map_or(flag.replace(['-', '_'], ""), |(_, field)| (*field).into());
    let (field, kind) = FIELDS.iter().find(|(field, _)| field.eq_ignore_ascii_case(&letters))?;
    Some((field, *kind))
}

/// The host's flag for one of the fields.
pub fn flag_for<'a>(host: &'a Host, fields: &[&str]) -> Option<&'a str> {
    let mut names = host.kubelet.args.keys().map(|name| &**name);
    names.find(|name| field_of(name).is_some_and(|(field, _)| fields.contains(&field)))
}

/// Text that the flag's parser would refuse stays text, and so fails the rule of its type.
fn typed(kind: Type, text: &str) -> Option<Value> {
    let parts = || text.split(',').map(str::trim).filter(|part| !part.is_empty());
    let table = |kind| -> Option<Value> {
        let pairs = parts().map(|part| part.split_once(['=', '<']));
        pairs.map(|pair| Some((pair?.0.trim(), typed(kind, pair?.1.trim())?))).collect()
    };
    Some(match kind {
        _ if !kind.parses(text) => text.into(),
        Type::Switch => text.starts_with(['1', 't', 'T']).into(),
        Type::Integer => text.parse::<i64>().ok()?.into(),
        Type::Number => text.parse::<f64>().ok()?.into(),
        Type::Duration | Type::Text => text.into(),
        Type::Texts => parts().collect(),
        Type::List => json!([text]),
        Type::Table => return None,
        Type::TextsByName => table(Type::Text).unwrap_or(text.into()),
        Type::SwitchesByName => table(Type::Switch).unwrap_or(text.into()),
    })
}

pub fn with_flags(config: &Value, host: &Host) -> Value {
    let mut flagged = json!({});
    for (flag, text) in flags::pairs(&host.kubelet.args).filter(|_| !host.is_dedicated_etcd()) {
        if let Some((field, value)) =
            field_of(flag).and_then(|(field, kind)| Some((field, typed(kind, text)?)))
        {
            json_patch::merge(&mut flagged[field], &value);
        }
    }
    let mut config = config.clone();
    for (field, value) in flagged.as_object().into_iter().flatten() {
        // Only the feature gates add to the file's. Any other flag replaces its field.
        match field.as_str() {
            "featureGates" => json_patch::merge(&mut config[field], value),
            _ => config[field] = value.clone(),
        }
    }
    config
}
