//! The control plane's arguments: those that the inventory writes, and those that its settings call for.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{api_server, component_files};
use crate::document::items;
use crate::inventory::Inventory;
use crate::inventory::cluster::TlsVersion;
use crate::inventory::flags::{self, Args};
use crate::inventory::patch::Target;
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
    pub pod: Target,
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
        derived.chain(flags::pairs(self.written))
    }

    /// What kubeadm's configuration can hold, and the values that a patch must append.
    /// Before 1.31 it has one value for a flag, and from then on kubeadm sorts a repeated flag's values.
    fn split(&self, inventory: &Inventory) -> [Vec<(&str, &str)>; 2] {
        let (mut held, mut appended) = (Vec::from_iter(self.all().take(self.derived.len())), Vec::new());
        for (name, values) in self.written {
            let count =
                if super::is_v1beta4(inventory) && values.iter().is_sorted() { usize::MAX } else { 1 };
            held.extend(values.iter().take(count).map(|value| (&**name, value)));
            appended.extend(values.iter().skip(count).map(|value| (&**name, value)));
        }
        [held, appended]
    }

    pub fn extra_args(&self, inventory: &Inventory) -> Value {
        let [held, _] = self.split(inventory);
        encode(inventory, held.into_iter())
    }

    /// The JSON patch for the pod, if `extra_args` cannot hold every value.
    pub fn appending_patch(&self, inventory: &Inventory) -> Option<Value> {
        let [_, appended] = self.split(inventory);
        let add = |(name, value): &(&str, &str)| json!({"op": "add", "path": "/spec/containers/0/command/-", "value": format!("--{name}={value}")});
        (!appended.is_empty()).then(|| appended.iter().map(add).collect())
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
    let mut arguments: Vec<(&str, &str)> = arguments.collect();
    arguments.sort_by_key(|(name, _)| *name);
    match super::is_v1beta4(inventory) {
        true => arguments.iter().map(|(name, value)| json!({"name": name, "value": value})).collect(),
        false => arguments.into_iter().collect(),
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
