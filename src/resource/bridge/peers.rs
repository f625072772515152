//! The file from which routes.sh learns the way to each node's pods.
//!
//! With VXLAN, a node's end of the tunnel has the first address of its pod CIDR, which no pod gets, and a MAC
//! address that follows from the node's own. So every node can work out all the others' from the list of Nodes.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::facts::node::Node;
use crate::facts::{ClusterView, Machine};
use crate::inventory::network::Tunnel;
use crate::resource::OWNED_HEADER;
use crate::text::joined;

/// What is left for a pod's packet beside the headers of IP, UDP, VXLAN and Ethernet.
pub fn pod_mtu(machine: Machine) -> u64 {
    let overhead = match machine.survey.tunnel() {
        Tunnel::None => 0,
        Tunnel::Vxlan if machine.address().is_ipv6() => 70,
        Tunnel::Vxlan => 50,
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

/// What pods send to a node is masqueraded, since a cloud drops a packet with a foreign source address.
fn tunnelled(machine: Machine, node: Node) -> Vec<String> {
    let ranges = node.pod_ranges().into_iter();
    if node.name() == machine.name() {
        let tunnel =
            format!("tunnel {} {} {}", machine.address(), mac_of(machine.address()), pod_mtu(machine));
        return ranges
            .map(|range| format!("address {}", IpNet::from(range.network())))
            .chain([tunnel])
            .collect();
    }
    let Some(address) = address_like(node, machine.address()) else { return Vec::new() };
    let mac = mac_of(address);
    let way = |range: IpNet| {
        [format!("route {range} {}", range.network()), format!("neighbour {} {mac}", range.network())]
    };
    ranges.flat_map(way).chain([format!("endpoint {mac} {address}")]).collect()
}

/// Who may send to the tunnel's port. Neighbours are joined into CIDRs, since each packet passes the list.
fn senders(machine: Machine, view: &ClusterView) -> Vec<IpNet> {
    let nodes = view.nodes().filter(|_| machine.survey.tunnel() == Tunnel::Vxlan);
    IpNet::aggregate(
        &nodes.filter_map(|node| address_like(node, machine.address())).map(IpNet::from).collect(),
    )
}

pub fn text(machine: Machine, view: &ClusterView) -> String {
    let of_node = if machine.survey.tunnel() == Tunnel::Vxlan { tunnelled } else { direct };
    let pods = machine.inventory.network.pod_ranges().map(|range| format!("pods {range}"));
    let peers = senders(machine, view).into_iter().map(|range| format!("peer {range}"));
    let lines = pods.chain(view.nodes().flat_map(|node| of_node(machine, node))).chain(peers);
    format!("{OWNED_HEADER}{}\n", joined(lines, "\n"))
}

/// The pod CIDRs that a file has routes to.
pub fn routed(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(|line| line.strip_prefix("route ")?.split(' ').next())
}
