//! The one rule for layers and for included files: the later value wins, tables merge by key, and lists append.

use std::collections::HashSet;
use std::path::PathBuf;

use serde_json::Value;

use super::shape::Shape;
use super::tree::{Content, TomlNode};

pub fn merge(earlier: &mut TomlNode, later: &TomlNode, shape: Shape) {
    (earlier.source, earlier.line) = (later.source.clone(), later.line);
    match (&mut earlier.content, &later.content) {
        // A secret is one value, even when it is written as a table.
        (Content::Table(table), Content::Table(entries)) if !shape.is_secret() => {
            for (key, node) in entries {
                match table.get_mut(key) {
                    Some(known) => merge(known, node, shape.child(key)),
                    None => drop(table.insert(key.clone(), node.clone())),
                }
            }
        }
        (Content::List(items), Content::List(more)) => {
            let known: HashSet<_> = items.iter().map(|item| identity(item, shape)).collect();
            items.extend(more.iter().filter(|item| !known.contains(&identity(item, shape))).cloned());
        }
        (content, later) => *content = later.clone(),
    }
}

/// A list of settings holds each item once. A secret's command may well repeat a word.
pub fn drop_repeats(node: &mut TomlNode, shape: Shape) {
    match &mut node.content {
        _ if shape.is_secret() || !shape.is_typed() => {}
        Content::Table(table) => {
            table.iter_mut().for_each(|(key, child)| drop_repeats(child, shape.child(key)))
        }
        Content::List(items) => {
            let mut seen = HashSet::new();
            items.retain(|item| seen.insert(identity(item, shape)));
        }
        Content::Scalar(_) => {}
    }
}

/// One relative path names different files in different folders.
fn identity(item: &TomlNode, list: Shape) -> (Value, Option<PathBuf>) {
    let is_path = list.item().is_local_path();
    let names_file = || item.entries().any(|(key, _)| list.item().child(key).is_local_path());
    match item.text().filter(|_| is_path) {
        Some(path) => (Value::Null, Some(item.source.resolve(path))),
        None => (item.to_json(), names_file().then(|| item.source.folder.clone())),
    }
}
