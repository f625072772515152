//! NetworkPolicies that nothing enforces. The API takes them all the same, so nobody would notice.

use super::finding::{Finding, Part};
use crate::facts::{Machine, Observation, Probe};
use crate::text::counted;

const UNENFORCED: &str = "unenforced policies";

pub fn probe(machine: Machine) -> Option<Probe> {
    let network = &machine.inventory.network;
    let is_asked = network.plugin.ignores_policies() && !network.allow_unenforced_policies;
    let list = || machine.kubectl().then(sh!("unenforced_policies")).with("seconds", 10);
    (is_asked && machine.is_lead() && machine.survey.view.is_some())
        .then(|| Probe::default().command(UNENFORCED, list()))
}

/// `None` unless there is a finding, so that a cluster without policies has no line about them.
pub fn unenforced(seen: &Observation) -> Option<Finding> {
    let listed = seen.outputs.get(UNENFORCED)?.clone().or_fail("cannot list the cluster's NetworkPolicies");
    let printed = match listed {
        Ok(listed) => listed.text(),
        Err(error) => return Some(Finding::from_error(Part::Upkeep, &error).may_follow()),
    };
    let policies: Vec<&str> = printed.split_whitespace().collect();
    let problem = format!(
        "nothing enforces NetworkPolicy, and the cluster has {}",
        counted(policies.len(), "such object")
    );
    let advice = "add `kube-network-policies = true` under [addons], and apply; to do without, set `allow_unenforced_policies = true` under [network]";
    (!policies.is_empty())
        .then(|| Finding::error(Part::Upkeep, problem).evidence(policies.iter().take(5)).advice(advice))
}
