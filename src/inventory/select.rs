//! `--limit`: names, roles, groups and globs, joined by commas; `!` leaves out.

use std::collections::HashSet;

use wildmatch::WildMatch;

use super::Inventory;
use super::host::Host;
use crate::diagnostic::{Diagnostic, Result};

fn names_of(host: &Host) -> impl Iterator<Item = &str> {
    let roles = host.roles.iter().map(|role| role.name());
    [host.name.as_str(), "all"].into_iter().chain(roles).chain(host.groups.iter().map(|group| &**group))
}

/// The selected hosts, in the inventory's order. No limit means all, but an empty one never does.
pub fn select<'a>(inventory: &'a Inventory, limits: &[String]) -> Result<Vec<&'a Host>> {
    let terms: Vec<&str> = limits.iter().flat_map(|limit| limit.split(',')).map(str::trim).collect();
    let (mut chosen, mut left_out) = (HashSet::new(), HashSet::new());
    for term in &terms {
        let pattern = term.strip_prefix('!').unwrap_or(term);
        if pattern.is_empty() {
            return Err(
                Diagnostic::new("--limit holds an empty name").hint("leave --limit out to select every host")
            );
        }
        let glob = WildMatch::new(pattern);
        // A glob is for host names: `w*` must not reach a control plane through its role `worker`.
        let matches = |host: &&Host| glob.matches(&host.name) || names_of(host).any(|name| name == pattern);
        let hosts: Vec<&str> =
            inventory.hosts.values().filter(matches).map(|host| host.name.as_str()).collect();
        if hosts.is_empty() {
            let known: indexmap::IndexSet<&str> = inventory.hosts.values().flat_map(names_of).collect();
            return Err(
                Diagnostic::new(format!("--limit: `{pattern}` matches no host")).suggest(pattern, known)
            );
        }
        if term.starts_with('!') { &mut left_out } else { &mut chosen }.extend(hosts);
    }
    let is_selected = |name: &str| (chosen.is_empty() || chosen.contains(name)) && !left_out.contains(name);
    match inventory.hosts.values().filter(|host| is_selected(&host.name)).collect::<Vec<_>>() {
        hosts if hosts.is_empty() => {
            Err(Diagnostic::new("--limit leaves no host").hint("leave fewer hosts out"))
        }
        hosts => Ok(hosts),
    }
}
