//! Settings that cannot change on a live cluster. Each is refused with its reason, before any change.

use serde_json::Value;

use super::config::{self, arguments};
use super::encryption::Stage;
use super::etcd::storage;
use super::tasks::stored;
use crate::diagnostic::{Diagnostic, Findings, Result};
use crate::document::{self, leaves};
use crate::facts::{ClusterView, Machine, Survey, paths};
use crate::inventory::network::Plugin;
use crate::inventory::{Inventory, Target};
use crate::text::joined;

const HINT: &str = "put the value back, or build a new cluster";
const REJOIN: &str = "put the value back, or `kprov remove` the host and let it join again";
const ETCD_DATA_DIR: &str = "cluster.etcd.data_dir";

/// The inventory's key, its path in the ClusterConfiguration, and the reason.
const FIXED: [(&str, &str, &str); 3] = [
    ("network.service_subnets", "networking.serviceSubnet", "every Service has its address from that CIDR"),
    ("network.pod_subnets", "networking.podSubnet", "a node keeps the pod CIDR that it was given"),
    ("cluster.domain", "networking.dnsDomain", "it is part of every service account token and running pod"),
];

/// Hosts that are `leaving` need not fit the inventory.
pub fn check(survey: &Survey, leaving: &[String], findings: &mut Findings) {
    if !survey.has_cluster() {
        return;
    }
    if let Err(error) = check_cluster(survey, findings) {
        findings.error(error);
    }
    survey
        .machines()
        .filter(|machine| machine.facts.is_node() && !leaving.contains(&machine.host.name))
        .for_each(|machine| check_node(machine, findings));
}

fn refusal(key: &str, from: &str, to: &str, reason: &str) -> Diagnostic {
    Diagnostic::new(format!("{key} cannot change from {from} to {to} on a live cluster"))
        .caused_by(reason)
        .hint(HINT)
}

/// From the API or, while that is down, from the host that ran init.
fn live_config(survey: &Survey) -> Result<Value> {
    if let Some(view) = &survey.view {
        return view.stored("kubeadm-config", "ClusterConfiguration");
    }
    let files = survey.control_plane_machines().map(|machine| machine.facts.seen.text(paths::KUBEADM_CONFIG));
    let mut documents = files.flat_map(|text| document::from_yaml_stream(&text, "").unwrap_or_default());
    Ok(documents.find(|document| document["kind"] == "ClusterConfiguration").unwrap_or_default())
}

fn check_cluster(survey: &Survey, findings: &mut Findings) -> Result<()> {
    let inventory = survey.inventory;
    let (live, wanted) = (live_config(survey)?, config::cluster(inventory, Stage::Off)?.document);
    let mut compare = |key: &str, from: Option<&str>, to: Option<&str>, reason| {
        if from != to && !live.is_null() {
            let error = refusal(key, from.unwrap_or("the default"), to.unwrap_or("the default"), reason);
            let error =
                if key == ETCD_DATA_DIR { error.hint(storage::way_to_move(inventory)) } else { error };
            findings.error(error.at(inventory.locate(&key.split('.').collect::<Vec<_>>())));
        }
    };
    let [from, to] = [&live, &wanted].map(|config| {
        if config["etcd"]["external"].is_null() { "the control planes" } else { "other hosts" }
    });
    compare(
        "etcd's place",
        Some(from),
        Some(to),
        "its data would stay behind; move it with `kprov etcd backup` and `restore`",
    );
    if from == to {
        let [from, to] = [&live, &wanted].map(|config| &config["etcd"]["local"]);
        compare(
            ETCD_DATA_DIR,
            storage::data_dir_in(from),
            storage::data_dir_in(to),
            "etcd would start empty",
        );
        compare(
            "cluster.etcd.args.wal-dir",
            arguments::find(from, "wal-dir"),
            arguments::find(to, "wal-dir"),
            "etcd would start empty",
        );
    }
    for (key, path, reason) in FIXED {
        let path: Vec<&str> = path.split('.').collect();
        let [from, to] = [&live, &wanted].map(|config| leaves::get(config, &path).and_then(Value::as_str));
        compare(key, from, to, reason);
    }
    // An adopted cluster may have had no endpoint.
    if let Some(from) = live["controlPlaneEndpoint"].as_str().filter(|_| survey.view.is_none()) {
        let to = wanted["controlPlaneEndpoint"].as_str();
        compare("cluster.endpoint", Some(from), to, "it moves only while the API answers");
    }
    let [from, to] =
        [&live, &wanted].map(|config| arguments::find(&config["apiServer"], "encryption-provider-config"));
    if from.is_some_and(|file| file != paths::ENCRYPTION) {
        compare(
            "cluster.api_server.args.encryption-provider-config",
            from,
            to,
            "Secrets are encrypted with the key in that file",
        );
    }
    for range in inventory.network.pod_ranges() {
        let flag = arguments::node_prefix_flag(range.addr().is_ipv6());
        let [from, to] = [&live, &wanted].map(|config| {
            [flag, arguments::NODE_PREFIX]
                .into_iter()
                .find_map(|name| arguments::find(&config["controllerManager"], name))
        });
        let is_own = |bits: &&str| !super::defaults::is_default(Target::KubeControllerManager, flag, bits);
        let (from, to) = (from.filter(is_own), to.filter(is_own));
        compare("network.node_prefix", from, to, "a node keeps the pod CIDR that it was given");
    }
    if let Some(view) = &survey.view
        && let Some(plugin) = stored::record(view, stored::NETWORK)?["plugin"].as_str()
    {
        let wanted = serde_json::json!(inventory.network.plugin);
        let recorded = stored::record(view, stored::NETWORK)?;
        let own = inventory.network.own_dns_address();
        compare(
            "network.dns_address",
            recorded["dns_address"].as_str(),
            own.map(|address| address.to_string()).as_deref(),
            "running pods ask the old one",
        );
        if !only_changes_hands(inventory, view, plugin) {
            compare("network.plugin", Some(plugin), wanted.as_str(), "running pods would lose their network");
        }
    }
    Ok(())
}

/// Whether the network that runs is being taken over, or is left again after that has failed.
fn only_changes_hands(inventory: &Inventory, view: &ClusterView, recorded: &str) -> bool {
    [("calico", "calico-node"), ("cilium", "cilium")].into_iter().any(|(name, daemon_set)| {
        let plugin = inventory.network.plugin;
        let is_taken = recorded == "none" && plugin.add_on() == Some(name) && inventory.keeps_in_place(name);
        let is_left = recorded == name
            && plugin == Plugin::None
            && view.object("ConfigMap", &format!("kprov-addon.{name}")).is_none();
        (is_taken || is_left) && view.object("DaemonSet", daemon_set).is_some()
    })
}

fn check_node(machine: Machine, findings: &mut Findings) {
    let cluster = &machine.inventory.cluster;
    let node = machine.survey.node(machine.name());
    let joined_as =
        document::from_yaml(&machine.facts.seen.text(paths::KUBEADM_CONFIG), "").unwrap_or_default();
    let mut refuse = |key, from: &str, to: &str, reason, hint| {
        if from != to {
            findings.error(refusal(key, from, to, reason).hint(hint).on(machine.name()));
        }
    };

    refuse(
        "runtime",
        machine.running_runtime().name(),
        machine.host.runtime.name(),
        "its pods run in the old one",
        REJOIN,
    );
    if machine.host.is_dedicated_etcd() {
        let [from, to] = [machine.facts.runs_etcd_service(), cluster.etcd.is_service()]
            .map(|is_service| if is_service { "host" } else { "pod" });
        refuse(
            "cluster.etcd.deployment",
            from,
            to,
            "move its data with `kprov etcd backup` and `restore`",
            HINT,
        );
    }
    if let Some(addresses) =
        node.map(|node| node.addresses()).filter(|addresses| !addresses.is_empty() && !machine.is_moving())
    {
        let (from, to) = (joined(addresses, ","), joined(machine.addresses(), ","));
        refuse("the node's address", &from, &to, "a node keeps its IP families", REJOIN);
    }
    if let Some((from, to)) =
        node.and_then(|node| node.provider_id()).zip(machine.host.provider_id.as_deref())
    {
        refuse("provider_id", from, to, "a Node keeps its first", REJOIN);
    }
    let endpoint =
        [&joined_as, &joined_as["controlPlane"]].map(|table| &table["localAPIEndpoint"]["bindPort"]);
    if let Some(port) = endpoint.iter().find_map(|port| port.as_u64()) {
        let to = cluster.api_port().to_string();
        refuse(
            "cluster.api_server.port",
            &port.to_string(),
            &to,
            "every kubeconfig in the cluster names it",
            HINT,
        );
    }
}
