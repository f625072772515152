use super::mistake;
use crate::diagnostic::Findings;
use crate::document::leaves;
use crate::inventory::Inventory;
use crate::inventory::network::Plugin;

pub fn check(inventory: &Inventory, findings: &mut Findings) {
    let refuse = &mut |key: &str, problem: &str, hint: &str| {
        let at = inventory.locate(&key.split('.').collect::<Vec<_>>());
        findings.error(mistake(at, format!("{key} {problem}"), hint));
    };
    let network = &inventory.network;
    if !network.depends_on.is_empty() && network.plugin.add_on().is_none() {
        refuse("network.depends_on", "has no effect on a pod network that is no add-on", "remove it");
    }
    let vip = inventory.cluster.virtual_ip.as_ref();
    for (key, bgp) in [
        ("network.metallb.bgp", network.metallb.bgp.as_ref()),
        ("cluster.virtual_ip.bgp", vip.and_then(|vip| vip.bgp.as_ref())),
    ] {
        if bgp.is_some_and(|bgp| bgp.peers.is_empty()) {
            refuse(key, "has no peer, so nothing would be announced", "add a router to `peers`");
        }
    }
    if vip.is_some_and(|vip| vip.bgp.is_some() && vip.address.0.is_ipv6()) {
        refuse(
            "cluster.virtual_ip.bgp",
            "needs IPv4, since a node's address is its router ID",
            "announce the address by NDP",
        );
    }
    if vip.is_some_and(|vip| vip.services) && inventory.addons.contains_key("metallb") {
        refuse("cluster.virtual_ip.services", "and MetalLB would announce the same Services", "keep one");
    }
    check_calico(inventory, refuse);
    check_metallb(inventory, refuse);
}

fn check_calico(inventory: &Inventory, refuse: &mut impl FnMut(&str, &str, &str)) {
    let (network, calico) = (&inventory.network, &inventory.network.calico);
    if network.plugin != Plugin::Calico && (calico.encapsulation.is_some() || calico.bgp.is_some()) {
        return refuse(
            "network.calico",
            "has no effect with this pod network",
            "set network.plugin = \"calico\"",
        );
    }
    if inventory.keeps_in_place("calico") && (calico.encapsulation.is_some() || calico.bgp.is_some()) {
        return refuse(
            "network.calico",
            "has no effect on a Calico that is kept in place",
            "edit its IPPool and BGP objects",
        );
    }
    if network.has_ipv6() && calico.encapsulation.is_some_and(|kind| kind.name().starts_with("IPIP")) {
        refuse("network.calico.encapsulation", "cannot be IPIP with IPv6", "use \"vxlan\" or \"none\"");
    }
    let values = network.values.clone().into();
    for (field, is_set) in [("ipPools", calico.encapsulation.is_some()), ("bgp", calico.runs_bgp())] {
        if is_set && leaves::get(&values, &["installation", "calicoNetwork", field]).is_some() {
            refuse(
                "network.calico",
                &format!("and network.values both set Calico's `{field}`"),
                "keep one of the two",
            );
        }
    }
    let peers = || calico.bgp.iter().flat_map(|bgp| &bgp.peers);
    for (name, peer) in peers() {
        let key = format!("network.calico.bgp.peers.{name}");
        if peer.multihop {
            refuse(
                &format!("{key}.multihop"),
                "has no effect on Calico, which reaches any router",
                "remove it",
            );
        }
        if network
            .metallb
            .bgp
            .iter()
            .flat_map(|bgp| bgp.peers.values())
            .any(|other| other.address == peer.address)
        {
            refuse(
                &key,
                "is MetalLB's peer too, and a router takes one session from each node",
                "give MetalLB another router, or pools with no `bgp`",
            );
        }
    }
}

fn check_metallb(inventory: &Inventory, refuse: &mut impl FnMut(&str, &str, &str)) {
    let (network, metallb) = (&inventory.network, &inventory.network.metallb);
    let is_installed = inventory.addons.get("metallb").is_some_and(|add_on| add_on.is_from_catalogue());
    if !is_installed && (!metallb.pools.is_empty() || metallb.bgp.is_some()) {
        return refuse("network.metallb", "has no effect by itself", "add `metallb = true` under [addons]");
    }
    let hosts = inventory.hosts.values().flat_map(|host| {
        [host.address, host.secondary_address]
            .into_iter()
            .flatten()
            .map(|own| (format!("{}'s address", host.name), own.0, own.0))
    });
    let vip =
        inventory.cluster.virtual_ip.iter().map(|vip| ("the VIP".to_owned(), vip.address.0, vip.address.0));
    let ranges = network
        .pod_ranges()
        .chain(network.service_ranges())
        .map(|range| (format!("the cluster's CIDR {range}"), range.network(), range.broadcast()));
    let mut taken: Vec<_> = hosts.chain(vip).chain(ranges).collect();
    for (name, pool) in &metallb.pools {
        let key = format!("network.metallb.pools.{name}.addresses");
        if pool.addresses.is_empty() {
            refuse(&key, "is empty", "add a CIDR or a range");
        }
        for range in &pool.addresses {
            if let Some((what, ..)) = taken.iter().find(|(_, first, last)| range.overlaps(*first, *last)) {
                refuse(&key, &format!("overlaps {what}"), "give the pool addresses that nothing else has");
            }
            let (first, last) = range.ends();
            taken.push((format!("the pool {name}"), first, last));
        }
    }
}
