//! `cluster.rollout`, against the groups and the version of Kubernetes.

use super::mistake;
use crate::diagnostic::{Diagnostic, Findings};
use crate::inventory::Inventory;

pub fn check(inventory: &Inventory, findings: &mut Findings) {
    let rollout = &inventory.cluster.rollout;
    let at = |key: &str| inventory.locate(&["cluster", "rollout", key]);
    let groups = || inventory.layers.keys().filter_map(|name| name.strip_prefix("groups."));
    for group in rollout.order.iter().filter(|group| !inventory.has_group(group)) {
        let error = Diagnostic::new(format!("cluster.rollout.order: the inventory has no [groups.{group}]"));
        findings.error(error.suggest(group, groups()).at(at("order")));
    }
    for (place, version) in rollout.via.iter().enumerate() {
        if version.major != 1 || rollout.via[..place].iter().any(|other| other.minor == version.minor) {
            let message =
                format!("cluster.rollout.via: {version} is not the one release of a minor of Kubernetes");
            findings.error(mistake(at("via"), message, "list one release for each minor"));
        }
    }
}
