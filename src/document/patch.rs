//! One patch in any of the three forms, applied to one document.

use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::strategic;
use crate::diagnostic::{Diagnostic, Location, Result};
use crate::limits::{self, MAX_FILE_BYTES, MAX_TOML_DEPTH, VALUE_BYTES};

#[derive(Clone, Debug)]
pub enum Edit {
    Merge(Value),
    Strategic(Value),
    Json(Vec<(PatchOperation, Location)>),
}

impl Edit {
    /// Applies the edit, and returns it in a form that a strict reader such as kubeadm applies alike.
    ///
    /// An operation on a path that `is_unknown` is passed on without being tried.
    pub fn apply(&self, document: &mut Value, is_unknown: impl Fn(&str) -> bool) -> Result<Value> {
        match self {
            Self::Merge(patch) => {
                json_patch::merge(document, patch);
                Ok(patch.clone())
            }
            Self::Strategic(patch) => {
                strategic::merge(document, patch);
                Ok(patch.clone())
            }
            Self::Json(operations) => operations
                .iter()
                .map(|(operation, location)| match is_unknown(operation.path().as_str()) {
                    true => Ok(json!(operation)),
                    false => apply_operation(document, operation).map_err(|error| error.at(location.clone())),
                })
                .collect(),
        }
    }

    /// Whether the edit says outright that something at or below `pointer` is to go.
    pub fn removes(&self, pointer: &str) -> bool {
        let Self::Json(operations) = self else { return false };
        operations.iter().any(|(operation, _)| {
            let path = operation.path().as_str();
            let removes_whole = matches!(operation, PatchOperation::Remove(_)) && pointer.starts_with(path);
            let edits_item =
                !matches!(operation, PatchOperation::Add(_)) && path.starts_with(&format!("{pointer}/"));
            removes_whole || edits_item
        })
    }
}

fn apply_operation(document: &mut Value, operation: &PatchOperation) -> Result<Value> {
    let path = operation.path().as_str();
    let mut operation = operation.clone();
    if let (PatchOperation::Add(add), Some(list)) = (&mut operation, path.strip_suffix("/-"))
        && document.pointer(list).is_none_or(Value::is_null)
    {
        add.path.pop_back();
        add.value = json!([add.value.take()]);
    }
    json_patch::patch(document, std::slice::from_ref(&operation)).map_err(|error| {
        let missing = match (&operation, error.kind) {
            (_, json_patch::PatchErrorKind::TestFailed) => {
                return Diagnostic::new(format!("the patch's test of {path} does not hold"))
                    .hint("correct the test, or the wider patch that set the value");
            }
            (PatchOperation::Move(from), json_patch::PatchErrorKind::InvalidFromPointer) => {
                from.from.as_str()
            }
            (PatchOperation::Copy(from), json_patch::PatchErrorKind::InvalidFromPointer) => {
                from.from.as_str()
            }
            _ => path,
        };
        missing_path(document, missing)
    })?;
    // Each `copy` can double the document, and each `move` deepen it.
    match bytes(document, MAX_TOML_DEPTH) {
        Some(bytes) if bytes as u64 <= MAX_FILE_BYTES => Ok(json!(operation)),
        _ => Err(limits::past(format!(
            "the patch takes the document past the limit of 8 MiB or of {MAX_TOML_DEPTH} levels"
        ))),
    }
}

/// Roughly its memory, or `None` if it has more than `levels`.
fn bytes(value: &Value, levels: usize) -> Option<usize> {
    let below = |child| bytes(child, levels.checked_sub(1)?);
    let content: Option<usize> = match value {
        Value::Array(items) => items.iter().map(below).sum(),
        Value::Object(table) => table.iter().map(|(key, child)| Some(key.len() + below(child)?)).sum(),
        scalar => Some(scalar.as_str().map_or(0, str::len)),
    };
    Some(VALUE_BYTES + content?)
}

fn missing_path(document: &Value, path: &str) -> Diagnostic {
    let ancestors = path.rmatch_indices('/').map(|(end, _)| &path[..end]);
    let (nearest, value) = ancestors
        .filter_map(|parent| Some((parent, document.pointer(parent)?)))
        .next()
        .unwrap_or(("", document));
    let holds = match value {
        Value::Object(table) => table.keys().map(String::as_str).collect::<Vec<_>>().join(", "),
        Value::Array(list) => format!("{} items", list.len()),
        _ => "a plain value".into(),
    };
    let nearest = if nearest.is_empty() { "/" } else { nearest };
    Diagnostic::new(format!("the patch names {path}, which does not exist"))
        .caused_by(format!("the nearest path that exists is {nearest}, which holds {holds}"))
        .hint("correct the path, or create its parent with a merge patch")
}
