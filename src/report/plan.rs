//! A plan, in words and diffs.

use console::Style;
use indexmap::{IndexMap, IndexSet};

use super::{clean, host_list};
use crate::operation::Preview;
use crate::plan::review::{Entry, Review, Shown};
use crate::text::counted;

/// The changes with their diffs, and the totals. Colours follow the stream that the text is for.
pub fn text(review: &Review, plain: &Style) -> String {
    review.changes.iter().map(|entry| entry_text(entry, plain)).collect::<String>() + &totals(review)
}

/// Without diffs, each change is one line.
pub fn of_preview(preview: &Preview, shows_diffs: bool) -> String {
    let line = |entry: &Entry| {
        let remarks: String = remarks(&entry.change).map(|remark| format!("; {remark}")).collect();
        clean(&format!("{} [{}]{remarks}\n", headline(entry), entry.change.task))
    };
    let changes = preview.review.changes.iter();
    let changes =
        changes.map(|entry| if shows_diffs { entry_text(entry, &Style::new()) } else { line(entry) });
    changes.chain(preview.drift.iter().map(super::diagnostics::drift)).collect::<String>() + &closing(preview)
}

/// It says that the cluster matches only if all of it was seen to.
pub fn closing(preview: &Preview) -> String {
    let (cluster, mut text) = (&preview.review.cluster, totals(&preview.review));
    if !preview.drift.is_empty() {
        let ways = counted(preview.drift.len(), "way");
        text += &format!("Cluster {cluster} differs from the inventory in {ways} that apply cannot fix.\n");
    }
    if !preview.missed_hosts.is_empty() {
        text += &format!(
            "The plan is incomplete: {} could not be looked at.\n",
            host_list(&preview.missed_hosts)
        );
    }
    if let Some(tasks) = &preview.unknown_tasks {
        text += &format!(
            "The plan is incomplete: the API does not answer, so nothing is known of {}.\n",
            tasks.join(", ")
        );
    }
    match (text.is_empty(), preview.is_partial) {
        (true, false) => format!("No changes: cluster {cluster} matches the inventory.\n"),
        (true, true) => {
            format!("No changes: what was selected of cluster {cluster} matches the inventory.\n")
        }
        (false, _) => text,
    }
}

fn totals(review: &Review) -> String {
    if review.changes.is_empty() {
        return String::new();
    }
    let hosts: IndexSet<&String> = review.changes.iter().flat_map(|entry| &entry.hosts).collect();
    let changes = review.changes.iter().map(|entry| entry.hosts.len()).sum();
    let restarted =
        match review.changes.iter().map(|entry| entry.hosts.len() * entry.change.restarts.len()).sum() {
            0 => String::new(),
            count => format!(", {}", counted(count, "restart")),
        };
    let mut text =
        format!("Plan: {} on {}{restarted}.\n", counted(changes, "change"), counted(hosts.len(), "host"));
    let mut restarts: IndexMap<&str, IndexSet<&str>> = IndexMap::new();
    for entry in &review.changes {
        for part in &entry.change.restarts {
            restarts.entry(part).or_default().extend(entry.hosts.iter().map(String::as_str));
        }
    }
    for (part, hosts) in &restarts {
        // A workload, named as KIND/NAME, runs wherever the cluster puts it.
        let place = if part.contains('/') {
            String::new()
        } else {
            format!(" on {}", host_list(&Vec::from_iter(hosts)))
        };
        text += &format!("Restarts {part}{place}.\n");
    }
    let drained: Vec<&String> =
        review.changes.iter().filter(|entry| entry.change.drains).flat_map(|entry| &entry.hosts).collect();
    text + &if drained.is_empty() { String::new() } else { format!("Drains {}.\n", host_list(&drained)) }
}

pub fn headline(Entry { hosts, change }: &Entry) -> String {
    format!("{}: {}", if hosts.len() > 40 { host_list(hosts) } else { hosts.join(", ") }, change.summary)
}

/// What a reader must know of a change even without its diffs.
pub fn remarks(change: &Shown) -> impl Iterator<Item = String> {
    let reasons = change.reasons.iter().map(|reason| format!("reason: {reason}"));
    let restarts = (!change.restarts.is_empty()).then(|| format!("restarts: {}", change.restarts.join(", ")));
    reasons.chain(restarts).chain(change.warnings.iter().map(|warning| format!("warning: {warning}")))
}

fn entry_text(entry: &Entry, plain: &Style) -> String {
    let (headline, change) = (clean(&headline(entry)), &entry.change);
    let mut text = format!(
        "{} {}\n",
        plain.clone().bold().apply_to(headline),
        plain.clone().dim().apply_to(format!("[{}]", change.task))
    );
    text.extend(change.reasons.iter().map(|reason| format!("  reason: {}\n", clean(reason))));
    text.extend(
        change.awaiting.iter().map(|awaiting| format!("  known after apply: it waits for {awaiting}\n")),
    );
    for diff in &change.diffs {
        let note = diff.note.iter().map(|note| format!(" ({note})")).collect::<String>();
        text += &format!("  {}{note}\n", plain.clone().underlined().apply_to(clean(&diff.subject)));
        text += &diff_text(&diff.unified, plain);
    }
    let caution = plain.clone().yellow();
    if !change.restarts.is_empty() {
        text += &format!("  {} {}\n", caution.apply_to("restarts:"), change.restarts.join(", "));
    }
    text.extend(
        change
            .warnings
            .iter()
            .map(|warning| format!("  {} {}\n", caution.apply_to("warning:"), clean(warning))),
    );
    text + "\n"
}

pub fn diff_text(unified: &str, plain: &Style) -> String {
    let line = |line: &str| {
        let style = match line.chars().next() {
            Some('+') => plain.clone().green(),
            Some('-') => plain.clone().red(),
            Some('@') => plain.clone().dim(),
            _ => plain.clone(),
        };
        format!("    {}\n", style.apply_to(line))
    };
    clean(unified).lines().map(line).collect()
}
