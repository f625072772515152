//! The lines with which a plan begins: what happens, what restarts and what is down.

use indexmap::{IndexMap, IndexSet};

use super::{host_list, upgrade};
use crate::plan::review::{Entry, Review};
use crate::text::{counted, joined};

const MAX_SUMMARIES: usize = 3;

/// For a plan that has no name: its changes of nodes, those that disturb them first.
fn summaries(review: &Review) -> Option<String> {
    let is_of_nodes =
        |entry: &&Entry| entry.hosts.iter().any(|host| !review.notes.0.new_hosts.contains(host));
    let mut entries = Vec::from_iter(review.changes.iter().filter(is_of_nodes));
    entries.sort_by_key(|entry| entry.change.restarts.is_empty());
    let all: IndexSet<&String> = entries.iter().map(|entry| &entry.change.summary).collect();
    let more = all
        .len()
        .checked_sub(MAX_SUMMARIES)
        .filter(|more| *more > 0)
        .map(|more| format!("; and {more} more"));
    let named = joined(all.iter().take(MAX_SUMMARIES), "; ");
    (!all.is_empty()).then(|| format!("Change: {named}{}.", more.unwrap_or_default()))
}

fn events(review: &Review) -> Vec<String> {
    let (notes, mut lines) = (&review.notes.0, Vec::new());
    if let Some(purpose) = &notes.purpose {
        return vec![purpose.what.clone()];
    }
    let hosts = host_list(&Vec::from_iter(&notes.new_hosts));
    match notes.creates {
        _ if notes.new_hosts.is_empty() => {}
        Some(version) => {
            lines.push(format!("Build: cluster {}, Kubernetes {version}, on {hosts}.", review.cluster))
        }
        None => lines.push(format!("Set up: {hosts}, not in the cluster so far.")),
    }
    match &review.upgrade {
        Some(upgrade) => lines.extend(upgrade::versions(upgrade)),
        None => lines.extend(summaries(review)),
    }
    lines
}

fn restarts(review: &Review) -> Vec<String> {
    let mut hosts_of: IndexMap<&str, IndexSet<&str>> = IndexMap::new();
    for Entry { hosts, change } in &review.changes {
        for part in &change.restarts {
            // A workload, named as KIND/NAME, runs wherever the cluster puts it.
            let hosts = hosts.iter().map(String::as_str).filter(|_| !part.contains('/'));
            hosts_of.entry(part).or_default().extend(hosts);
        }
    }
    let mut parts_on: IndexMap<Vec<&str>, Vec<&str>> = IndexMap::new();
    for (part, hosts) in hosts_of {
        parts_on.entry(Vec::from_iter(hosts)).or_default().push(part);
    }
    let line = |(hosts, parts): (Vec<&str>, Vec<&str>)| match &hosts[..] {
        [] => format!("Restarts {}.", parts.join(", ")),
        hosts => format!("Restarts {} on {}.", parts.join(", "), host_list(hosts)),
    };
    parts_on.into_iter().map(line).collect()
}

fn outage(review: &Review) -> Option<String> {
    let stopping = review.changes.iter().filter(|entry| entry.change.notes.0.takes_api_down);
    let steps = Vec::from_iter(stopping.flat_map(|entry| &entry.hosts));
    let hosts = host_list(&Vec::from_iter(IndexSet::<_>::from_iter(&steps)));
    let has_stops = review.upgrade.as_ref().is_some_and(|upgrade| !upgrade.route.is_empty());
    let again = if has_stops { ", at each stop" } else { "" };
    let of_restarts = (!steps.is_empty())
        .then(|| format!("the API, during {} on {hosts}{again}", counted(steps.len(), "step")));
    let of_purpose = review.notes.0.purpose.as_ref().and_then(|purpose| purpose.outage.clone());
    of_purpose.or(of_restarts).map(|what| format!("Down: {what}."))
}

/// What those who use the cluster will notice.
pub fn effects(review: &Review) -> Vec<String> {
    let mut lines = restarts(review);
    let drained = review.changes.iter().filter(|entry| entry.change.drains).flat_map(|entry| &entry.hosts);
    let drained = Vec::from_iter(IndexSet::<_>::from_iter(drained));
    lines.extend((!drained.is_empty()).then(|| format!("Drains {}.", host_list(&drained))));
    let calm = if lines.is_empty() {
        "No restart or outage is planned."
    } else {
        "No outage of the API is planned."
    };
    lines.push(outage(review).unwrap_or(calm.into()));
    lines
}

/// Only a plan of tasks has any: what a command such as `exec` will do to a host, kprov cannot tell.
pub fn lines(review: &Review) -> Vec<String> {
    if review.changes.iter().all(|entry| entry.change.notes.0.places.is_empty()) {
        return Vec::new();
    }
    [events(review), effects(review), upgrade::waves(review)].concat()
}
