//! The address that a node takes, and whether it is still the one that its files and its Node name.

use std::net::IpAddr;

use super::{Machine, Survey};
use crate::facts::{Observation, paths};

/// The note that a node's move has begun. It lists every address that the node's files may name.
pub const NOTE: &str = "address";

fn listed(text: &str) -> Vec<IpAddr> {
    text.split([',', ' ', '\n']).filter_map(|word| word.parse().ok()).collect()
}

/// The value of the kubelet's last `--node-ip`.
pub fn node_ips(seen: &Observation) -> Vec<IpAddr> {
    let flags = paths::KUBELET_FLAGS.map(|path| seen.text(path)).join("\n");
    let lines = flags.lines().filter(|line| !line.trim_start().starts_with('#'));
    let words = lines.flat_map(|line| line.split([' ', '"', '\'']));
    words
        .filter_map(|word| word.split_once("--node-ip="))
        .next_back()
        .map_or(Vec::new(), |(_, value)| listed(value))
}

impl Machine<'_> {
    /// For a host that has none written. Of several that fit, a node keeps the one that it has.
    pub(super) fn found_address(&self, ipv6: bool) -> Option<IpAddr> {
        let mut fitting = self.facts.addresses_for(self.host, ipv6);
        if self.host.selects_address(ipv6) {
            let (network, vip) = (&self.inventory.network, self.inventory.cluster.virtual_ip.as_ref());
            fitting.retain(|address| {
                vip.is_none_or(|vip| vip.address.0 != *address)
                    && !network
                        .pod_ranges()
                        .chain(network.service_ranges())
                        .any(|range| range.contains(address))
            });
        }
        let registered = if fitting.len() > 1 { self.registered_addresses() } else { Vec::new() };
        registered.into_iter().find(|address| fitting.contains(address)).or(fitting.first().copied())
    }

    /// Those of its Node or, with the API down, of its kubelet's flag. Empty if neither tells.
    pub fn registered_addresses(&self) -> Vec<IpAddr> {
        let of_node = self.survey.node(self.name()).map(|node| node.addresses());
        of_node.filter(|addresses| !addresses.is_empty()).unwrap_or_else(|| self.facts.node_ips.clone())
    }

    /// Whether it is to get other addresses in the IP families that it has, or a run has begun to give it them.
    pub fn is_moving(&self) -> bool {
        let (registered, wanted) = (self.registered_addresses(), self.addresses());
        let has_same_families = registered.iter().map(IpAddr::is_ipv6).eq(wanted.iter().map(IpAddr::is_ipv6));
        let is_known = self.known_addresses().all(|(_, address)| address.is_some());
        self.facts.is_node()
            && is_known
            && (has_same_families && registered != wanted || self.facts.seen.has(&paths::pending(NOTE)))
    }

    /// The addresses that a moving node gives up.
    pub fn former_addresses(&self) -> Vec<IpAddr> {
        let (noted, wanted) = (listed(&self.facts.seen.text(&paths::pending(NOTE))), self.addresses());
        let all: indexmap::IndexSet<IpAddr> = noted.into_iter().chain(self.registered_addresses()).collect();
        all.into_iter().filter(|address| !wanted.contains(address)).collect()
    }
}

impl Survey<'_> {
    pub fn has_moving_node(&self) -> bool {
        *self.known.has_moving_node.get_or_init(|| self.machines().any(|machine| machine.is_moving()))
    }
}
