//! Edits in a TOML file that leave its comments and the order of everything else.

use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use crate::diagnostic::{Context, Result};
use crate::text::joined;

/// `None` removes the key, and the tables that held nothing else.
pub fn set(document: &mut DocumentMut, path: &[impl AsRef<str>], value: Option<&Value>) -> Result<()> {
    let path: Vec<&str> = path.iter().map(AsRef::as_ref).collect();
    let value = value.map(|value| serde::Serialize::serialize(value, toml_edit::ser::ValueSerializer::new()));
    put(
        document.as_table_mut(),
        &path,
        value.transpose().context(format!("cannot write {} as TOML", joined(&path, ".")))?,
    );
    Ok(())
}

/// Like `set` with `None`, but the table at `parent` stays.
pub fn remove_below(document: &mut DocumentMut, parent: &[&str], path: &[&str]) {
    let table = parent.iter().try_fold(document.as_table_mut() as &mut dyn TableLike, |table, key| {
        table.get_mut(key)?.as_table_like_mut()
    });
    table.into_iter().for_each(|table| put(table, path, None));
}

fn put(table: &mut dyn TableLike, path: &[&str], value: Option<toml_edit::Value>) {
    match (path, value) {
        ([], _) => {}
        ([key], None) => drop(table.remove(key)),
        ([key, ..], None) if !table.contains_key(key) => {}
        ([key], Some(mut value)) => {
            let item = table.entry(key).or_insert(Item::None);
            if let Some(old) = item.as_value() {
                *value.decor_mut() = old.decor().clone();
            }
            *item = Item::Value(value);
        }
        ([key, rest @ ..], value) => {
            if !table.get(key).is_some_and(Item::is_table_like) {
                let mut child = Table::new();
                child.set_implicit(true);
                table.insert(key, Item::Table(child));
            }
            let Some(child) = table.get_mut(key).and_then(Item::as_table_like_mut) else { return };
            let was_empty = child.is_empty();
            put(child, rest, value);
            if child.is_empty() && !was_empty {
                table.remove(key);
            }
        }
    }
}
