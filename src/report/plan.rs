//! A plan, in words and diffs.

use console::Style;
use indexmap::{IndexMap, IndexSet};

use super::{clean, host_list};
use crate::operation::Preview;
use crate::plan::review::{Entry, Review, Shown};
use crate::resource::eviction::Concern;
use crate::text::{counted, joined};

/// The changes with their diffs, and the totals. Colours follow the stream that the text is for.
pub fn text(review: &Review, plain: &Style) -> String {
    let changes: String = review.changes.iter().map(|entry| entry_text(entry, plain)).collect();
    outline(review) + &changes + &totals(review)
}

fn outline(review: &Review) -> String {
    let lines = super::upgrade::outline(review);
    if lines.is_empty() { String::new() } else { clean(&lines.join("\n")) + "\n\n" }
}

/// The workloads that need a second look, a line each, and then those that simply move.
fn impact(change: &Shown) -> impl Iterator<Item = String> {
    let name = |one: &Concern| match one.pods {
        1 => one.workload.clone(),
        pods => format!("{} ({pods} pods)", one.workload),
    };
    let (plain, flagged): (Vec<&Concern>, Vec<_>) =
        change.impact.iter().partition(|one| one.flags.is_empty());
    let moving = (!plain.is_empty()).then(|| format!("moves: {}", joined(plain.into_iter().map(name), ", ")));
    flagged.into_iter().map(move |one| format!("! {}: {}", name(one), one.flags.join("; "))).chain(moving)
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
    let found = [("drift", &preview.drift), ("blocker", &preview.blockers)];
    let found =
        found.iter().flat_map(|(kind, all)| all.iter().map(|one| super::diagnostics::in_result(kind, one)));
    outline(&preview.review) + &changes.chain(found).collect::<String>() + &closing(preview)
}

/// It says that the cluster matches only if all of it was seen to.
pub fn closing(preview: &Preview) -> String {
    let (cluster, mut text) = (&preview.review.cluster, totals(&preview.review));
    if !preview.drift.is_empty() {
        let ways = counted(preview.drift.len(), "way");
        text += &format!("Cluster {cluster} differs from the inventory in {ways} that apply cannot fix.\n");
    }
    if !preview.blockers.is_empty() {
        text += &format!("A run would refuse, for {}.\n", counted(preview.blockers.len(), "blocker"));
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
    if let Some(meaning) = preview.if_empty.as_ref().filter(|_| text.is_empty()) {
        return format!("No changes: {meaning}.\n");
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
    reasons
        .chain(impact(change))
        .chain(restarts)
        .chain(change.warnings.iter().map(|warning| format!("warning: {warning}")))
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
    text.extend(impact(change).map(|line| format!("  {}\n", clean(&line))));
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
