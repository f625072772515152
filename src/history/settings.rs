//! An inventory's settings as the history keeps them, and how two sets of them differ.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::inventory::Inventory;
use crate::inventory::shape::Shape;
use crate::secret::{MASK, foreign};

/// A list is one setting. `None` stands for a key that is not set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub key: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [before, after] = [&self.before, &self.after]
            .map(|value| value.as_ref().map_or("not set".into(), Value::to_string));
        write!(f, "{}: {before} -> {after}", self.key)
    }
}

/// As written, so that they are the same on every operator's machine, and with no secret.
pub fn of(inventory: &Inventory) -> Value {
    foreign::mask_json(masked(inventory.as_written(), Shape::of_inventory(), false))
}

fn speaks_of_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    // A bare `key` is that of a taint or a selector.
    name != "key" && ["pass", "secret", "token", "credential", "key"].iter().any(|word| name.contains(word))
}

/// Masks what the schema calls a secret. Where operators choose the keys, as in a chart's values, their names decide.
fn masked(value: Value, shape: Shape, is_suspect: bool) -> Value {
    match value {
        _ if shape.is_secret() => MASK.into(),
        Value::String(_) | Value::Number(_) if is_suspect => MASK.into(),
        Value::Array(items) => items.into_iter().map(|item| masked(item, shape.item(), is_suspect)).collect(),
        Value::Object(table) => {
            // As a container's variables are written.
            let names_secret = table.get("name").and_then(Value::as_str).is_some_and(speaks_of_secret);
            let entry = |(key, value): (String, Value)| {
                let is_declared = shape.keys().any(|declared| declared == key);
                let is_named_so = speaks_of_secret(&key) || names_secret && key == "value";
                let is_suspect = !is_declared && (is_suspect || is_named_so);
                let value = masked(value, shape.child(&key), is_suspect && !is_entity(shape.child(&key)));
                (key, value)
            };
            table.into_iter().filter(|(_, value)| !value.is_null()).map(entry).collect()
        }
        other => other,
    }
}

/// A host, group or add-on, whose name says nothing of its settings.
fn is_entity(shape: Shape) -> bool {
    shape.keys().next().is_some()
}

/// By dotted key. An empty table is a setting too, since it turns an add-on or a timer on.
pub fn flatten(settings: &Value) -> BTreeMap<String, &Value> {
    let (mut found, mut open) = (BTreeMap::new(), vec![(String::new(), settings)]);
    while let Some((path, value)) = open.pop() {
        match value.as_object().filter(|table| !table.is_empty()) {
            Some(table) => open.extend(table.iter().map(|(key, child)| {
                (
                    format!("{path}{}{}", if path.is_empty() { "" } else { "." }, toml_edit::Key::new(key)),
                    child,
                )
            })),
            None => drop(found.insert(path, value)),
        }
    }
    found
}

pub fn edits(before: &Value, after: &Value) -> Vec<Edit> {
    let (before, after) = (flatten(before), flatten(after));
    let keys: std::collections::BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    let has_keys_below = |key: &str| {
        let prefix = format!("{key}.");
        keys.range::<&String, _>(&prefix..).next().is_some_and(|next| next.starts_with(&prefix))
    };
    let value = |side: &BTreeMap<String, &Value>, key: &str| side.get(key).map(|value| (*value).clone());
    let all = keys.iter().map(|key| Edit {
        key: key.to_string(),
        before: value(&before, key),
        after: value(&after, key),
    });
    // A table that gains its first key or loses its last is told by that key.
    let is_told_below = |edit: &Edit| {
        edit.before.iter().chain(&edit.after).all(Value::is_object) && has_keys_below(&edit.key)
    };
    all.filter(|edit| edit.before != edit.after && !is_told_below(edit)).collect()
}
