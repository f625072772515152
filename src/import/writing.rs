//! The inventory as a person would lay it out.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;
use toml_edit::Key;

use super::layering::Layer;
use super::release::Release;
use super::settings::{self, Leaf, PATCH, Settings, is_patch};
use super::verdict::Entry;
use crate::document::items;
use crate::text::joined;

const WIDTH: usize = 110;
const COMMENT_COLUMN: usize = 60;

type Leaves<'a> = Vec<(&'a [String], &'a Leaf)>;

pub fn inventory(
    release: Release,
    cluster: &Settings,
    mut layers: Vec<Layer>,
    variables: &[Entry],
) -> String {
    let mut text = format!(
        "# Imported from kubespray {release}. A comment names the variable that a setting came from.\n"
    );
    for entry in variables.iter().filter(|entry| entry.advice().is_some()) {
        let place = joined(entry.places.first(), "");
        text += &format!("# Not carried: {} ({})\n", entry.name.escape_debug(), place.escape_debug());
    }
    let by_table = split(&all_of(cluster));
    for name in ["cluster", "network"] {
        text.extend(by_table.get(name).map(|leaves| table(name, leaves)));
    }
    text.extend(by_table.get("addons").map(add_ons));
    if let Some(all) = layers.first_mut() {
        for (path, leaf) in cluster.iter().filter(|(path, _)| is_patch(path)) {
            settings::insert(&mut all.settings, path.clone(), leaf.clone());
        }
    }
    let (hosts, shared): (Vec<_>, Vec<_>) = layers.iter().partition(|layer| layer.name[0] == "hosts");
    text.extend(shared.into_iter().map(layer));
    let lines = hosts.iter().map(|host| {
        let line = format!("{} = {}\n", dotted(&host.name[1..]), inline(&nested(&own_keys(host))));
        (line.len() <= 2 * WIDTH && !host.settings.keys().any(|path| is_patch(path))).then_some(line)
    });
    match lines.collect::<Option<String>>() {
        Some(lines) => text + "\n[hosts]\n" + &lines,
        None => text + &hosts.into_iter().map(layer).collect::<String>(),
    }
}

/// One that takes more than a line gets a table of its own.
fn add_ons(leaves: &Leaves) -> String {
    let (short, long): (Vec<_>, Vec<_>) = split(leaves).into_iter().partition(|(_, own)| own.len() == 1);
    let short: String = short.iter().map(|(name, own)| lines(&[name], own)).collect();
    let long: String = long.iter().map(|(name, own)| table(&dotted(&["addons", name]), own)).collect();
    if short.is_empty() { long } else { format!("\n[addons]\n{short}{long}") }
}

fn all_of(settings: &Settings) -> Leaves<'_> {
    settings.iter().map(|(path, leaf)| (&path[..], leaf)).collect()
}

fn own_keys(layer: &Layer) -> Leaves<'_> {
    let mut leaves = all_of(&layer.settings);
    leaves.retain(|(path, _)| !is_patch(path));
    leaves.sort_by_key(|(path, _)| !path[0].ends_with("address"));
    leaves
}

/// By first key, with the rest of each path.
fn split<'a>(leaves: &Leaves<'a>) -> IndexMap<&'a str, Leaves<'a>> {
    let mut tables: IndexMap<&str, Leaves> = IndexMap::new();
    for (path, leaf) in leaves {
        if let Some((first, rest)) = path.split_first() {
            tables.entry(first).or_default().push((rest, leaf));
        }
    }
    tables
}

fn layer(layer: &Layer) -> String {
    let (name, own) = (dotted(&layer.name), own_keys(layer));
    // A group is declared even when it is empty, for --limit.
    let mut text =
        if own.is_empty() && layer.name[0] != "groups" { String::new() } else { table(&name, &own) };
    let by_key = split(&all_of(&layer.settings));
    for (target, leaves) in by_key.get(PATCH).map(split).unwrap_or_default() {
        text += &format!("\n[[{name}.patches]]\ntarget = \"{target}\"\n{}", lines(&["merge"], &leaves));
    }
    for (_, list) in by_key.get("patches").into_iter().flatten() {
        for patch in items(&list.value) {
            text += &format!("\n{}", commented(format!("[[{name}.patches]]"), &list.origin));
            let mut fields = settings::leaves(Vec::new(), patch.clone());
            fields.sort_by_key(|(path, _)| *path != ["target"]);
            let fields: Settings = fields
                .into_iter()
                .map(|(path, value)| (path, Leaf { value, origin: String::new() }))
                .collect();
            text += &lines(&[], &all_of(&fields));
        }
    }
    text
}

fn table(name: &str, leaves: &Leaves) -> String {
    format!("\n[{name}]\n{}", lines(&[], leaves))
}

/// Dotted keys, or one inline table where a few short values have one origin.
fn lines(prefix: &[&str], leaves: &Leaves) -> String {
    if let [([], leaf)] = leaves[..] {
        let line = format!("{} = {}", dotted(prefix), inline(&leaf.value));
        if line.len() <= WIDTH || !leaf.value.is_array() {
            return commented(line, &leaf.origin);
        }
        let items: String = items(&leaf.value).map(|item| format!("    {},\n", inline(item))).collect();
        return commented(format!("{} = [", dotted(prefix)), &leaf.origin) + &items + "]\n";
    }
    let (tables, origins) =
        (split(leaves), leaves.iter().map(|(_, leaf)| &leaf.origin).collect::<IndexSet<_>>());
    if !prefix.is_empty() && tables.len() > 1 && origins.len() == 1 {
        let line = format!("{} = {}", dotted(prefix), inline(&nested(leaves)));
        if line.len() <= WIDTH {
            return commented(line, origins[0]);
        }
    }
    tables.iter().map(|(key, leaves)| lines(&[prefix, &[key]].concat(), leaves)).collect()
}

fn commented(line: String, comment: &str) -> String {
    if comment.is_empty() { line + "\n" } else { format!("{line:COMMENT_COLUMN$} # {comment}\n") }
}

fn nested(leaves: &Leaves) -> Value {
    match leaves[..] {
        [([], leaf)] => leaf.value.clone(),
        _ => split(leaves).iter().map(|(key, leaves)| (*key, nested(leaves))).collect(),
    }
}

fn dotted(path: &[impl AsRef<str>]) -> String {
    joined(path.iter().map(|key| Key::new(key.as_ref())), ".")
}

fn inline(value: &Value) -> String {
    fn entry(key: &str, value: &Value) -> String {
        match value
            .as_object()
            .filter(|map| map.len() == 1)
            .and_then(|map| map.iter().find(|(_, only)| !only.is_null()))
        {
            Some((inner, only)) => format!("{}.{}", Key::new(key), entry(inner, only)),
            None => format!("{} = {}", Key::new(key), inline(value)),
        }
    }
    match value {
        Value::String(text) => toml_edit::Value::from(text).to_string(),
        Value::Array(list) => {
            format!("[{}]", joined(list.iter().filter(|item| !item.is_null()).map(inline), ", "))
        }
        Value::Object(map) if map.values().all(Value::is_null) => "{}".into(),
        Value::Object(map) => {
            let entries =
                map.iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| entry(key, value));
            format!("{{ {} }}", joined(entries, ", "))
        }
        other => other.to_string(),
    }
}
