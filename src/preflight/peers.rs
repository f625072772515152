//! Whether the hosts fit together.

use std::collections::HashMap;

use super::{fail, refusal};
use crate::diagnostic::Findings;
use crate::facts::Survey;
use crate::inventory::host::Check;

/// Well inside the five minutes by which kubeadm dates its certificates back.
pub const MAX_CLOCK_SKEW_SECONDS: u64 = 30;

pub fn check(survey: &Survey, findings: &mut Findings) {
    let Some(lead) = survey.machine(survey.lead) else { return };
    let (mut ids, mut addresses) = (HashMap::new(), HashMap::new());
    for machine in survey.machines() {
        let id = machine.facts.seen.text("/etc/machine-id").trim().to_owned();
        if let Some(other) = ids.insert(id.clone(), machine.name()).filter(|_| !id.is_empty()) {
            let remedy = "if it is a clone, empty /etc/machine-id and run systemd-machine-id-setup";
            fail(
                machine,
                Check::MachineId,
                format!("the machine id is the same as {other}'s"),
                remedy,
                findings,
            );
        }
        if machine.host.address.is_none() && machine.holds_etcd() && !machine.runs_etcd_pod() {
            let hint = format!("set address = \"{}\"; the API servers are given it", machine.address());
            findings.error(refusal(machine, "with etcd on the host, each member needs its `address`", hint));
        }
        for address in machine.known_addresses().filter_map(|(_, address)| address) {
            if let Some(other) = addresses.insert(address, machine.name()) {
                let message = format!("the node's address {address} is also {other}'s");
                findings.error(refusal(
                    machine,
                    message,
                    "set `address` on both; the default route may be a NAT's",
                ));
            }
            let network = &survey.inventory.network;
            for range in
                network.pod_ranges().chain(network.service_ranges()).filter(|range| range.contains(&address))
            {
                let message = format!("the node's address {address} overlaps the cluster's CIDR {range}");
                findings.error(refusal(
                    machine,
                    message,
                    "move network.pod_subnets or service_subnets off the hosts",
                ));
            }
        }
        let vip = survey
            .inventory
            .cluster
            .virtual_ip
            .as_ref()
            .filter(|vip| machine.host.is_control_plane() && vip.bgp.is_none());
        let ranges = &machine.facts.addresses;
        if vip.is_some_and(|vip| {
            !ranges.is_empty() && !ranges.iter().any(|(_, range)| range.contains(&vip.address.0))
        }) {
            fail(
                machine,
                Check::Segment,
                "the VIP is not on this host's segment".into(),
                "choose one that is",
                findings,
            );
        }
        let skew = machine.facts.clock_offset.abs_diff(lead.facts.clock_offset);
        // A new host's clock is set before it joins.
        let will_be_set = machine.host.time.sync && lead.host.time.sync && !machine.facts.is_node();
        if skew > MAX_CLOCK_SKEW_SECONDS && !will_be_set {
            let message = format!("the clock differs from {}'s by {skew} seconds", lead.name());
            fail(machine, Check::Clock, message, "set time.sync = true", findings);
        }
    }
}
