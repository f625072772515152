//! Configuration files as data: reading, writing, comparing and patching them.

pub mod jinja;
pub mod leaves;
pub mod patch;
mod strategic;
pub mod toml_text;

use serde_json::Value;

use crate::diagnostic::{Context, Diagnostic, Result};
use crate::limits::{self, MAX_DEPTH};
use crate::text::hint_at_lookalikes;

pub fn to_yaml(document: &Value) -> Result<String> {
    // Folding a long argument over two lines would make diffs hard to read.
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false, compact_list_indent: true };
    serde_saphyr::to_string_with_options(document, options).context("cannot write YAML")
}

/// With sorted keys, as Kubernetes' own tools write it, so that a diff shows only what changed.
pub fn to_sorted_yaml(document: &Value) -> Result<String> {
    let mut document = document.clone();
    document.sort_all_objects();
    to_yaml(&document)
}

pub fn to_yaml_stream<'a>(documents: impl IntoIterator<Item = &'a Value>) -> Result<String> {
    Ok(documents.into_iter().map(to_yaml).collect::<Result<Vec<_>>>()?.join("---\n"))
}

/// Reads every document of a YAML stream as Kubernetes does. `name` is for the error.
pub fn from_yaml_stream(text: &str, name: &str) -> Result<Vec<Value>> {
    // No snippet, since the file may hold a secret.
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        with_snippet: false,
        budget: serde_saphyr::budget! { max_depth: MAX_DEPTH, enforce_alias_anchor_ratio: false },
    };
    read(text, name, options)
}

fn read(text: &str, name: &str, options: serde_saphyr::Options) -> Result<Vec<Value>> {
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        // Inside an alias, the error keeps only its text.
        let cause = error.to_string();
        if cause.starts_with("budget breached") || cause.contains("limit exceeded") {
            return limits::past(format!("{name} goes past a limit of size or nesting")).caused_by(cause);
        }
        let hint = hint_at_lookalikes(text, error.location().map_or(0, |place| place.line() as usize));
        hint.into_iter()
            .fold(Diagnostic::new(format!("{name} is not valid YAML")).caused_by(cause), Diagnostic::hint)
    })
}

/// For what programs write or vendors publish: it may be large, and Go's reader lets a repeated key pass.
pub fn generated_yaml() -> serde_saphyr::Options {
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        with_snippet: false,
        strict_indentation: false,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_events: 40_000_000,
            max_nodes: 10_000_000,
            max_documents: 100_000,
            max_total_scalar_bytes: 128 << 20,
            enforce_alias_anchor_ratio: false,
        },
    }
}

pub fn from_manifest(text: &str, name: &str) -> Result<Vec<Value>> {
    read(text, name, generated_yaml())
}

/// For a diff: sorted, and with a text's lines each on a line.
pub fn to_readable_yaml(document: &Value) -> Result<String> {
    let mut document = document.clone();
    document.sort_all_objects();
    serde_saphyr::to_string(&document).context("cannot write YAML")
}

pub fn from_yaml(text: &str, name: &str) -> Result<Value> {
    Ok(from_yaml_stream(text, name)?.into_iter().next().unwrap_or_default())
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn strings(list: &Value) -> impl Iterator<Item = &str> {
    items(list).filter_map(Value::as_str)
}

/// Drops nulls and empty text, lists and tables, so that a builder can write unset settings freely.
pub fn without_blanks(mut document: Value) -> Value {
    if let Value::Object(table) = &mut document {
        table.values_mut().for_each(|value| *value = without_blanks(value.take()));
        table.retain(|_, value| !is_blank(value));
    }
    document
}

pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(list) => list.is_empty(),
        Value::Object(table) => table.is_empty(),
        _ => false,
    }
}
