//! The file from which routes.sh learns the way to each node's pods.
//!
//! With VXLAN, a node's end of the tunnel has the first address of its pod CIDR, which no pod gets, and a MAC
//! address that follows from the node's own. So every node can work out all the others' from the list of Nodes.
//! With WireGuard it has the same address, and the Nodes list the public keys.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

use super::wireguard;
use crate::facts::node::Node;
use crate::facts::{ClusterView, Machine};
use crate::inventory::network::Tunnel;
use crate::resource::OWNED_HEADER;
use crate::text::joined;

const DEVICE: &str = "kprov0";

/// What is left for a pod's packet beside the headers of IP, UDP and the tunnel.
pub fn pod_mtu(machine: Machine) -> u64 {
    let overhead = match machine.survey.tunnel() {
        Tunnel::None => 0,
        Tunnel::Vxlan if machine.address().is_ipv6() => 70,
        Tunnel::Vxlan => 50,
        Tunnel::Wireguard if machine.address().is_ipv6() => 80,
        Tunnel::Wireguard => 60,
    };
    machine.facts.mtu_at(machine.address()).saturating_sub(overhead)
}

/// Locally administered, and for IPv4 unique by construction.
fn mac_of(address: IpAddr) -> String {
    let digits = match address {
        IpAddr::V4(address) => format!("d3{}", hex::encode(address.octets())),
        IpAddr::V6(address) => crate::crypto::sha256(address.octets()),
    };
    format!("02:{}", joined((0..5).filter_map(|byte| digits.get(2 * byte..2 * byte + 2)), ":"))
}

fn address_like(node: Node, other: IpAddr) -> Option<IpAddr> {
    node.addresses().into_iter().find(|address| address.is_ipv6() == other.is_ipv6())
}

/// What pods send to a node keeps their address.
fn direct(machine: Machine, node: Node) -> Vec<String> {
    let route = |range: IpNet| Some(format!("route {range} {}", address_like(node, range.addr())?));
    let routes = node.pod_ranges().into_iter().filter(|_| node.name() != machine.name()).filter_map(route);
    node.addresses().into_iter().map(|address| format!("node {address}")).chain(routes).collect()
}

/// This node's end of the tunnel.
fn own_end(node: Node, device: String) -> Vec<String> {
    let address = |range: IpNet| format!("address {}", IpNet::from(range.network()));
    node.pod_ranges().into_iter().map(address).chain([device]).collect()
}

/// What pods send to a node is masqueraded, since a cloud drops a packet with a foreign source address.
fn tunnelled(machine: Machine, node: Node) -> Vec<String> {
    if node.name() == machine.name() {
        let own = machine.address();
        return own_end(node, format!("tunnel {own} {} {}", mac_of(own), pod_mtu(machine)));
    }
    let Some(address) = address_like(node, machine.address()) else { return Vec::new() };
    let mac = mac_of(address);
    let way = |range: IpNet| {
        [format!("route {range} {}", range.network()), format!("neighbour {} {mac}", range.network())]
    };
    node.pod_ranges().into_iter().flat_map(way).chain([format!("endpoint {mac} {address}")]).collect()
}

/// What pods send to a node takes the tunnel too. For a node without a key, the tunnel drops what is routed into it.
fn encrypted(machine: Machine, node: Node) -> Vec<String> {
    if node.name() == machine.name() {
        return own_end(node, format!("wireguard {} {}", wireguard::PORT, pod_mtu(machine)));
    }
    let (ranges, addresses) = (node.pod_ranges(), node.addresses());
    let allowed = ranges.iter().copied().chain(addresses.iter().copied().map(IpNet::from));
    let peer =
        wireguard::public_key(node).zip(address_like(node, machine.address())).map(|(key, address)| {
            format!("key {key} {} {}", SocketAddr::new(address, wireguard::PORT), joined(allowed, " "))
        });
    let routes = ranges.iter().map(|range| format!("route {range} {DEVICE}"));
    routes.chain(addresses.iter().map(|address| format!("node {address}"))).chain(peer).collect()
}

/// Who may send to the tunnel's port. Neighbours are joined into CIDRs, since each packet passes the list.
fn senders(machine: Machine, view: &ClusterView) -> Vec<IpNet> {
    let nodes = view.nodes().filter(|_| machine.survey.tunnel() == Tunnel::Vxlan);
    IpNet::aggregate(
        &nodes.filter_map(|node| address_like(node, machine.address())).map(IpNet::from).collect(),
    )
}

/// The Service CIDRs, unless something other than kube-proxy serves them, perhaps beyond the node.
pub fn proxied_ranges(machine: Machine) -> impl Iterator<Item = IpNet> {
    let has_proxy = machine.inventory.runs_kubeadms("kube-proxy");
    machine.inventory.network.service_ranges().filter(move |_| has_proxy)
}

pub fn text(machine: Machine, view: &ClusterView) -> String {
    let of_node = match machine.survey.tunnel() {
        Tunnel::Vxlan => tunnelled,
        Tunnel::Wireguard => encrypted,
        Tunnel::None => direct,
    };
    let pods = machine.inventory.network.pod_ranges().map(|range| format!("pods {range}"));
    let peers = senders(machine, view).into_iter().map(|range| format!("peer {range}"));
    let services = proxied_ranges(machine).map(|range| format!("services {range}"));
    let lines = pods.chain(services).chain(view.nodes().flat_map(|node| of_node(machine, node))).chain(peers);
    format!("{OWNED_HEADER}{}\n", joined(lines, "\n"))
}

/// The pod CIDRs that a file has routes to.
pub fn routed(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(|line| line.strip_prefix("route ")?.split(' ').next())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::facts::fixture::Fixture;

    #[test]
    fn a_node_without_a_sound_key_is_routed_into_wireguard_and_is_no_peer() {
        let key = format!("{}=", "A".repeat(43));
        let node = |name: &str, last: u8, key: &str| {
            json!({"kind": "Node", "metadata": {"name": name, "annotations": {"kprov/wireguard-key": key}},
                "spec": {"podCIDRs": [format!("10.244.{last}.0/24")]},
                "status": {"addresses": [{"type": "InternalIP", "address": format!("192.0.2.{last}")}]}})
        };
        let mut cluster = Fixture::with(&["cp1", "w1", "w2"], "network.tunnel = 'wireguard'");
        cluster.nodes.clear();
        cluster.objects = vec![node("cp1", 1, &key), node("w1", 2, &key), node("w2", 3, "a\nkey b")];
        let survey = cluster.survey(&[]);

        let text = text(survey.machines().next().unwrap(), survey.view.as_ref().unwrap());

        let wanted = [
            "pods 10.244.0.0/16",
            "services 10.96.0.0/16",
            "address 10.244.1.0/32",
            "wireguard 51830 1440",
            "route 10.244.2.0/24 kprov0",
            "node 192.0.2.2",
            &format!("key {key} 192.0.2.2:51830 10.244.2.0/24 192.0.2.2/32"),
            "route 10.244.3.0/24 kprov0",
            "node 192.0.2.3",
        ];
        assert_eq!(Vec::from_iter(text.lines().skip(1)), wanted);
    }
}
