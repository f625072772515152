//! The KubeletConfiguration: one that the cluster shares, and a patch on top for each host.

use serde_json::{Map, Value, json};

use super::arguments::tls_version;
use crate::diagnostic::Result;
use crate::document::{leaves, without_blanks};
use crate::facts::{Machine, resolver};
use crate::inventory::host::{Check, Swap};
use crate::inventory::patching::{self, Patched};
use crate::inventory::{Host, Inventory, Target};

/// What kubeadm sets by itself, spelt out so that patches have it to work on.
fn base(inventory: &Inventory) -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {
            "anonymous": {"enabled": false},
            "webhook": {"enabled": true},
            "x509": {"clientCAFile": crate::facts::paths::CA},
        },
        "authorization": {"mode": "Webhook"},
        "cgroupDriver": "systemd",
        "clusterDNS": [inventory.pod_dns_address()],
        "clusterDomain": inventory.cluster.domain(),
        "healthzBindAddress": "127.0.0.1",
        "healthzPort": 10248,
        "rotateCertificates": true,
        "staticPodPath": "/etc/kubernetes/manifests",
    })
}

/// The kubelet's own thresholds. Naming one signal turns those of the others off.
pub const HARD_EVICTION: [(&str, &str); 5] = [
    ("memory.available", "100Mi"),
    ("nodefs.available", "10%"),
    ("nodefs.inodesFree", "5%"),
    ("imagefs.available", "15%"),
    ("imagefs.inodesFree", "5%"),
];

fn hard_eviction(host: &Host) -> Value {
    if host.kubelet.eviction_hard.is_empty() {
        return Value::Null;
    }
    let mut thresholds: Value = HARD_EVICTION.into_iter().collect();
    json_patch::merge(&mut thresholds, &json!(host.kubelet.eviction_hard));
    thresholds
}

pub fn of(inventory: &Inventory, host: &Host, resolv_conf: Option<&str>) -> Result<Patched> {
    let (cluster, kubelet) = (&inventory.cluster, &host.kubelet);
    let allows_cgroup_v1 = cluster.minor() >= 35 && host.preflight.ignore.contains(&Check::Cgroups);
    let settings = without_blanks(json!({
        "resolvConf": resolv_conf,
        "maxPods": kubelet.max_pods,
        "systemReserved": kubelet.system_reserved,
        "kubeReserved": kubelet.kube_reserved,
        "evictionHard": hard_eviction(host),
        "evictionSoft": kubelet.eviction_soft,
        "evictionSoftGracePeriod": kubelet.eviction_soft_grace_period,
        "shutdownGracePeriod": kubelet.shutdown_grace_period,
        "shutdownGracePeriodCriticalPods": kubelet.shutdown_grace_period_critical_pods,
        "serverTLSBootstrap": kubelet.rotate_server_certificates.then_some(true),
        "failSwapOn": (host.swap == Swap::Keep).then_some(false),
        "failCgroupV1": allows_cgroup_v1.then_some(false),
        "featureGates": cluster.feature_gates,
        "tlsMinVersion": cluster.tls.min_version.map(tls_version),
        "tlsCipherSuites": cluster.tls.cipher_suites,
    }));
    let mut document = base(inventory);
    json_patch::merge(&mut document, &settings);
    patching::apply(document, host, Target::Kubelet, |_| false)
}

pub fn shared(inventory: &Inventory) -> Result<Value> {
    Ok(of(inventory, &inventory.shared, None)?.document)
}

/// The merge patch that makes this host's file of the stored one, even if that lags behind the inventory.
pub fn host_patch(machine: Machine) -> Result<Value> {
    let resolv_conf = resolver::effective_file(&machine.facts.seen);
    let mut own = of(machine.inventory, machine.host, resolv_conf)?.document;
    // A patch of `address` wins, as it does over every other key.
    if machine.host.kubelet.bind_node_address && !machine.host.is_stand_in() && own["address"].is_null() {
        own["address"] = json!(machine.address());
    }
    let mut patch = leaves::merge_patch(&shared(machine.inventory)?, &own);
    for leaf in leaves::differences(&base(machine.inventory), &own) {
        leaves::set(&mut patch, &leaf.path, leaf.after.unwrap_or_default());
    }
    Ok(patch)
}

pub fn is_empty(patch: &Value) -> bool {
    patch.as_object().is_none_or(Map::is_empty)
}
