//! Every place in an inventory that takes text, from `kprov schema`, so that a new key is tested by itself.

use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{KPROV, run};

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    /// Dotted, with `*` for an entry of a table and `[]` for an item of a list.
    pub path: String,
    /// Where the text is the entry's name: a value to go with it.
    pub as_name_of: Option<Value>,
    pub is_secret: bool,
}

/// Roles and groups take what `all` takes, so they are not walked again.
pub static PLACES: LazyLock<Vec<Place>> = LazyLock::new(|| {
    let mut schema = run(Command::new(KPROV).arg("schema")).exits(0).json();
    let [layer, mut host] = ["layer", "host"].map(|name| schema["definitions"][name].take());
    host["properties"].as_object_mut().unwrap().retain(|key, _| layer["properties"].get(key).is_none());
    schema["properties"]["all"] = layer;
    schema["properties"]["hosts"]["additionalProperties"] = host;
    let mut places = Vec::new();
    // `include` and `override` are about the file, and reach no host.
    for (key, table) in
        schema["properties"].as_object().unwrap().iter().filter(|(_, key)| key["type"] != "array")
    {
        walk(table, key, false, &mut places);
    }
    places.dedup();
    places
});

fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name || schema["type"].as_array().is_some_and(|types| types.contains(&json!(name)))
}

fn walk(schema: &Value, path: &str, is_secret: bool, places: &mut Vec<Place>) {
    let is_secret = is_secret || schema["title"] == "secret";
    if *schema == true || has_type(schema, "string") {
        places.push(Place { path: path.into(), as_name_of: None, is_secret });
    }
    for choice in ["anyOf", "oneOf"].iter().filter_map(|key| schema[key].as_array()).flatten() {
        walk(choice, path, is_secret, places);
    }
    for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
        walk(inner, &format!("{path}.{key}"), is_secret, places);
    }
    if let Some(item) = schema.get("items") {
        walk(item, &format!("{path}.[]"), is_secret, places);
    }
    if let Some(entry) = schema.get("additionalProperties").filter(|entry| **entry != false) {
        let samples = [("boolean", json!(true)), ("array", json!([])), ("object", json!({}))];
        let sample = samples.into_iter().find(|(name, _)| has_type(entry, name));
        let as_name_of = Some(sample.map_or(json!("1s"), |(_, sample)| sample));
        places.push(Place { path: format!("{path}.*"), as_name_of, is_secret: false });
        walk(entry, &format!("{path}.*"), is_secret, places);
    }
}
