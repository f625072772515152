//! The reference of every key, in Markdown, from the JSON Schemas.

use serde_json::Value;

use crate::document::items;
use crate::inventory::layers::HOST_ONLY_KEYS;
use crate::inventory::schema::keeping;
use crate::text::joined;

const OPENING: &str = "# Keys

<!-- Made from the doc comments in src/inventory, by `kprov schema keys >docs/keys.md`. -->

Every key of [an inventory](inventory.md) and of [a playbook](playbooks.md). Those marked **Fixed** cannot change on a live cluster: `plan` and `apply` refuse with the reason.
";

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    items(&schema["anyOf"]).chain(items(&schema["oneOf"]))
}

fn kind(schema: &Value) -> String {
    let named = schema["type"].as_str().or(schema["type"][0].as_str());
    let choices: Vec<&Value> = items(&schema["enum"]).chain(schema.get("const")).collect();
    match (schema["title"].as_str(), named) {
        (Some(title), _) if title != "value" => title.into(),
        _ if !choices.is_empty() => joined(choices.iter().map(|choice| format!("`{choice}`")), ", "),
        (_, Some("array")) if schema["items"].is_object() => format!("list: {}", kind(&schema["items"])),
        (_, Some("array")) => "list".into(),
        (_, Some("object")) => "table".into(),
        (_, Some("string")) => "text".into(),
        (_, Some("integer")) => "number".into(),
        (_, Some(other)) => other.into(),
        (_, None) => joined(alternatives(schema).map(kind), ", "),
    }
}

/// A row for each key of a table that has a description, and for those below it.
fn rows(prefix: &str, table: &Value, text: &mut String) {
    for (name, key) in table["properties"].as_object().into_iter().flatten() {
        if let Some(meaning) = key["description"].as_str() {
            let default = match key.get("default") {
                Some(value) => format!("`{value}`"),
                None if items(&table["required"]).any(|required| required == name) => "required".into(),
                None => String::new(),
            };
            *text += &format!("| `{prefix}{name}` | {} | {default} | {meaning} |\n", kind(key));
        }
        for inner in alternatives(key).chain([key, &key["items"]]) {
            rows(&format!("{prefix}{name}."), inner, text);
        }
        rows(&format!("{prefix}{name}.NAME."), &key["additionalProperties"], text);
    }
}

fn section(heading: &str, opening: &str, table: &Value) -> String {
    let mut text = String::new();
    rows("", table, &mut text);
    let opening = if opening.is_empty() { String::new() } else { format!("\n{opening}\n") };
    let head = if text.is_empty() { "" } else { "\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n" };
    format!("\n{heading}\n{opening}{head}{text}")
}

pub fn reference(inventory: &Value, playbook: &Value) -> String {
    let (top, definitions) = (&inventory["properties"], &inventory["definitions"]);
    let task = &playbook["properties"]["tasks"]["items"];
    let sections = [
        section("## `[cluster]`", "", &top["cluster"]),
        section("## `[network]`", "", &top["network"]),
        section(
            "## `[addons.NAME]`",
            "See [add-ons](addons.md).",
            &top["addons"]["additionalProperties"]["anyOf"][1],
        ),
        section(
            "## `[hosts.NAME]`",
            "Only a host has these.",
            &keeping(&definitions["host"], |key| HOST_ONLY_KEYS.contains(&key)),
        ),
        section("## Host settings", "Any [layer](inventory.md#layers) has these.", &definitions["layer"]),
        section("## Playbooks", "", &keeping(playbook, |key| key != "tasks")),
        section(
            "### `[[tasks]]`",
            "Each also has a `resource`, of one of the kinds below.",
            &keeping(task, |key| key != "resource"),
        ),
    ];
    let kinds = alternatives(&task["properties"]["resource"]).map(|kind| {
        let heading = format!("### `kind = {}`", kind["properties"]["kind"]["const"]);
        section(&heading, kind["description"].as_str().unwrap_or_default(), kind)
    });
    [OPENING.into()].into_iter().chain(sections).chain(kinds).collect()
}
