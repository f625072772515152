use super::mistake;
use crate::diagnostic::Findings;
use crate::inventory::Inventory;
use crate::inventory::cidrs::{self, Fault, families};
use crate::inventory::network::{Plugin, ProxyMode};

pub fn check(inventory: &Inventory, findings: &mut Findings) {
    let network = &inventory.network;
    let at = |key: &str| inventory.locate(&["network", key]);
    let (pods, services): (Vec<_>, Vec<_>) =
        (network.pod_ranges().collect(), network.service_ranges().collect());
    let mut well_formed = true;
    for (key, ranges) in [("pod_subnets", &pods), ("service_subnets", &services)] {
        if !cidrs::is_well_formed(ranges) {
            well_formed = false;
            // A list that its bad items left empty has been reported already.
            if !ranges.is_empty() || !inventory.is_written(&["network", key, "0"]) {
                let hint = "list one CIDR, or one IPv4 and one IPv6 CIDR";
                findings.error(mistake(
                    at(key),
                    format!("network.{key} needs one CIDR for each IP family"),
                    hint,
                ));
            }
        }
    }
    let faults =
        cidrs::faults(&pods, &services, |range| network.node_prefix_in(range), inventory.hosts.len());
    for Fault { key, message, hint } in faults {
        let written = [key, "pod_subnets", "node_prefix"]
            .into_iter()
            .find(|key| inventory.is_written(&["network", key]));
        findings.error(mistake(at(written.unwrap_or(key)), message, hint));
    }
    for (key, is_set, ipv6) in [
        ("node_prefix", network.node_prefix.is_some(), false),
        ("node_prefix_ipv6", network.node_prefix_ipv6.is_some(), true),
    ] {
        if is_set && well_formed && !families(&pods).contains(&ipv6) {
            let message = format!("network.{key} has no effect without a pod CIDR of its family");
            findings.error(mistake(at(key), message, "remove it"));
        }
    }
    check_kube_proxy(inventory, findings);
    check_plugin(inventory, findings);
    check_dns(inventory, findings);
}

fn check_plugin(inventory: &Inventory, findings: &mut Findings) {
    let (network, at) = (&inventory.network, |key| inventory.locate(&["network", key]));
    for key in ["version", "values"] {
        if network.plugin.add_on().is_none() && inventory.is_written(&["network", key]) {
            findings.error(mistake(
                at(key),
                format!("network.{key} has no effect with this plugin"),
                "remove it",
            ));
        }
    }
    if network.tunnel.is_some() && network.plugin != Plugin::Bridge {
        let hint = "remove it; it is for the `bridge` network, and network.values set up the others";
        findings.error(mistake(at("tunnel"), "network.tunnel has no effect with this plugin", hint));
    }
    if network.allow_unenforced_policies && !network.plugin.ignores_policies() {
        let message = "network.allow_unenforced_policies has no effect with this plugin";
        findings.error(mistake(at("allow_unenforced_policies"), message, "remove it"));
    }
    let is_address = |host: String| host.parse::<std::net::IpAddr>().is_ok();
    if network.plugin == Plugin::Calico
        && !inventory.keeps_in_place("calico")
        && !network.kube_proxy.enabled
        && inventory.cluster.virtual_ip.is_none()
        && !is_address(inventory.cluster.endpoint().host)
        && inventory.control_planes().count() > 1
    {
        let message =
            "without kube-proxy Calico needs the API's IP address, and gets only the first control plane's";
        findings.warn(mistake(
            at("kube_proxy"),
            message,
            "set cluster.virtual_ip, or an IP address as cluster.endpoint",
        ));
    }
    if network.multus && network.plugin == Plugin::None {
        let hint = "list Multus under [addons], with `depends_on` your network";
        findings.error(mistake(at("multus"), "Multus must come after a network that kprov knows", hint));
    }
    if !network.kube_proxy.enabled && matches!(network.plugin, Plugin::Flannel | Plugin::KubeOvn) {
        findings.error(mistake(
            at("kube_proxy"),
            "this network needs kube-proxy",
            "only Cilium and Calico replace it",
        ));
    }
}

fn check_dns(inventory: &Inventory, findings: &mut Findings) {
    let (network, coredns) = (&inventory.network, &inventory.cluster.coredns);
    let is_usable = |address: std::net::IpAddr| {
        network.service_ranges().next().is_none_or(|range| {
            range.contains(&address)
                && range
                    .hosts()
                    .filter(|one| *one != range.network())
                    .nth(1)
                    .is_some_and(|second| address >= second)
        })
    };
    if network.dns_address.is_some_and(|address| !is_usable(address.0)) {
        let hint = "choose one in the first of network.service_subnets, past the API's own";
        findings.error(mistake(
            inventory.locate(&["network", "dns_address"]),
            "the DNS address is no free Service address",
            hint,
        ));
    }
    let at = |key| inventory.locate(&["cluster", "coredns", key]);
    for (zone, _) in coredns.stub_zones.iter().filter(|(_, servers)| servers.is_empty()) {
        findings.error(mistake(
            at("stub_zones"),
            format!("the stub zone {zone} has no server"),
            "list its addresses",
        ));
    }
    for (name, _) in coredns.hosts.iter().filter(|(_, addresses)| addresses.is_empty()) {
        findings.error(mistake(at("hosts"), format!("the name {name} has no address"), "list its addresses"));
    }
    for server in coredns.upstreams.iter().filter(|server| server.0.is_loopback()) {
        findings.error(mistake(
            at("upstreams"),
            format!("{} is CoreDNS itself, which would loop", server.0),
            "name the upstream server",
        ));
    }
}

fn check_kube_proxy(inventory: &Inventory, findings: &mut Findings) {
    let proxy = &inventory.network.kube_proxy;
    let at = |key: &str| inventory.locate(&["network", "kube_proxy", key]);
    if proxy.strict_arp.is_some() && proxy.mode != ProxyMode::Ipvs {
        findings.error(mistake(
            at("strict_arp"),
            "strict_arp has no effect outside IPVS",
            "set mode = \"ipvs\"",
        ));
    }
    if proxy.mode == ProxyMode::Nftables && (1..31).contains(&inventory.cluster.minor()) {
        findings.error(mistake(
            at("mode"),
            "the nftables mode needs Kubernetes 1.31",
            "use iptables or ipvs",
        ));
    }
    if proxy.metrics_address.as_ref().is_some_and(|address| address.host.parse::<std::net::IpAddr>().is_err())
    {
        findings.error(mistake(
            at("metrics_address"),
            "metrics_address needs an IP address",
            "write `0.0.0.0:10249`",
        ));
    }
    for key in ["mode", "strict_arp", "metrics_address", "node_port_addresses"] {
        if !proxy.enabled && inventory.is_written(&["network", "kube_proxy", key]) {
            let message = format!("network.kube_proxy.{key} has no effect while kube-proxy is off");
            findings.warn(mistake(at(key), message, "remove it"));
        }
    }
}
