use super::mistake;
use crate::diagnostic::Findings;
use crate::inventory::Inventory;
use crate::inventory::cluster::VipProvider;

pub fn check(inventory: &Inventory, findings: &mut Findings) {
    check_endpoint(inventory, findings);
    check_etcd(inventory, findings);
}

fn check_endpoint(inventory: &Inventory, findings: &mut Findings) {
    let cluster = &inventory.cluster;
    let at = |path: &[&str]| inventory.locate(&[&["cluster"], path].concat());
    for (other, is_set) in
        [("endpoint", cluster.endpoint.is_some()), ("node_balancer", cluster.node_balancer)]
    {
        if is_set && cluster.virtual_ip.is_some() {
            let message = format!("cluster.{other} and cluster.virtual_ip are two ways to the API");
            findings.error(mistake(
                at(&["virtual_ip"]),
                message,
                "keep one; a DNS name for the VIP goes in cert_sans",
            ));
        }
    }
    let Some(vip) = &cluster.virtual_ip else { return };
    for host in inventory.hosts.values().filter(|host| host.address == Some(vip.address)) {
        let message = format!("the VIP is {}'s own address", host.name);
        findings.error(mistake(
            at(&["virtual_ip", "address"]),
            message,
            "choose an unused address on the control planes' segment",
        ));
    }
    if inventory
        .network
        .service_ranges()
        .next()
        .is_some_and(|range| range.addr().is_ipv6() != vip.address.0.is_ipv6())
    {
        findings.error(mistake(
            at(&["virtual_ip", "address"]),
            "the VIP is of another IP family than the nodes",
            "use the family of `address`",
        ));
    }
    let of_others = match vip.provider {
        VipProvider::Keepalived => {
            vec![
                ("image", vip.image.is_some()),
                ("bgp", vip.bgp.is_some()),
                ("services", vip.services),
                ("env", !vip.env.is_empty()),
            ]
        }
        VipProvider::KubeVip => vec![("router_id", vip.router_id.is_some())],
    };
    for (idle, _) in of_others.into_iter().filter(|(_, is_set)| *is_set) {
        findings.error(mistake(
            at(&["virtual_ip", idle]),
            format!("virtual_ip.{idle} has no effect with this provider"),
            "remove it",
        ));
    }
    for name in vip.env.keys().filter(|name| OWN_KUBE_VIP_SETTINGS.split(' ').any(|own| own == &***name)) {
        findings.error(mistake(
            at(&["virtual_ip", "env", name]),
            format!("kprov sets kube-vip's {name} itself"),
            "remove it, and use the other keys of cluster.virtual_ip",
        ));
    }
}

const OWN_KUBE_VIP_SETTINGS: &str = "address port vip_interface vip_subnet vip_nodename cp_namespace cp_enable \
    vip_arp vip_leaderelection svc_enable bgp_enable bgp_routerid bgp_as bgp_peers";

fn check_etcd(inventory: &Inventory, findings: &mut Findings) {
    let etcd = &inventory.cluster.etcd;
    let is_on_every_control_plane_alone =
        inventory.hosts.values().all(|host| host.has_etcd_role() == host.is_control_plane());
    for host in inventory.etcd_hosts() {
        let mut refuse = |key, message: &str, hint| {
            findings.error(mistake(
                inventory.locate(&["hosts", &host.name, key]),
                format!("{}: {message}", host.name),
                hint,
            ));
        };
        if !etcd.is_service() && !host.is_dedicated_etcd() && !is_on_every_control_plane_alone {
            refuse(
                "roles",
                "as a pod, etcd runs on every control plane, or on hosts that run nothing else",
                "set cluster.etcd.deployment = \"host\", which lets any host be a member",
            );
        }
        if host.address.is_none() && host.is_dedicated_etcd() && !etcd.is_service() {
            refuse("address", "an etcd host needs its `address`", "set it; the API servers are given it");
        }
        if etcd.external.is_some() {
            refuse("roles", "cluster.etcd.external names another etcd", "keep one of the two");
        }
    }
    if let Some(external) = &etcd.external {
        let at = |key| inventory.locate(&["cluster", "etcd", key]);
        if external.endpoints.is_empty()
            || external.endpoints.iter().any(|url| !url.0.starts_with("https://"))
        {
            findings.error(mistake(
                at("external"),
                "an external etcd needs https:// endpoints",
                "write `https://192.0.2.5:2379`",
            ));
        }
        if !etcd.args.is_empty() {
            findings.error(mistake(
                at("args"),
                "cluster.etcd.args has no effect on an external etcd",
                "remove it",
            ));
        }
    }
    let at = |key| inventory.locate(&["cluster", "etcd", key]);
    for host in inventory.etcd_members().filter(|host| etcd.is_service() && host.address.is_none()) {
        let message = format!("{}: with etcd on the host, each member needs its `address`", host.name);
        // `adopt` fills it in, so only preflight refuses.
        findings.warn(mistake(
            inventory.locate(&["hosts", &host.name]),
            message,
            "set it before `apply`, or let `adopt` find it",
        ));
    }
    let idle = [
        ("deployment", etcd.is_service() && etcd.external.is_some()),
        ("version", !etcd.is_service() && etcd.version.is_some()),
        ("image_repository", etcd.is_service() && etcd.image_repository.is_some()),
        ("image_tag", etcd.is_service() && etcd.image_tag.is_some()),
    ];
    for (key, _) in idle.into_iter().filter(|(_, is_idle)| *is_idle) {
        findings.error(mistake(
            at(key),
            format!("cluster.etcd.{key} has no effect on this kind of etcd"),
            "remove it",
        ));
    }
    if inventory.etcd_members().count() == 2 {
        findings.warn(mistake(
            inventory.locate(&["hosts"]),
            "etcd with two members stops when either does",
            "use one, three or five",
        ));
    }
}
