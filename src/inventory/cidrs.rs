//! What kubeadm and the controller manager demand of a cluster's CIDRs, whether keys or patches give them.

use ipnet::IpNet;

/// kubeadm's limit on the bits between a pod CIDR and a node's share of it.
const MAX_NODE_BITS: u8 = 16;

pub struct Fault {
    /// The key of `[network]` that it is about.
    pub key: &'static str,
    pub message: String,
    pub hint: &'static str,
}

pub fn standard_node_prefix(pods: IpNet) -> u8 {
    if pods.addr().is_ipv6() { 64 } else { 24 }
}

/// How many nodes get a share of this size, if kubeadm takes it.
pub fn shares(pods: IpNet, node_prefix: u8) -> Option<usize> {
    node_prefix.checked_sub(pods.prefix_len()).filter(|bits| *bits <= MAX_NODE_BITS).map(|bits| 1 << bits)
}

pub fn families(ranges: &[IpNet]) -> Vec<bool> {
    ranges.iter().map(|range| range.addr().is_ipv6()).collect()
}

pub fn is_well_formed(ranges: &[IpNet]) -> bool {
    matches!(families(ranges)[..], [_] | [false, true] | [true, false])
}

pub fn faults(
    pods: &[IpNet],
    services: &[IpNet],
    node_prefix: impl Fn(IpNet) -> u8,
    hosts: usize,
) -> Vec<Fault> {
    let mut faults = Vec::new();
    let mut add = |key, message, hint| faults.push(Fault { key, message, hint });
    if is_well_formed(pods) && is_well_formed(services) && families(pods) != families(services) {
        let message = "pod_subnets and service_subnets are of different IP families".into();
        add("pod_subnets", message, "set both, with the same families in the same order");
    }
    for service in services {
        for pod in pods.iter().filter(|pod| pod.contains(service) || service.contains(*pod)) {
            let message = format!("the Service CIDR {service} overlaps the pod CIDR {pod}");
            add("service_subnets", message, "choose CIDRs that share no address");
        }
        if !(4..=20).contains(&(service.max_prefix_len() - service.prefix_len())) {
            let hint = "use /12 to /28 for IPv4, and /108 to /124 for IPv6";
            add("service_subnets", format!("kubeadm refuses the size of {service}"), hint);
        }
    }
    for pod in pods {
        let prefix = node_prefix(*pod);
        if prefix > pod.max_prefix_len() - 2 || shares(*pod, prefix).is_none_or(|shares| shares < hosts) {
            let message = format!("{pod} cannot be split into a /{prefix} for each of {hosts} hosts");
            let hint = "change the CIDR or network.node_prefix; they may differ by 16 bits at most";
            add("pod_subnets", message, hint);
        }
    }
    faults
}
