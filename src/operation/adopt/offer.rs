//! The operator's inventory, edited as text so that its comments and order stay.

use std::path::{Path, PathBuf};

use serde_json::Value;
use toml_edit::visit_mut::{self, VisitMut};
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item};

use crate::diagnostic::{Context, Diagnostic, Findings, Result};
use crate::document::{leaves, toml_text};
use crate::inventory::{Inventory, TomlNode, read_text};
use crate::text::joined;

pub struct Offer {
    path: PathBuf,
    original: String,
    document: DocumentMut,
    /// As it was, to ask what its included files say. The offer leaves those alone.
    before: Inventory,
    /// What the cluster has and the offer cannot say.
    pub warnings: Vec<Diagnostic>,
    /// Files that it names and that are yet to be written. With one, `inventory` fails.
    pub attachments: Vec<(PathBuf, String)>,
}

/// An entry that is appended to an inline table would leave the space before `}` in front of its comma.
struct Commas;

impl VisitMut for Commas {
    fn visit_inline_table_mut(&mut self, table: &mut InlineTable) {
        let has_space =
            |value: &toml_edit::Value| value.decor().suffix().and_then(|text| text.as_str()) == Some(" ");
        if table.get_values().iter().rev().skip(1).any(|(_, value)| has_space(value)) {
            table.fmt();
        }
        visit_mut::visit_inline_table_mut(self, table);
    }
}

/// One line for each key of a merge, and for each operation of a list.
fn spread(value: &mut toml_edit::Value) {
    match value {
        toml_edit::Value::InlineTable(table) => {
            table.set_dotted(true);
            table.iter_mut().for_each(|(_, child)| spread(child));
        }
        toml_edit::Value::Array(list) if list.iter().any(toml_edit::Value::is_inline_table) => {
            list.iter_mut().for_each(|item| item.decor_mut().set_prefix("\n    "));
            list.set_trailing_comma(true);
            list.set_trailing("\n");
        }
        _ => {}
    }
}

impl Offer {
    pub fn of(path: &Path) -> Result<Self> {
        let original = read_text(path)?;
        let hint = "adopt edits a TOML file; write one that has the JSON file in its `include`";
        let not_toml = |_| Diagnostic::new(format!("{} is not valid TOML", path.display())).hint(hint);
        let document = original.parse().map_err(not_toml)?;
        Ok(Self {
            path: path.into(),
            before: read(&original, path)?,
            original,
            document,
            warnings: Vec::new(),
            attachments: Vec::new(),
        })
    }

    pub fn text(&self) -> String {
        let mut document = self.document.clone();
        Commas.visit_document_mut(&mut document);
        document.to_string()
    }

    /// Beside the inventory: `STEM.END`, or with a number if that file has other content.
    pub fn free_path(&self, stem: &str, end: &str, text: &str) -> PathBuf {
        let is_free =
            |path: &PathBuf| !path.exists() || std::fs::read(path).is_ok_and(|old| old == text.as_bytes());
        let name = |count| if count == 1 { format!("{stem}.{end}") } else { format!("{stem}{count}.{end}") };
        (1..).map(|count| self.path.with_file_name(name(count))).find(is_free).unwrap_or_default()
    }

    /// Returns the name by which the inventory finds the file.
    pub fn attach(&mut self, stem: &str, end: &str, text: String) -> String {
        let path = self.free_path(stem, end, &text);
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        self.attachments.push((path, text));
        name
    }

    /// The text before and after, if they differ.
    pub fn change(&self) -> Option<(&str, String)> {
        Some((self.original.as_str(), self.text())).filter(|(before, after)| before != after)
    }

    /// Edits that are still to come may mend its mistakes, so they are not looked at here.
    pub fn inventory(&self) -> Result<Inventory> {
        read(&self.text(), &self.path)
    }

    /// Keeps what the included files write at `path` from showing through.
    fn override_included(&mut self, path: &[&str]) {
        let key = joined(path.iter().map(|part| toml_edit::Key::new(*part)), ".");
        if self.before.included(path).next().is_some()
            && let Some(keys) =
                self.document["override"].or_insert(toml_edit::value(Array::new())).as_array_mut()
            && keys.iter().all(|other| other.as_str() != Some(&key))
        {
            keys.push(key);
        }
    }

    /// Null takes the key out.
    pub fn set(&mut self, path: &[&str], value: Value) -> Result<()> {
        self.override_included(path);
        toml_text::set(&mut self.document, path, Some(&value).filter(|value| !value.is_null()))
    }

    /// `key` is dotted. Nothing is written where the inventory already means `live`.
    pub fn follow(
        &mut self,
        key: &str,
        meant: impl serde::Serialize,
        live: impl serde::Serialize,
    ) -> Result<()> {
        let [meant, live] = [serde_json::json!(meant), serde_json::json!(live)];
        if meant == live { Ok(()) } else { self.set(&key.split('.').collect::<Vec<_>>(), live) }
    }

    fn layers(&self) -> Vec<Vec<String>> {
        let names = |kind: &'static str| {
            let own = self
                .document
                .get(kind)
                .and_then(Item::as_table_like)
                .into_iter()
                .flat_map(|table| table.iter());
            let mut names: Vec<String> = own.map(|(name, _)| name.into()).collect();
            names.extend(
                self.before.included(&[kind]).flat_map(TomlNode::entries).map(|(name, _)| name.clone()),
            );
            names.into_iter().map(move |name| vec![kind.into(), name])
        };
        ["roles", "groups", "hosts"].into_iter().flat_map(names).chain([vec!["all".into()]]).collect()
    }

    /// Gives each host its own value, or all of them one if they agree. No other layer keeps the key.
    pub fn set_for_hosts(&mut self, key: &str, values: &[(&str, Value)]) -> Result<()> {
        self.set_path_for_hosts(&key.split('.').collect::<Vec<_>>(), values)
    }

    pub fn set_path_for_hosts(&mut self, key: &[&str], values: &[(&str, Value)]) -> Result<()> {
        for layer in self.layers() {
            let layer: Vec<&str> = layer.iter().map(String::as_str).collect();
            self.override_included(&[&layer[..], key].concat());
            // A group that is left empty is still one that hosts list.
            toml_text::remove_below(&mut self.document, &layer, key);
        }
        match values {
            [(_, first), rest @ ..] if rest.iter().all(|(_, value)| value == first) => {
                self.set(&[&["all"], key].concat(), first.clone())
            }
            _ => values
                .iter()
                .try_for_each(|(host, value)| self.set(&[&["hosts", host], key].concat(), value.clone())),
        }
    }

    pub fn rename_host(&mut self, from: &str, to: &str) -> Result<()> {
        if let Some(host) = self.before.included(&["hosts", from]).next() {
            let error = Diagnostic::new(format!("the cluster knows {from} as {to}"));
            return Err(error.at(host.location()).hint("rename the host in that file"));
        }
        let Some(hosts) = self.document.get_mut("hosts").and_then(Item::as_table_like_mut) else {
            return Ok(());
        };
        if hosts.contains_key(to) {
            return Err(Diagnostic::new(format!(
                "the cluster knows {from} as {to}, which is another host's name here"
            ))
            .hint("swap the names"));
        }
        let entries: Vec<(String, Item)> =
            hosts.iter().map(|(name, item)| (name.into(), item.clone())).collect();
        hosts.clear();
        entries
            .into_iter()
            .for_each(|(name, item)| drop(hosts.insert(if name == from { to } else { &name }, item)));
        Ok(())
    }

    /// `form` is `merge` or `json`. TOML has no null, so a merge that removes keys is followed by operations that do.
    pub fn patch(&mut self, layer: &[&str], target: &str, form: &str, mut edit: Value) -> Result<()> {
        let removed = take_nulls(&mut edit, "");
        let operations: Value =
            removed.iter().map(|path| serde_json::json!({"op": "remove", "path": path})).collect();
        for (form, edit) in [(form, edit), ("json", operations)] {
            if edit.as_array().is_some_and(Vec::is_empty) || leaves::of(&edit).is_empty() {
                continue;
            }
            let patch = toml_edit::ser::to_document(&serde_json::json!({"target": target, form: edit}))
                .context("cannot write TOML")?;
            let table = layer.iter().fold(self.document.as_item_mut(), |item, key| {
                let mut implicit = toml_edit::Table::new();
                implicit.set_implicit(true);
                let is_inline = item.is_inline_table();
                item[key].or_insert(if is_inline {
                    toml_edit::value(implicit.into_inline_table())
                } else {
                    Item::Table(implicit)
                })
            });
            let empty = if table.is_inline_table() {
                toml_edit::value(Array::new())
            } else {
                Item::ArrayOfTables(ArrayOfTables::new())
            };
            match table["patches"].or_insert(empty) {
                Item::ArrayOfTables(list) => {
                    let mut table = patch.into_table();
                    table.iter_mut().filter_map(|(_, item)| item.as_value_mut()).for_each(spread);
                    list.push(table);
                }
                list => list
                    .as_array_mut()
                    .into_iter()
                    .for_each(|list| list.push(patch.clone().into_table().into_inline_table())),
            }
        }
        Ok(())
    }
}

fn read(text: &str, path: &Path) -> Result<Inventory> {
    let mut findings = Findings::default();
    Inventory::from_text(text, path, &mut findings).ok_or_else(|| findings.errors.pop().unwrap_or_default())
}

/// Returns their JSON pointers.
fn take_nulls(value: &mut Value, pointer: &str) -> Vec<String> {
    let mut found = Vec::new();
    if let Value::Object(table) = value {
        table.retain(|key, child| {
            let pointer = format!("{pointer}{}", crate::document::leaves::pointer(&[key]));
            found.extend(if child.is_null() { vec![pointer] } else { take_nulls(child, &pointer) });
            !child.is_null() && child.as_object().is_none_or(|table| !table.is_empty())
        });
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_added_reads_as_a_person_would_write_it() {
        let folder = tempfile::tempdir().unwrap();
        let text = "[cluster]\nname = 'a'\nkubernetes = '1.34.3'\n[hosts]\ncp1 = { address = '192.0.2.1', roles = ['control-plane'] }\n";
        std::fs::write(folder.path().join("own.toml"), text).unwrap();
        let mut offer = Offer::of(&folder.path().join("own.toml")).unwrap();

        offer.set(&["hosts", "cp1", "swap"], json!("keep")).unwrap();
        offer.patch(&["all"], "kubelet", "merge", json!({"a": {"b": 1}, "c": 2})).unwrap();

        assert!(offer.text().contains("['control-plane'], swap = \"keep\" }"), "{}", offer.text());
        assert!(offer.text().contains("\nmerge.a.b = 1\nmerge.c = 2\n"), "{}", offer.text());
    }

    #[test]
    fn a_live_value_replaces_an_included_one_and_the_included_file_stays() {
        const COMMON: &str =
            "cluster = { name = 'a', kubernetes = '1.34.3', cert_sans = ['a.test'], domain = 'a.test' }
            hosts.'cp.1' = { address = '192.0.2.1', roles = ['control-plane'], dns.search = ['a.test'] }";
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("common.toml"), COMMON).unwrap();
        std::fs::write(folder.path().join("own.toml"), "include = ['common.toml']\n[network]\n").unwrap();
        let mut offer = Offer::of(&folder.path().join("own.toml")).unwrap();

        offer.set(&["cluster", "cert_sans"], json!(["live.test"])).unwrap();
        offer.set(&["cluster", "domain"], Value::Null).unwrap();
        offer.set_for_hosts("dns.search", &[("cp.1", json!(["live.test"]))]).unwrap();

        let inventory = offer.inventory().unwrap();
        assert_eq!(
            json!([inventory.cluster.cert_sans, inventory.cluster.domain]),
            json!([["live.test"], null])
        );
        assert_eq!(json!(inventory.hosts["cp.1"].dns.search), json!(["live.test"]));
        assert!(offer.rename_host("cp.1", "other").unwrap_err().location.is_some());
    }
}
