//! The control plane's arguments: those that the inventory writes, and those that its settings call for.

use std::collections::BTreeMap;

use serde_json::Value;

pub use super::component::{Component, encode};
use super::{api_server, component_files};
use crate::document::items;
use crate::facts::static_pod::StaticPod;
use crate::inventory::cluster::TlsVersion;
use crate::inventory::{Inventory, Target, cidrs};
use crate::kubeadm::encryption::Stage;
use crate::text::joined;

/// The arguments in a static pod's manifest.
pub fn running(manifest: &Value) -> BTreeMap<String, String> {
    let command = StaticPod::of(manifest).command;
    command
        .iter()
        .filter_map(|word| word.strip_prefix("--"))
        .map(|flag| flag.split_once('=').unwrap_or((flag, "true")))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

pub fn find<'a>(component: &'a Value, name: &str) -> Option<&'a str> {
    let arguments = &component["extraArgs"];
    items(arguments)
        .find(|item| item["name"] == name)
        .map_or(&arguments[name], |item| &item["value"])
        .as_str()
}

/// The controller manager's flag for the size of a node's pod CIDR in a single stack.
pub const NODE_PREFIX: &str = "node-cidr-mask-size";

pub fn node_prefix_flag(ipv6: bool) -> &'static str {
    if ipv6 { "node-cidr-mask-size-ipv6" } else { "node-cidr-mask-size-ipv4" }
}

pub fn tls_version(version: TlsVersion) -> &'static str {
    if version == TlsVersion::V12 { "VersionTLS12" } else { "VersionTLS13" }
}

/// The API server, the controller manager, the scheduler and etcd.
pub fn of_all(inventory: &Inventory, stage: Stage) -> [Component<'_>; 4] {
    let (cluster, network) = (&inventory.cluster, &inventory.network);
    let new = |key, pod, written| Component { key, pod, written, derived: Vec::new() };
    let mut api = new("api_server", Target::KubeApiserver, &cluster.api_server.args);
    let mut manager =
        new("controller_manager", Target::KubeControllerManager, &cluster.controller_manager.args);
    let mut scheduler = new("scheduler", Target::KubeScheduler, &cluster.scheduler.args);
    let mut etcd = new("etcd", Target::Etcd, &cluster.etcd.args);

    let gates = joined(cluster.feature_gates.iter().map(|(name, on)| format!("{name}={on}")), ",");
    let ciphers = joined(&cluster.tls.cipher_suites, ",");
    for component in [&mut api, &mut manager, &mut scheduler] {
        component.set("cluster.feature_gates", "feature-gates", Some(&gates));
        component.set("cluster.tls", "tls-min-version", cluster.tls.min_version.map(tls_version));
        component.set("cluster.tls", "tls-cipher-suites", Some(&ciphers));
    }
    etcd.set("cluster.tls", "cipher-suites", Some(&ciphers));
    // 1.2 is etcd's own minimum, and its older releases lack the argument.
    etcd.set(
        "cluster.tls",
        "tls-min-version",
        (cluster.tls.min_version == Some(TlsVersion::V13)).then_some("TLS1.3"),
    );

    for range in network.pod_ranges() {
        let standard = cidrs::standard_node_prefix(range);
        // kubeadm reads only the family's own flag, and else judges by the standard size. Where that passes, a
        // single stack has the plain flag, as running clusters do.
        let is_plain = network.pod_subnets.len() == 1 && cidrs::shares(range, standard).is_some();
        let name = if is_plain { NODE_PREFIX } else { node_prefix_flag(range.addr().is_ipv6()) };
        manager.set(
            "network.node_prefix",
            name,
            Some(network.node_prefix_in(range)).filter(|bits| *bits != standard),
        );
    }
    manager.set("cluster.cloud_provider", "cloud-provider", cluster.cloud_provider.map(|_| "external"));
    let config = cluster
        .scheduler
        .config
        .as_ref()
        .map(|_| component_files::path(Target::KubeScheduler, component_files::SCHEDULER_CONFIG));
    scheduler.set("cluster.scheduler.config", "config", config);
    // The pod gets it through kubeadm's own setting, which also mounts it.
    etcd.set(
        "cluster.etcd.data_dir",
        "data-dir",
        cluster.etcd.data_dir.as_ref().filter(|_| cluster.etcd.is_service()),
    );
    api_server::derive(&cluster.api_server, stage, &mut api);
    [api, manager, scheduler, etcd]
}
