//! The control plane's arguments: those that the inventory writes, and those that its settings call for.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::api_server;
use crate::document::items;
use crate::inventory::Inventory;
use crate::inventory::cluster::{Args, TlsVersion};
use crate::kubeadm::encryption::Stage;
use crate::text::joined;

pub struct Flag {
    pub name: &'static str,
    pub value: String,
    /// The inventory's key that calls for it.
    pub setting: &'static str,
}

pub struct Component<'a> {
    /// Its table in `[cluster]`.
    pub key: &'static str,
    pub written: &'a Args,
    pub derived: Vec<Flag>,
}

impl Component<'_> {
    pub fn set(&mut self, setting: &'static str, name: &'static str, value: Option<impl ToString>) {
        let value = value.map(|value| value.to_string()).filter(|value| !value.is_empty());
        self.derived.extend(value.map(|value| Flag { name, value, setting }));
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        let derived = self.derived.iter().map(|flag| (flag.name, flag.value.as_str()));
        derived.chain(self.written.iter().map(|(name, value)| (&**name, value.0.as_str())))
    }

    pub fn extra_args(&self, inventory: &Inventory) -> Value {
        encode(inventory, self.all())
    }
}

/// The arguments in a static pod's manifest.
pub fn running(manifest: &Value) -> BTreeMap<String, String> {
    let flags =
        crate::kubeadm::tasks::static_pod::command(manifest).filter_map(|word| word.strip_prefix("--"));
    flags
        .map(|flag| flag.split_once('=').unwrap_or((flag, "true")))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

/// v1beta3 has a table of arguments, v1beta4 a list.
pub fn encode<'a>(inventory: &Inventory, arguments: impl Iterator<Item = (&'a str, &'a str)>) -> Value {
    let arguments: BTreeMap<&str, &str> = arguments.collect();
    match super::is_v1beta4(inventory) {
        true => arguments.iter().map(|(name, value)| json!({"name": name, "value": value})).collect(),
        false => json!(arguments),
    }
}

pub fn find<'a>(component: &'a Value, name: &str) -> Option<&'a str> {
    let arguments = &component["extraArgs"];
    items(arguments)
        .find(|item| item["name"] == name)
        .map_or(&arguments[name], |item| &item["value"])
        .as_str()
}

pub fn tls_version(version: TlsVersion) -> &'static str {
    if version == TlsVersion::V12 { "VersionTLS12" } else { "VersionTLS13" }
}

/// The API server, the controller manager, the scheduler and etcd.
pub fn of_all(inventory: &Inventory, stage: Stage) -> [Component<'_>; 4] {
    let (cluster, network) = (&inventory.cluster, &inventory.network);
    let new = |key, written| Component { key, written, derived: Vec::new() };
    let mut api = new("api_server", &cluster.api_server.args);
    let mut manager = new("controller_manager", &cluster.controller_manager.args);
    let mut scheduler = new("scheduler", &cluster.scheduler.args);
    let mut etcd = new("etcd", &cluster.etcd.args);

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
        let name = match (network.pod_subnets.len(), range.addr().is_ipv6()) {
            (1, _) => "node-cidr-mask-size",
            (_, false) => "node-cidr-mask-size-ipv4",
            (_, true) => "node-cidr-mask-size-ipv6",
        };
        let standard = if range.addr().is_ipv6() { 64 } else { 24 };
        manager.set(
            "network.node_prefix",
            name,
            Some(network.node_prefix_in(range)).filter(|bits| *bits != standard),
        );
    }
    api_server::derive(&cluster.api_server, stage, &mut api);
    [api, manager, scheduler, etcd]
}
