//! Whether the hosts fit together.

use std::collections::HashMap;

use super::{fail, refusal};
use crate::diagnostic::Findings;
use crate::facts::survey::{Site, Survey};
use crate::inventory::host::Check;
use crate::inventory::network::Plugin;

/// Well inside the five minutes by which kubeadm dates its certificates back.
const MAX_CLOCK_SKEW_SECONDS: u64 = 30;

pub fn check(survey: &Survey, findings: &mut Findings) {
    let Some(lead) = survey.site(survey.lead) else { return };
    let (mut ids, mut addresses) = (HashMap::new(), HashMap::new());
    for site in survey.sites() {
        let id = site.facts.seen.text("/etc/machine-id").trim().to_owned();
        if let Some(other) = ids.insert(id.clone(), site.name()).filter(|_| !id.is_empty()) {
            let remedy = "if it is a clone, empty /etc/machine-id and run systemd-machine-id-setup";
            fail(
                site,
                Check::MachineId,
                format!("the machine id is the same as {other}'s"),
                remedy,
                findings,
            );
        }
        if site.host.address.is_none() && site.holds_etcd() && !site.runs_etcd_pod() {
            let hint = format!("set address = \"{}\"; the API servers are given it", site.address());
            findings.error(refusal(site, "with etcd on the host, a control plane needs its `address`", hint));
        }
        for address in site.known_addresses().filter_map(|(_, address)| address) {
            if let Some(other) = addresses.insert(address, site.name()) {
                let message = format!("the node's address {address} is also {other}'s");
                findings.error(refusal(
                    site,
                    message,
                    "set `address` on both; the default route may be a NAT's",
                ));
            }
            let network = &survey.inventory.network;
            for range in
                network.pod_ranges().chain(network.service_ranges()).filter(|range| range.contains(&address))
            {
                let message = format!("the node's address {address} overlaps the cluster's range {range}");
                findings.error(refusal(
                    site,
                    message,
                    "move network.pod_subnets or service_subnets off the hosts",
                ));
            }
        }
        let vip = survey.inventory.cluster.virtual_ip.as_ref().filter(|_| site.host.is_control_plane());
        let ranges = &site.facts.addresses;
        if vip.is_some_and(|vip| {
            !ranges.is_empty() && !ranges.iter().any(|(_, range)| range.contains(&vip.address.0))
        }) {
            fail(
                site,
                Check::Segment,
                "the virtual IP is not on this host's segment".into(),
                "choose one that is",
                findings,
            );
        }
        let skew = site.facts.clock_offset.abs_diff(lead.facts.clock_offset);
        // A new host's clock is set before it joins.
        let will_be_set = site.host.time.sync && lead.host.time.sync && !site.facts.is_node();
        if skew > MAX_CLOCK_SKEW_SECONDS && !will_be_set {
            let message = format!("the clock differs from {}'s by {skew} seconds", lead.name());
            fail(site, Check::Clock, message, "set time.sync = true", findings);
        }
        if survey.inventory.network.plugin == Plugin::Bridge
            && !site.host.is_etcd()
            && !is_on_link(site, lead)
        {
            let message =
                format!("the `bridge` network needs one segment, and {} is not on this host's", lead.name());
            let remedy = "set network.plugin to one that tunnels, such as \"flannel\" or \"cilium\"";
            fail(site, Check::Segment, message, remedy, findings);
        }
    }
}

fn is_on_link(site: Site, peer: Site) -> bool {
    let reaches = |address| site.facts.addresses.iter().any(|(_, range)| range.contains(&address));
    site.facts.addresses.is_empty() || peer.known_addresses().filter_map(|(_, address)| address).all(reaches)
}
