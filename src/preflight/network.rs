//! Whether the `bridge` network can carry traffic between these hosts.

use super::{fail, refusal};
use crate::diagnostic::{Diagnostic, Findings};
use crate::facts::{Machine, Survey};
use crate::inventory::host::Check;
use crate::inventory::network::{Plugin, Tunnel};
use crate::text::joined;

const USE_VXLAN: &str = "set network.tunnel = \"vxlan\"";
/// What the firmware of their machines says. Azure's has Hyper-V's name, and this asset tag.
const CLOUDS: [(&str, &str); 6] = [
    ("amazon", "AWS"),
    ("7783-7084-3265-9085-8269-3286-77", "Azure"),
    ("google", "Google Cloud"),
    ("openstack", "OpenStack"),
    ("oraclecloud", "Oracle Cloud"),
    ("hetzner", "Hetzner"),
];

fn nodes<'a>(survey: &'a Survey) -> impl Iterator<Item = Machine<'a>> {
    let has_bridge = survey.inventory.network.plugin == Plugin::Bridge;
    survey.machines().filter(move |machine| has_bridge && !machine.host.is_dedicated_etcd())
}

fn is_switching(survey: &Survey) -> bool {
    nodes(survey).any(|machine| machine.facts.tunnel().is_some_and(|old| old != survey.tunnel()))
}

fn is_on_link(machine: Machine, peer: Machine) -> bool {
    let reaches = |address| machine.facts.addresses.iter().any(|(_, range)| range.contains(&address));
    machine.facts.addresses.is_empty()
        || peer.known_addresses().filter_map(|(_, address)| address).all(reaches)
}

pub fn check(survey: &Survey, findings: &mut Findings) {
    let listed = survey.nodes().map(|node| node.name());
    let left_out = joined(listed.filter(|name| !survey.selected.contains(name)), ", ");
    if !left_out.is_empty() && is_switching(survey) {
        let error = Diagnostic::new(format!(
            "network.tunnel changes on every node at once, and this run leaves out {left_out}"
        ));
        findings.error(error.hint("apply without --limit, once every node answers or is removed"));
    }
    let Some(lead) = survey.machine(survey.lead).filter(|_| survey.tunnel() == Tunnel::None) else { return };
    for machine in nodes(survey).filter(|machine| !machine.is_lead()) {
        let vendor = machine.facts.vendor.to_lowercase();
        let is_new = machine.facts.tunnel() != Some(Tunnel::None);
        if !is_on_link(machine, lead) {
            let message = format!(
                "without a tunnel the `bridge` network needs one segment, and {} is not on this host's",
                lead.name()
            );
            fail(machine, Check::Segment, message, USE_VXLAN, findings);
        } else if let Some((_, cloud)) = CLOUDS.into_iter().find(|(sign, _)| is_new && vendor.contains(sign))
        {
            let message = format!("{cloud} drops packets with a pod's address, unless it is told not to");
            findings.warn(refusal(machine, message, USE_VXLAN));
        }
    }
}

/// For a command that leaves edits pending: the hosts that it rebuilds must match the others.
pub fn check_tunnel_stays(survey: &Survey, findings: &mut Findings) {
    if is_switching(survey) {
        let error = Diagnostic::new("the nodes do not have the network.tunnel that the inventory asks for");
        findings.error(error.hint("take the key out for now, and change it with `kprov apply` afterwards"));
    }
}
