//! The YAML form of an inventory, and the JSON that a dynamic one prints.

use std::borrow::Cow;

use indexmap::IndexMap;

use super::groups::Inventory;
use super::node::{Content, Place, Variables, YamlNode};
use crate::diagnostic::{Diagnostic, Result};

const META: &str = "_meta";

/// Borrowed, since a copy at each level of groups would multiply the file.
type Entries<'a> = Cow<'a, IndexMap<String, YamlNode>>;

pub fn read(document: &YamlNode, file: &Place, inventory: &mut Inventory) -> Result<()> {
    let groups = entries(document, file)?;
    if groups.get("plugin").is_some_and(|name| name.template().is_some()) {
        return Err(not_run(file, "configures an inventory plugin"));
    }
    for (name, node) in groups.iter().filter(|(name, _)| *name != META) {
        read_group(name, node, file, inventory)?;
    }
    let by_host = groups.get(META).and_then(|meta| meta.as_map()?.get("hostvars")?.as_map());
    for (name, node) in by_host.into_iter().flatten() {
        let variables = variables(node, file, inventory)?;
        if let Some(host) = inventory.hosts.get_mut(name) {
            host.variables.inline.extend(variables);
        }
    }
    Ok(())
}

pub fn not_run(file: &Place, what: &str) -> Diagnostic {
    Diagnostic::new(format!("{} {what}, and kprov runs none", file.file))
        .hint("save what `ansible-inventory -i FILE --list` prints as hosts.json beside it, and import that")
}

pub fn variables(node: &YamlNode, file: &Place, inventory: &mut Inventory) -> Result<Variables> {
    Ok(inventory.define(entries(node, file)?.into_owned(), file))
}

fn entries<'a>(node: &'a YamlNode, file: &Place) -> Result<Entries<'a>> {
    match node.as_map() {
        Some(map) => Ok(Cow::Borrowed(map)),
        None if node.is_null() => Ok(Cow::default()),
        None => Err(file.on_line(node.line).error("expected a map of names to values")),
    }
}

/// Hosts and children are a map in YAML, a list in JSON, or one name.
fn named<'a>(node: &'a YamlNode, file: &Place) -> Result<Entries<'a>> {
    let bare = |item: &YamlNode| match &item.content {
        Content::Scalar(serde_json::Value::String(name)) | Content::Unsafe(name) => {
            Ok((name.clone(), YamlNode::of(serde_json::Value::Null, item.line)))
        }
        _ => Err(file.on_line(item.line).error("expected a name")),
    };
    match &node.content {
        Content::List(items) => items.iter().map(bare).collect::<Result<_>>().map(Cow::Owned),
        _ if node.template().is_some() => Ok(Cow::Owned([bare(node)?].into())),
        _ => entries(node, file),
    }
}

fn read_group(name: &str, node: &YamlNode, file: &Place, inventory: &mut Inventory) -> Result<()> {
    inventory.group(name);
    let parts = match node.content {
        Content::List(_) => Cow::Owned([("hosts".to_owned(), node.clone())].into()),
        _ => entries(node, file)
            .map_err(|error| error.hint("if this file is no inventory, name the one that is"))?,
    };
    for (key, part) in parts.iter() {
        match key.as_str() {
            "vars" => {
                let variables = variables(part, file, inventory)?;
                inventory.set_on_group(name, variables)?;
            }
            "hosts" => {
                for (pattern, own) in named(part, file)?.iter() {
                    let variables = variables(own, file, inventory)?;
                    inventory.add_hosts(pattern, name, &variables, &file.on_line(own.line))?;
                }
            }
            "children" => {
                for (child, body) in named(part, file)?.iter() {
                    read_group(child, body, file, inventory)?;
                    inventory.add_child(name, child);
                }
            }
            _ => {
                let error = file
                    .on_line(part.line)
                    .error(format!("group {name} has a key `{key}`, which Ansible skips"));
                return Err(error.suggest(key, ["hosts", "vars", "children"]));
            }
        }
    }
    Ok(())
}
