//! One machine under two names, as when a folder holds an old and a new list of the hosts.

use std::collections::HashMap;

use serde_json::json;

use super::ansible::groups::Inventory;
use super::draft::Draft;
use super::settings::{Settings, path};
use super::topology::Topology;
use super::verdict::{Entry, Verdict};
use crate::diagnostic::Findings;

fn address(host: &Settings) -> Option<&str> {
    host.get(&path("address"))?.value.as_str()
}

/// What tells a machine: the way that SSH takes to it, and its own address as such a way.
fn marks(host: &Settings) -> Vec<String> {
    let value = |key: &str| host.get(&path(key)).map(|leaf| &leaf.value);
    let bastion = value("ssh.bastion").or(value("ssh.bastion.host"));
    let way = |dialled: &str, port| json!([dialled.to_lowercase(), port, bastion]).to_string();
    let dialled = value("ssh.host").and_then(|host| host.as_str()).or(address(host));
    let port = value("ssh.port").and_then(|port| port.as_u64()).unwrap_or(22);
    dialled.map(|host| way(host, port)).into_iter().chain(address(host).map(|own| way(own, 22))).collect()
}

/// A twin from another file goes, and its roles go to the first name. Within one file it may be meant.
pub fn merge(inventory: &Inventory, topology: &mut Topology, draft: &mut Draft, findings: &mut Findings) {
    let (mut owners, mut twins) = (HashMap::<String, &String>::new(), Vec::new());
    for (name, host) in &draft.hosts {
        let may_be = |first: &&String| {
            address(&draft.hosts[*first]).zip(address(host)).is_none_or(|(one, other)| one == other)
        };
        match marks(host).iter().filter_map(|mark| owners.get(mark).copied()).find(may_be) {
            Some(first) => twins.push((first.clone(), name.clone())),
            None => owners.extend(marks(host).into_iter().map(|mark| (mark, name))),
        }
    }
    for (first, name) in twins {
        let Some((one, other)) = inventory.hosts.get(&first).zip(inventory.hosts.get(&name)) else {
            continue;
        };
        let same = format!("{name} is the same machine as {first} of {}", one.place.location());
        if one.place.file == other.place.file {
            findings.warn(other.place.error(format!("by its address, {same}")).hint("keep one of the two"));
            continue;
        }
        topology.fold_into(&first, &name);
        draft.hosts.shift_remove(&name);
        let advice = format!(
            "{same}, which got its roles and none of its settings. To go by one file, import that file"
        );
        topology.unsupported.push(Entry {
            name: format!("hosts.{name}"),
            verdict: Verdict::not_carried(advice),
            places: vec![other.place.location()],
            is_default: false,
        });
    }
}
