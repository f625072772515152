//! JSON Schema for inventories and playbooks, from the types that read them.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::add_on::AddOnSettings;
use super::cluster::Cluster;
use super::host::{Host, Role};
use super::layers::HOST_ONLY_KEYS;
use super::local::Secret;
use super::network::Network;
use super::playbook::kinds::Kind;
use super::playbook::{Heading, Settings};
use super::values::{Scalar, Share};

/// The draft that editors of TOML know best.
const DRAFT: &str = "http://json-schema.org/draft-07/schema#";

impl JsonSchema for Secret {
    fn schema_name() -> Cow<'static, str> {
        "Secret".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let table = |key: &str, value: &Value| json!({"type": "object", "properties": {key: value}, "required": [key]});
        let (text, words) =
            (json!({"type": "string"}), json!({"type": "array", "items": {"type": "string"}}));
        json_schema!({"title": "secret", "anyOf": [text, table("env", &text), table("file", &text), table("command", &words)]})
    }
}

impl JsonSchema for Scalar {
    fn schema_name() -> Cow<'static, str> {
        "Scalar".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"title": "value", "type": ["string", "integer", "boolean"]})
    }
}

impl JsonSchema for Share {
    fn schema_name() -> Cow<'static, str> {
        "Share".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"title": "share", "type": ["string", "integer"]})
    }
}

pub fn text_or<T: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"anyOf": [{"type": "string"}, generator.subschema_for::<T>()]})
}

/// TOML has no null, kprov takes no unknown key, and a default is worth showing only if it says something.
fn tidy(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    for key in ["type", "enum", "anyOf"] {
        if let Some(choices) = schema.get_mut(key).and_then(Value::as_array_mut) {
            choices.retain(|choice| !choice.is_null() && *choice != "null" && choice["type"] != "null");
        }
    }
    if schema.contains_key("properties") {
        schema.entry("additionalProperties").or_insert(false.into());
    }
    if schema.get("default").is_some_and(|value| value.is_null() || value.is_object() || *value == json!([]))
    {
        schema.shift_remove("default");
    }
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ");
    }
}

fn generator() -> SchemaGenerator {
    let settings = SchemaSettings::draft07()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    settings.with_transform(RecursiveTransform(tidy)).into_generator()
}

fn untitled(mut schema: Schema) -> Value {
    schema.remove("title");
    schema.to_value()
}

fn of<T: JsonSchema>() -> Value {
    untitled(generator().into_root_schema_for::<T>())
}

fn patched(mut schema: Value, patch: Value) -> Value {
    json_patch::merge(&mut schema, &patch);
    schema
}

/// The schema of a table, with only some of its keys.
pub fn keeping(table: &Value, is_kept: impl Fn(&str) -> bool) -> Value {
    let mut table = table.clone();
    table["properties"].as_object_mut().into_iter().for_each(|keys| keys.retain(|key, _| is_kept(key)));
    table
}

pub fn inventory() -> Value {
    // An included file has only a part of the settings, so the schema requires none of these.
    let no_defaults = json!({"properties": {"name": {"default": null}, "kubernetes": {"default": null}}});
    let (host, layer) = (json!({"$ref": "#/definitions/host"}), json!({"$ref": "#/definitions/layer"}));
    let roles: Value = Role::ALL.iter().map(|role| (role.name(), layer.clone())).collect();
    json!({
        "$schema": DRAFT,
        "title": "kprov inventory",
        "type": "object",
        "properties": {
            "format": {"const": super::FORMAT},
            "requires": {"type": "string", "description": "The versions of kprov that may read this file, such as `>=0.2`."},
            "include": {"type": "array", "items": {"type": "string"}, "description": "TOML and JSON files that are merged before this one."},
            "override": {"type": "array", "items": {"type": "string"}, "description": "The keys for which this file drops what earlier files gave."},
            "cluster": patched(of::<Cluster>(), no_defaults),
            "network": of::<Network>(),
            "addons": {"type": "object", "additionalProperties": {"anyOf": [{"type": "boolean"}, of::<AddOnSettings>()]}},
            "all": layer,
            "roles": {"type": "object", "properties": roles, "additionalProperties": false},
            "groups": {"type": "object", "additionalProperties": layer},
            "hosts": {"type": "object", "additionalProperties": host},
        },
        "additionalProperties": false,
        "definitions": {
            "host": of::<Host>(),
            "layer": keeping(&of::<Host>(), |key| !HOST_ONLY_KEYS.contains(&key)),
        },
    })
}

pub fn playbook() -> Value {
    let kind = |(name, schema): (&str, Value)| {
        let required: Vec<&Value> = crate::document::items(&schema["required"]).collect();
        let tag = json!({
            "properties": {"kind": {"const": name}},
            "required": ([vec![&json!("kind")], required].concat()),
            "additionalProperties": false,
        });
        patched(schema, tag)
    };
    let kinds: Vec<Value> = Kind::schemas(generator())
        .into_iter()
        .map(|(name, schema)| (name, untitled(schema)))
        .collect::<Vec<_>>()
        .into_iter()
        .map(kind)
        .collect();
    let task = patched(
        of::<Heading>(),
        json!({"properties": {"resource": {"oneOf": kinds}}, "required": ["name", "resource"]}),
    );
    let top = json!({
        "$schema": DRAFT,
        "title": "kprov playbook",
        "properties": {"tasks": {"type": "array", "items": task}},
        "required": ["tasks"],
    });
    patched(of::<Settings>(), top)
}
