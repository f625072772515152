//! The live values that have a key of their own in the inventory.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::{LiveCluster, LiveHost, Offer};
use crate::diagnostic::{Diagnostic, Result};
use crate::document::strings;
use crate::facts::view::Node;
use crate::inventory::cluster::{Etcd, EtcdDeployment};
use crate::inventory::host::{ContainerRuntime, Role};
use crate::inventory::taint::Taint;
use crate::inventory::values::Endpoint;
use crate::inventory::{Host, Target};
use crate::kubeadm::config::arguments;
use crate::kubeadm::phases::KubeadmAddOn;
use crate::kubeadm::tasks::{foreign_dns, stored};
use crate::resource::containerd::{DUMP, config, layout};
use crate::resource::{crio, loopback};

/// Sets a host setting where `differs` gives any node another value than the inventory does.
pub fn follow_nodes(
    offer: &mut Offer,
    live: &LiveCluster,
    key: &str,
    both: impl Fn(&Host, &LiveHost, Node) -> Result<[Value; 2]>,
) -> Result<()> {
    let (inventory, mut values, mut differs) = (offer.inventory()?, Vec::new(), false);
    for (host, node) in live.nodes() {
        let [meant, live] = both(inventory.host(&host.name)?, host, node)?;
        differs |= meant != live;
        values.push((host.name.as_str(), live));
    }
    if differs { offer.set_for_hosts(key, &values) } else { Ok(()) }
}

/// `names_members` is set where the inventory is to say which hosts run etcd.
fn roles(host: &LiveHost, node: Option<Node>, names_members: bool) -> Vec<Role> {
    let mut roles = match node {
        None => return vec![Role::Etcd],
        Some(_) if !host.is_control_plane() => vec![Role::Worker],
        Some(node) if node.taints().contains(&Taint::control_plane()) => vec![Role::ControlPlane],
        Some(_) => vec![Role::ControlPlane, Role::Worker],
    };
    roles.extend((names_members && host.facts.runs_etcd_service()).then_some(Role::Etcd));
    roles
}

pub fn hosts(offer: &mut Offer, live: &LiveCluster) -> Result<()> {
    for host in live.hosts.iter().filter(|host| host.name != host.listed_as) {
        offer.rename_host(&host.listed_as, &host.name)?;
    }
    let inventory = offer.inventory()?;
    let names_members = inventory.etcd_hosts().next().is_some()
        || live.hosts.iter().any(|host| host.facts.runs_etcd_service() != host.is_control_plane());
    // With the roles, since neither is valid without the other.
    follow_etcd(offer, &inventory.cluster.etcd, live)?;
    for host in &live.hosts {
        let (listed, roles) =
            (inventory.host(&host.name)?, roles(host, live.view.node(&host.name), names_members));
        if roles.len() != listed.roles.len() || !roles.iter().all(|role| listed.roles.contains(role)) {
            offer.set(&["hosts", &host.name, "roles"], json!(roles))?;
        }
        let meant = match listed.address {
            Some(address) => vec![address.0],
            None => host.facts.addresses_for(listed, host.address.is_ipv6()),
        };
        if !meant.contains(&host.address) || listed.address.is_none() && host.facts.runs_etcd_service() {
            offer.set(&["hosts", &host.name, "ssh", "host"], json!(listed.ssh.host))?;
            offer.set(&["hosts", &host.name, "address"], json!(host.address))?;
        }
    }
    follow_nodes(offer, live, "runtime", |listed, host, node| {
        Ok([listed.runtime, host.runtime(node)?].map(|one| json!(one)))
    })?;
    follow_nodes(offer, live, "swap", |listed, host, _| {
        Ok([
            json!(listed.swap),
            if host.seen.printed("swap")?.is_empty() { json!(listed.swap) } else { json!("keep") },
        ])
    })?;
    follow_nodes(offer, live, "taints", |listed, _, node| {
        let present: Vec<&Taint> =
            listed.taints.iter().filter(|taint| node.taints().contains(taint)).collect();
        Ok([json!(listed.taints), json!(present)])
    })?;
    for (key, program) in [
        ("containerd.version", "containerd"),
        ("crio.version", "crio"),
        ("runc.version", "runc"),
        ("crictl.version", "crictl"),
        ("helm.version", "helm"),
    ] {
        follow_nodes(offer, live, key, |listed, host, _| {
            let asked = crate::document::leaves::get(&json!(listed), &key.split('.').collect::<Vec<_>>())
                .cloned()
                .unwrap_or_default();
            let installed = host.facts.installed.get(program).filter(|_| !asked.is_null());
            // A tool that the host does without would have to be downloaded.
            let absent = if ["crictl", "helm"].contains(&program) { Value::Null } else { asked.clone() };
            Ok([asked, installed.map_or(absent, |installed| json!(installed.version))])
        })?;
    }
    // A distribution's build of these may not know its version, so the key goes, and what is installed stays.
    follow_nodes(offer, live, "cni_plugins.version", |listed, host, _| {
        let (asked, installed) = (listed.cni_plugins.version, host.facts.installed.get("cni-plugins"));
        Ok([json!(asked), json!(asked.filter(|asked| installed.is_none_or(|own| own.version == *asked)))])
    })
}

fn sandbox_image(host: &LiveHost, node: Node) -> Result<Option<String>> {
    if host.runtime(node)? == ContainerRuntime::CriO {
        return Ok(crio::loaded_sandbox(&host.seen));
    }
    Ok(layout::sandbox_image_in(&config::parse(&host.seen.printed(DUMP)?, DUMP)?).map(String::from))
}

/// The names that an API server's certificate gets anyway, on one control plane or another.
fn usual_names(live: &LiveCluster, has_balancer: bool) -> BTreeSet<String> {
    let (networking, endpoint) = (&live.stored["networking"], live.stored["controlPlaneEndpoint"].as_str());
    let domain = networking["dnsDomain"].as_str().unwrap_or_default();
    let mut names =
        BTreeSet::from(["kubernetes", "kubernetes.default", "kubernetes.default.svc"].map(String::from));
    names.insert(format!("kubernetes.default.svc.{domain}"));
    let services = networking["serviceSubnet"]
        .as_str()
        .and_then(|ranges| ranges.split(',').next()?.parse::<IpNet>().ok());
    names.extend(
        services
            .and_then(|range| range.hosts().find(|one| *one != range.network()))
            .map(|first| first.to_string()),
    );
    names.extend(
        endpoint.and_then(|text| Endpoint::try_from(text.to_owned()).ok()).map(|endpoint| endpoint.host),
    );
    names.extend(has_balancer.then(|| "127.0.0.1".into()));
    let planes = live.hosts.iter().filter(|host| host.is_control_plane());
    names.extend(planes.flat_map(|host| [host.name.clone(), host.address.to_string()]));
    names
}

pub fn cluster(offer: &mut Offer, live: &LiveCluster) -> Result<()> {
    let (inventory, stored) = (offer.inventory()?, &live.stored);
    let (cluster, lead) = (&inventory.cluster, &live.hosts[0]);
    let version = stored["kubernetesVersion"].as_str().unwrap_or_default().trim_start_matches('v');
    if let Some((host, node)) =
        live.nodes().find(|(_, node)| node.version().is_none_or(|own| own.to_string() != version))
    {
        let error = Diagnostic::new(format!(
            "the node runs {}, and the control plane {version}",
            node.version().unwrap_or_default()
        ));
        return Err(error.hint("finish that upgrade first").on(&host.listed_as));
    }
    offer.follow("cluster.kubernetes", cluster.kubernetes, version)?;
    let port = arguments::running(&lead.manifest(Target::KubeApiserver))
        .get("secure-port")
        .and_then(|port| port.parse().ok());
    let own = Endpoint { host: lead.address.to_string(), port: port.or(Some(6443)) };
    offer.follow("cluster.api_server.port", cluster.api_port(), own.port)?;
    // kubeadm without an endpoint gives out its first control plane's address.
    offer.follow(
        "cluster.endpoint",
        cluster.endpoint(),
        stored["controlPlaneEndpoint"].as_str().map_or(own.to_string(), String::from),
    )?;
    offer.follow("cluster.virtual_ip", cluster.virtual_ip.is_some().then_some(true), Value::Null)?;
    let proxy_access = live.view.entry("kube-proxy", "kubeconfig.conf");
    let has_balancer = live.hosts.iter().any(|host| host.facts.has.balancer_pod)
        || proxy_access.is_some_and(loopback::is_used_by);
    offer.follow("cluster.node_balancer", cluster.node_balancer, has_balancer)?;
    offer.follow("cluster.domain", cluster.domain(), &stored["networking"]["dnsDomain"])?;
    offer.follow("cluster.image_repository", cluster.image_repository(), &stored["imageRepository"])?;
    // An adopted key stays in its own file, which an argument names.
    offer.follow("cluster.encrypt_secrets", cluster.encrypt_secrets == Some(true), false)?;
    let usual = usual_names(live, has_balancer);
    let unusual = strings(&stored["apiServer"]["certSANs"]).filter(|name| !usual.contains(*name));
    let names: BTreeSet<&str> = cluster.cert_sans.iter().map(|name| &**name).chain(unusual).collect();
    if names.len() > cluster.cert_sans.len() {
        offer.set(&["cluster", "cert_sans"], json!(names))?;
    }
    let inventory = offer.inventory()?;
    follow_nodes(offer, live, "containerd.sandbox_image", |listed, host, node| {
        let meant = crate::kubeadm::config::expected_sandbox(&inventory, listed);
        Ok([json!(meant), json!(sandbox_image(host, node)?.unwrap_or(meant))])
    })
}

/// What runs in the cluster goes on as it is, and the inventory says nothing of it.
pub fn network(offer: &mut Offer, live: &LiveCluster) -> Result<()> {
    let (inventory, stored) = (offer.inventory()?, &live.stored);
    let (network, coredns) = (&inventory.network, &inventory.cluster.coredns);
    offer.follow("network.plugin", network.plugin, "none")?;
    for key in [
        "addons",
        "network.version",
        "network.values",
        "network.multus",
        "network.tunnel",
        "network.depends_on",
        "network.calico",
        "network.metallb",
        "cluster.cloud_controller",
        "cluster.coredns.hosts",
        "cluster.coredns.rewrites",
        "cluster.coredns.replicas",
        "cluster.coredns.upstreams",
        "cluster.coredns.stub_zones",
    ] {
        offer.follow(key, true, Value::Null)?;
    }
    for (key, meant, live) in
        [("pod", &network.pod_subnets, "podSubnet"), ("service", &network.service_subnets, "serviceSubnet")]
    {
        // Without a pod range of kubeadm's, a patch takes the inventory's away.
        if let Some(ranges) = stored["networking"][live].as_str() {
            offer.follow(&format!("network.{key}_subnets"), meant, ranges.split(',').collect::<Vec<_>>())?;
        }
    }
    let is_kubeadms = live.service_address("kube-dns").is_some()
        && stored["dns"]["disabled"] != true
        && !live.view.object("Deployment", "coredns").is_some_and(foreign_dns::is_kubesprays);
    if !is_kubeadms && KubeadmAddOn::Coredns.is_wanted(&inventory) {
        let skipped: Vec<&str> =
            inventory.cluster.skip_phases.iter().map(|phase| &**phase).chain(["addon/coredns"]).collect();
        offer.set(&["cluster", "skip_phases"], json!(skipped))?;
    }
    offer.follow(
        "cluster.coredns.image_repository",
        &coredns.image_repository,
        &stored["dns"]["imageRepository"],
    )?;
    offer.follow("cluster.coredns.image_tag", &coredns.image_tag, &stored["dns"]["imageTag"])?;
    let address = live.service_address("kube-dns").or(live.service_address("coredns"));
    let meant = offer.inventory()?.network;
    offer.follow("network.dns_address", meant.dns_address(), address.or(meant.kubeadm_dns_address()))?;

    if live.view.object("DaemonSet", "kube-proxy").is_none() {
        return offer.follow(
            "network.kube_proxy",
            json!({"enabled": KubeadmAddOn::KubeProxy.is_wanted(&inventory)}),
            json!({"enabled": false}),
        );
    }
    let (proxy, config) =
        (&network.kube_proxy, live.view.stored(stored::KUBE_PROXY.0, stored::KUBE_PROXY.1)?);
    let mode = config["mode"].as_str().filter(|mode| !mode.is_empty()).unwrap_or("iptables");
    offer.follow("network.kube_proxy.enabled", proxy.enabled, true)?;
    offer.follow("network.kube_proxy.mode", proxy.mode, mode)?;
    match mode {
        "ipvs" => offer.follow(
            "network.kube_proxy.strict_arp",
            proxy.strict_arp.unwrap_or(true),
            config["ipvs"]["strictARP"] == true,
        ),
        _ => offer.follow("network.kube_proxy.strict_arp", proxy.strict_arp, Value::Null),
    }
}

fn follow_etcd(offer: &mut Offer, meant: &Etcd, live: &LiveCluster) -> Result<()> {
    let stored = &live.stored["etcd"];
    let services: Vec<&LiveHost> = live.hosts.iter().filter(|host| host.facts.runs_etcd_service()).collect();
    let deployment = if services.is_empty() { EtcdDeployment::Pod } else { EtcdDeployment::Host };
    offer.follow("cluster.etcd.deployment", meant.deployment, deployment)?;
    let installed =
        services.first().and_then(|host| host.facts.installed.get("etcd")).map(|etcd| etcd.version);
    offer.follow("cluster.etcd.version", meant.version, installed.filter(|_| meant.version.is_some()))?;
    offer.follow(
        "cluster.etcd.image_repository",
        &meant.image_repository,
        &stored["local"]["imageRepository"],
    )?;
    offer.follow("cluster.etcd.image_tag", &meant.image_tag, &stored["local"]["imageTag"])
}

/// Fails unless the API servers' etcd is the inventory's.
pub fn check_etcd(offer: &Offer, live: &LiveCluster) -> Result<()> {
    let (inventory, stored) = (offer.inventory()?, &live.stored["etcd"]);
    let services = live.hosts.iter().filter(|host| host.facts.runs_etcd_service()).count();
    if stored["external"].is_null() || inventory.cluster.etcd.external.is_some() && services == 0 {
        return Ok(());
    }
    let listed =
        inventory.etcd_members().filter_map(|host| Some(crate::text::https_url(host.address?.0, 2379)));
    let (listed, endpoints): (BTreeSet<String>, BTreeSet<String>) =
        (listed.collect(), strings(&stored["external"]["endpoints"]).map(String::from).collect());
    if services == endpoints.len() && listed == endpoints {
        return Ok(());
    }
    Err(Diagnostic::new(format!(
        "etcd is at {}, which are not the inventory's etcd hosts",
        crate::text::joined(endpoints, ", ")
    ))
    .hint("list every host that runs a member, or name an etcd of somebody else's in cluster.etcd.external"))
}
