//! A live node gets another address. There is no undo, since the old one may be gone; a rerun goes on.

mod announce;
mod files;
#[cfg(test)]
mod tests;

use std::net::IpAddr;

pub use self::announce::announce;
pub use self::files::NewAddress;
use super::pki::users;
use super::version;
use crate::diagnostic::{Diagnostic, Findings};
use crate::facts::pki::{CLUSTER_CA, ETCD_CA};
use crate::facts::view::Node;
use crate::facts::{Machine, Survey, paths};
use crate::inventory::Host;
use crate::text::joined;

const CORRECT: &str = "correct the host's `address`";

fn refusal(machine: Machine, problem: &str, hint: impl Into<String>) -> Diagnostic {
    let [from, to] =
        [machine.former_addresses(), machine.addresses()].map(|addresses| joined(addresses, ","));
    let message = format!("the node's address is to change from {from} to {to}, and {problem}");
    Diagnostic::new(message).hint(hint).on(machine.name())
}

/// A member that is still to join, or is to leave, has no address that etcd must learn.
fn has_member(machine: Machine) -> bool {
    machine.runs_etcd_pod() || machine.holds_etcd() && machine.facts.runs_etcd_service()
}

/// Why this node cannot move, and what to do.
fn obstacle(machine: Machine) -> Option<(String, String)> {
    let (survey, former, wanted) = (machine.survey, machine.former_addresses(), machine.addresses());
    let has = |address: &IpAddr| machine.facts.interface_at(*address).is_some();
    let holder = survey.nodes().find(|node| {
        node.name() != machine.name() && node.addresses().iter().any(|one| wanted.contains(one))
    });
    let endpoint = machine.inventory.cluster.endpoint().host.parse();
    let lacks_key = |ca| !machine.facts.pki.shared_keys.contains_key(ca);
    let reads_own_pair =
        users(machine, &format!("{}etcd/peer.crt", paths::PKI)).iter().any(|user| user == "etcd");
    let (problem, hint) = match () {
        () if !wanted.iter().all(has) => (
            "the machine does not have it".into(),
            "give it the address first, or correct the host's `address`",
        ),
        () if machine.host.address.is_none()
            && former.iter().any(|old| has(old) && !machine.host.selects_address(old.is_ipv6())) =>
        {
            ("only its default route says so".into(), "set the host's `address`, to the one or the other")
        }
        () if holder.is_some() => (format!("the node {} has it", holder.map_or("", Node::name)), CORRECT),
        () if endpoint.is_ok_and(|endpoint| former.contains(&endpoint)) => (
            "cluster.endpoint is the old one".into(),
            "move the endpoint first, while the host and the inventory still have the old address",
        ),
        () if machine.host.is_control_plane() && lacks_key(CLUSTER_CA)
            || has_member(machine) && (lacks_key(ETCD_CA) || !reads_own_pair) =>
        {
            (
                "kprov cannot issue its certificates".into(),
                "put the CAs' keys on the host, or `kprov remove` it and let it join again",
            )
        }
        () => return None,
    };
    Some((problem, hint.into()))
}

/// For `apply`. `selected` are the hosts of `--limit`, whether they answer or not.
pub fn check(survey: &Survey, selected: &[&Host], is_partial: bool, findings: &mut Findings) {
    let movers: Vec<Machine> = survey.machines().filter(Machine::is_moving).collect();
    let Some(first) = movers.first().copied() else { return };
    for (machine, (problem, hint)) in movers.iter().filter_map(|mover| Some((*mover, obstacle(*mover)?))) {
        findings.error(refusal(machine, &problem, hint));
    }
    let may_be_node = |host: &&Host| survey.view.is_none() || survey.node(&host.name).is_some();
    let mut nodes = survey.inventory.hosts.values().filter(may_be_node);
    let members = survey.etcd_machines().filter(|machine| machine.facts.is_node()).count();
    let moving_members = movers.iter().filter(|mover| has_member(**mover)).count();
    let (problem, hint) = match () {
        () if is_partial || nodes.any(|node| selected.iter().all(|host| host.name != node.name)) => {
            ("every node must learn of it", "apply with no --limit, --tags or --skip-tags")
        }
        () if members > 1 && moving_members > 0 && members - moving_members <= members / 2 => (
            "the members of etcd that keep theirs have no quorum",
            "change one member of three or more in a run; if the old addresses are gone, use `kprov etcd restore --from-member`",
        ),
        () if survey.machines().any(version::is_upgrading) => {
            ("Kubernetes is to be upgraded", "put cluster.kubernetes back, and upgrade afterwards")
        }
        () if movers.iter().any(|mover| mover.holds_cluster_state())
            && !matches!(survey.rotation(), Ok(None)) =>
        {
            (
                "the CAs are being rotated",
                "end the rotation first, with the old address on the host and in the inventory",
            )
        }
        () => return,
    };
    findings.error(refusal(first, problem, hint));
}

/// For a command that would tell the other hosts of an address which the node does not use yet.
pub fn check_none_moves(survey: &Survey, leaving: &[String], findings: &mut Findings) {
    for machine in
        survey.machines().filter(|machine| machine.is_moving() && !leaving.contains(&machine.host.name))
    {
        findings.error(refusal(machine, "only `apply` does that", "run `kprov apply` first"));
    }
}
