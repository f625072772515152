//! The report as text. What needs the operator comes last, where it stays on the screen.

use indexmap::{IndexMap, IndexSet};

use super::Imported;
use super::verdict::{Cause, Entry, Verdict};
use crate::text::{counted, joined};

const PLACES_NAMED: usize = 3;
/// Keys below these are one feature.
const FEATURES: [&str; 6] = [
    "network.values",
    "network.metallb",
    "network.calico",
    "cluster.virtual_ip",
    "cluster.api_server.oidc",
    "cluster.api_server.audit",
];

fn feature(key: &str) -> &str {
    let add_on = key.match_indices('.').nth(1).filter(|_| key.starts_with("addons."));
    let whole = add_on.map_or(key, |(end, _)| &key[..end]);
    FEATURES.into_iter().find(|start| key.starts_with(start)).unwrap_or(whole)
}

/// What went well. With `lists_all`, no variable is only counted.
pub fn of_carried(imported: &Imported, lists_all: bool) -> String {
    let mut features: IndexMap<&str, (Vec<&str>, IndexSet<&str>)> = IndexMap::new();
    let mut idle = String::new();
    let (mut restated, mut switched_off, mut unread, mut other) = (0, 0, 0, 0);
    for Entry { name, verdict, is_default, .. } in &imported.variables {
        match verdict {
            Verdict::Carried { .. } if *is_default && !lists_all => restated += 1,
            Verdict::Carried { key, note } => {
                let (names, notes) = features.entry(feature(key)).or_default();
                names.push(name);
                notes.extend(note.as_deref());
            }
            Verdict::NoEffect { reason, .. } if lists_all => idle += &format!("  {name}: {reason}\n"),
            Verdict::NoEffect { cause: Cause::Default, .. } => restated += 1,
            Verdict::NoEffect { cause: Cause::Switch, .. } => switched_off += 1,
            Verdict::NoEffect { cause: Cause::Unread | Cause::Unused, .. } => unread += 1,
            Verdict::NoEffect { .. } => other += 1,
            Verdict::NotCarried { .. } => {}
        }
    }
    let mut text = format!("Read as kubespray {}, by {}.\n\n", imported.release, imported.evidence);
    if !idle.is_empty() {
        text += &format!("Of no effect:\n{idle}\n");
    }
    let line = |(key, (names, notes)): (&&str, &(Vec<&str>, IndexSet<&str>))| {
        let notes = if notes.is_empty() { String::new() } else { format!(" ({})", joined(notes, "; ")) };
        format!("  {} -> {key}{notes}\n", names.join(", "))
    };
    if !features.is_empty() {
        text += &format!("Carried:\n{}\n", features.iter().map(line).collect::<String>());
    }
    let counts = [
        (restated, "at kubespray's default"),
        (switched_off, "switched off"),
        (unread, "that kubespray does not read"),
        (other, "that kprov does not need"),
    ];
    let counts: Vec<_> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(n, what)| format!("{n} {what}")).collect();
    if !counts.is_empty() {
        text += &format!("Other variables: {}. --all lists them.\n\n", counts.join(", "));
    }
    text
}

/// Variables with the same advice are one feature, and share a line.
pub fn of_losses(imported: &Imported, file: &str, errors: usize) -> String {
    let mut features: IndexMap<&str, Vec<&Entry>> = IndexMap::new();
    for entry in &imported.variables {
        if let Some(advice) = entry.advice() {
            features.entry(advice).or_default().push(entry);
        }
    }
    let lines = |(advice, entries): (&&str, &Vec<&Entry>)| {
        let mut places = Vec::from_iter(entries.iter().flat_map(|entry| &entry.places));
        places.sort_by_key(|place| (&place.file, place.line));
        if entries.len() > 1 {
            places.dedup_by_key(|place| &place.file);
        }
        let more = match places.len().saturating_sub(PLACES_NAMED) {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        let names = joined(entries.iter().map(|entry| &entry.name), ", ");
        let pasted: IndexSet<&str> = entries.iter().filter_map(|entry| entry.toml()).collect();
        let pasted: String =
            pasted.iter().flat_map(|toml| toml.lines()).map(|line| format!("      {line}\n")).collect();
        format!("  {}{more}: {names}: {advice}\n{pasted}", joined(places.iter().take(PLACES_NAMED), ", "))
    };
    let mut text = String::new();
    if !features.is_empty() {
        text += &format!("Not carried:\n{}\n", features.iter().map(lines).collect::<String>());
    }
    let left: usize = features.values().map(Vec::len).sum();
    let carried =
        imported.variables.iter().filter(|it| matches!(it.verdict, Verdict::Carried { .. })).count();
    let (hosts, idle) = (counted(imported.hosts, "host"), imported.variables.len() - carried - left);
    let next = match (left, errors) {
        (0, 0) => format!("kprov adopt {file}, or for new hosts kprov plan {file}"),
        (_, 0) => {
            format!("settle what is not carried; then kprov adopt {file}, or for new hosts kprov plan {file}")
        }
        (0, _) => format!("fix {} in it, and run kprov check {file}", counted(errors, "error")),
        _ => {
            format!("settle what is not carried and {}, and run kprov check {file}", counted(errors, "error"))
        }
    };
    format!(
        "{text}Wrote {file} with {hosts}. Variables: {carried} carried, {idle} of no effect, {left} not carried.\nNext: {next}\n"
    )
}
