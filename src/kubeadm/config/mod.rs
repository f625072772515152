//! kubeadm's documents, built as data from the inventory and then patched.

mod api_server;
pub mod arguments;
mod cluster;
mod component;
pub mod component_files;
pub mod credential_providers;
pub mod files;
pub mod kubelet;
pub mod kubelet_flags;
mod node;
mod pods;

use serde_json::{Value, json};

pub use self::cluster::{cluster, cluster_with_local_etcd, kube_proxy};
pub use self::node::{
    JoinSecrets, ignored_preflight_errors, init, join, kubelet_labels, may_be_kubelet_label,
};
use super::encryption::Stage;
use crate::diagnostic::Result;
use crate::facts::Machine;
use crate::inventory::patching::Patched;
use crate::inventory::{Host, Inventory, Target};
use crate::resource::containerd;
use crate::resource::release::Program;

fn is_v1beta4(inventory: &Inventory) -> bool {
    inventory.cluster.minor() >= 31
}

fn of_kind(inventory: &Inventory, kind: &str, fields: Value) -> Value {
    let version = if is_v1beta4(inventory) { "kubeadm.k8s.io/v1beta4" } else { "kubeadm.k8s.io/v1beta3" };
    let mut document = json!({"apiVersion": version, "kind": kind});
    json_patch::merge(&mut document, &crate::document::without_blanks(fields));
    document
}

/// What a target's document would be on a blank host, for `check` and `explain`.
pub fn patched(machine: Machine, target: Target) -> Result<Patched> {
    let Machine { inventory, host, .. } = machine;
    match target {
        Target::Kubelet => kubelet::of(inventory, host, None),
        Target::KubeProxy => kube_proxy(inventory),
        Target::KubeadmCluster => cluster(inventory, Stage::Off),
        Target::KubeadmInit => init(machine),
        Target::KubeadmJoin => join(machine, &JoinSecrets::placeholders()),
        Target::Containerd => {
            let sandbox = expected_sandbox(inventory, host);
            containerd::configure(&json!({}), host, Program::Containerd.version(machine), &sandbox, false)
                .map(|built| built.0)
        }
        pod => pods::patched(host, pod),
    }
}

/// The documents that the whole cluster shares.
pub fn shared(inventory: &Inventory, stage: Stage) -> Result<Vec<Value>> {
    let mut documents = vec![cluster(inventory, stage)?.document, kubelet::shared(inventory)?];
    if super::phases::KubeadmAddOn::KubeProxy.is_wanted(inventory) {
        documents.push(kube_proxy(inventory)?.document);
    }
    Ok(documents)
}

/// What `kubeadm init` and its phases read on this control plane.
pub fn for_init(machine: Machine, stage: Stage) -> Result<String> {
    let (first, rest) = (init(machine)?.document, shared(machine.inventory, stage)?);
    crate::document::to_yaml_stream([&first].into_iter().chain(&rest))
}

/// What a phase of `kubeadm init` reads on this host, with `cluster` as its ClusterConfiguration.
pub fn with_cluster(machine: Machine, cluster: &Value) -> Result<String> {
    crate::document::to_yaml_stream([&init(machine)?.document, cluster])
}

/// What the phases for etcd read on this host.
pub fn with_local_etcd(machine: Machine, more_arguments: &[(&str, &str)]) -> Result<String> {
    with_cluster(machine, &cluster_with_local_etcd(machine.inventory, more_arguments)?)
}

/// The sandbox image as far as it is known with no kubeadm to ask.
pub fn expected_sandbox(inventory: &Inventory, host: &Host) -> String {
    let tag = match inventory.cluster.minor() {
        ..=24 => "3.7",
        25 => "3.8",
        26..=30 => "3.9",
        31..=33 => "3.10",
        34..=35 => "3.10.1",
        _ => "3.10.2",
    };
    let standard = || format!("{}/pause:{tag}", inventory.cluster.image_repository());
    host.containerd.sandbox_image.as_ref().map_or_else(standard, ToString::to_string)
}
