//! Leaving out what `check` refuses. kubespray takes values that kprov does not, and the result must be usable.

use std::collections::HashSet;
use std::path::Path as FilePath;

use indexmap::IndexSet;
use serde_json::Value;

use super::draft::{DEFAULT, Draft};
use super::settings::{Leaf, Path, Settings, is_patch};
use crate::diagnostic::{Diagnostic, Findings};
use crate::document::items;
use crate::inventory::Inventory;

/// Without one of these the result would be another cluster, so the operator has to mend it.
const ESSENTIAL: [&str; 10] = [
    "cluster.name",
    "cluster.kubernetes",
    "cluster.encrypt_secrets",
    "cluster.etcd.deployment",
    "network.plugin",
    "network.pod_subnets",
    "network.service_subnets",
    "name",
    "address",
    "ssh.host",
];
/// Each trial checks the whole inventory, so this many hosts are checked at most.
const BUDGET: usize = 20_000;

/// One way to do with less, in every layer that has `leaf` at `path`.
#[derive(PartialEq, Eq, Hash)]
enum Cut {
    Digest,
    Item(usize),
    Key,
    /// The table of this many keys that holds it, which may need all of them.
    Table(usize),
}

struct Trial {
    path: Path,
    leaf: Leaf,
    cut: Cut,
}

impl Trial {
    fn apply(&self, settings: &mut Settings) {
        let Some(own) = settings.get_mut(&self.path).filter(|own| own.value == self.leaf.value) else {
            return;
        };
        match (&self.cut, &mut own.value) {
            (Cut::Digest, Value::String(text)) => text.truncate(text.find("@sha256:").unwrap_or(text.len())),
            (Cut::Item(index), Value::Array(list)) => drop(list.remove(*index)),
            (Cut::Table(length), _) => settings.retain(|path, _| !path.starts_with(&self.path[..*length])),
            _ => drop(settings.shift_remove(&self.path)),
        }
    }

    fn loss(&self) -> String {
        match self.cut {
            Cut::Digest => "The digest".into(),
            Cut::Item(_) => format!("That item of {}", self.path.join(".")),
            Cut::Key => self.path.join("."),
            Cut::Table(length) => self.path[..length].join("."),
        }
    }
}

/// For the settings on the error's line, the smallest cuts first.
fn trials(draft: &Draft, error: &Diagnostic, line: &str) -> Vec<Trial> {
    let names = |text: &str, path: &Path, leaf: &Leaf| {
        let mut texts = items(&leaf.value).chain([&leaf.value]).filter_map(Value::as_str);
        path.last().is_some_and(|key| text.contains(key)) || texts.any(|value| text.contains(value))
    };
    let mut seen = IndexSet::new();
    let mut suspects: Vec<(&Path, &Leaf)> = draft.layers().flatten().collect();
    suspects.retain(|(path, leaf)| {
        let is_there = names(line, path, leaf) || line.contains(".patches]]") && is_patch(path);
        is_there && !ESSENTIAL.contains(&path.join(".").as_str()) && seen.insert((*path, &leaf.value))
    });
    suspects.sort_by_key(|(path, leaf)| (!names(&error.message, path, leaf), leaf.origin == DEFAULT));
    let cuts = |path: &Path, leaf: &Leaf| {
        let digest = leaf.value.as_str().filter(|text| text.contains("@sha256:")).map(|_| Cut::Digest);
        let count = items(&leaf.value).count();
        let tables = (if path[0] == "cluster" { 3 } else { 2 }..path.len()).rev().map(Cut::Table);
        let items = (0..count).filter(move |_| count > 1).map(Cut::Item);
        Vec::from_iter(digest.into_iter().chain(items).chain([Cut::Key]).chain(tables))
    };
    let of_leaf = |(path, leaf): (&Path, &Leaf)| {
        Vec::from_iter(cuts(path, leaf).into_iter().map(|cut| Trial {
            path: path.clone(),
            leaf: leaf.clone(),
            cut,
        }))
    };
    let mut trials: Vec<Trial> = suspects.into_iter().flat_map(of_leaf).collect();
    trials.sort_by_key(|trial| matches!(trial.cut, Cut::Table(_)));
    trials
}

fn errors_in(text: &str, file: &FilePath) -> Vec<Diagnostic> {
    let mut findings = Findings::default();
    let inventory = Inventory::from_text(text, file, &mut findings);
    inventory.iter().for_each(|inventory| crate::playbook::check(inventory, &mut findings));
    findings.errors
}

/// Returns the origin of each setting that it has taken out of the draft, with advice. `write` gives a draft's text,
/// which is judged as if it stood at `file`.
pub fn leave_out(
    draft: &mut Draft,
    file: &FilePath,
    write: impl Fn(&Draft) -> String,
) -> Vec<(String, String)> {
    let mut text = write(draft);
    let (mut errors, mut tried, mut losses) = (errors_in(&text, file), HashSet::new(), Vec::new());
    let mut budget = 0..BUDGET / draft.hosts.len().max(50);
    let identity = |error: &Diagnostic, text: &str| {
        let at = error.location.as_ref().filter(|at| FilePath::new(&*at.file) == file);
        let line = at.and_then(|at| text.lines().nth(at.line.checked_sub(1)?)).unwrap_or_default();
        (error.message.clone(), line.to_owned())
    };
    while let Some(error) = errors.iter().find(|error| !tried.contains(&identity(error, &text))).cloned() {
        let (message, line) = identity(&error, &text);
        let count = |all: &[Diagnostic]| all.iter().filter(|other| other.message == message).count();
        let mended = trials(draft, &error, &line).into_iter().zip(&mut budget).find_map(|(trial, _)| {
            let mut less =
                Draft { cluster: draft.cluster.clone(), hosts: draft.hosts.clone(), ..Draft::default() };
            less.layers_mut().for_each(|settings| trial.apply(settings));
            let text = write(&less);
            let left = errors_in(&text, file);
            (left.len() < errors.len() && count(&left) < count(&errors)).then_some((trial, less, text, left))
        });
        let Some((trial, less, new_text, left)) = mended else {
            tried.insert((message, line));
            continue;
        };
        let hint = error.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
        losses.push((trial.leaf.origin.clone(), format!("{message}{hint}. {} is left out", trial.loss())));
        (draft.cluster, draft.hosts, text, errors) = (less.cluster, less.hosts, new_text, left);
    }
    losses
}
