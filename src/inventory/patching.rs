//! A host's patches for one target, applied from wide to narrow, with a trace of what each did.

use std::rc::Rc;

use serde_json::Value;

use super::host::Host;
use super::patch::{Patch, Target};
use crate::diagnostic::{Diagnostic, Result};
use crate::document::leaves::{self, Difference};
use crate::document::patch::Edit;

pub struct Patched {
    pub base: Value,
    pub document: Value,
    /// Each edit as kubeadm must be given it, with kubeadm's name for its type.
    pub edits: Vec<(&'static str, Value)>,
    pub trace: Vec<Applied>,
    pub warnings: Vec<Diagnostic>,
}

pub struct Applied {
    pub patch: Rc<Patch>,
    pub differences: Vec<Difference>,
    pub result: Value,
}

/// `is_unknown` tells the JSON pointers whose content only kubeadm knows.
pub fn apply(
    document: Value,
    host: &Host,
    target: Target,
    is_unknown: impl Fn(&str) -> bool,
) -> Result<Patched> {
    apply_fitted(document, host, target, is_unknown, Edit::clone)
}

/// `fit` rewrites each edit for the version of the document.
pub fn apply_fitted(
    document: Value,
    host: &Host,
    target: Target,
    is_unknown: impl Fn(&str) -> bool,
    fit: impl Fn(&Edit) -> Edit,
) -> Result<Patched> {
    let mut patched = Patched {
        base: document.clone(),
        document,
        edits: Vec::new(),
        trace: Vec::new(),
        warnings: Vec::new(),
    };
    for patch in host.patches.iter().filter(|patch| patch.written.target == target) {
        let before = patched.document.clone();
        let on_host = |error: Diagnostic| if host.name.is_empty() { error } else { error.on(&host.name) };
        for edit in patch.edits.iter().map(&fit) {
            let kind = match edit {
                Edit::Merge(_) => "merge",
                Edit::Strategic(_) => "strategic",
                Edit::Json(_) => "json",
            };
            patched.edits.push((kind, edit.apply(&mut patched.document, &is_unknown).map_err(on_host)?));
        }
        if !patched.document.is_object() {
            let error = Diagnostic::new("the patch replaces the whole document with something else");
            return Err(on_host(
                error.at(patch.location.clone()).hint("give the operation a path inside it"),
            ));
        }
        let differences = leaves::differences(&before, &patched.document);
        let wiped: Vec<_> =
            differences.iter().filter_map(|leaf| wiped_list(leaf, patch, &patched.trace)).collect();
        patched.warnings.extend(wiped.into_iter().map(on_host));
        patched.trace.push(Applied { patch: patch.clone(), differences, result: patched.document.clone() });
    }
    Ok(patched)
}

fn wiped_list(leaf: &Difference, patch: &Patch, earlier: &[Applied]) -> Option<Diagnostic> {
    let old = leaf.before.as_ref()?.as_array()?;
    let new: Vec<&Value> = leaf.after.iter().flat_map(crate::document::items).collect();
    let pointer = leaves::pointer(&leaf.path);
    // A strategic patch may change an item in place, which loses nothing.
    let merges_items = patch.edits.iter().all(|edit| matches!(edit, Edit::Strategic(_)))
        && old.iter().all(|item| item["name"].is_string());
    let survives = |item: &Value| {
        new.iter().any(|other| *other == item || merges_items && other["name"] == item["name"])
    };
    if old.iter().all(survives) || patch.edits.iter().any(|edit| edit.removes(&pointer)) {
        return None;
    }
    let touches = |differences: &[Difference]| differences.iter().any(|other| other.path == leaf.path);
    let wider =
        &earlier.iter().rfind(|other| other.patch.layer != patch.layer && touches(&other.differences))?.patch;
    let message =
        format!("this patch replaces the list {pointer}, which {} set at {}", wider.layer, wider.location);
    let hint = format!("to append, write json = [{{ op = \"add\", path = \"{pointer}/-\", value = ... }}]");
    Some(Diagnostic::new(message).at(patch.location.clone()).hint(hint))
}
