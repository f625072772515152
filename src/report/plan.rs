//! A plan, in words and diffs.

use console::Style;
use indexmap::{IndexMap, IndexSet};

use super::{clean, host_list};
use crate::plan::review::{Entry, Review};
use crate::text::counted;

/// Colours follow the stream that the text is for.
pub fn text(review: &Review, plain: &Style) -> String {
    if review.changes.is_empty() {
        return format!("No changes: cluster {} matches the inventory.\n", review.cluster);
    }
    let mut text: String = review.changes.iter().map(|entry| entry_text(entry, plain)).collect();
    let hosts: IndexSet<&String> = review.changes.iter().flat_map(|entry| &entry.hosts).collect();
    let changes = review.changes.iter().map(|entry| entry.hosts.len()).sum();
    text += &format!("Plan: {} on {}.\n", counted(changes, "change"), counted(hosts.len(), "host"));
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

fn entry_text(Entry { hosts, change }: &Entry, plain: &Style) -> String {
    let headline = clean(&format!(
        "{}: {}",
        if hosts.len() > 40 { host_list(hosts) } else { hosts.join(", ") },
        change.summary
    ));
    let mut text = format!(
        "{} {}\n",
        plain.clone().bold().apply_to(headline),
        plain.clone().dim().apply_to(format!("[{}]", change.task))
    );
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
