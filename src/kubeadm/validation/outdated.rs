//! Feature gates and flags that the inventory's minor no longer has, in keys, arguments and patches.

use std::fmt;

use serde_json::Value;

use super::{Review, removed};
use crate::diagnostic::{Diagnostic, Findings, Location};
use crate::document::{items, strings};
use crate::facts::Machine;
use crate::inventory::{Target, flags};
use crate::kubeadm::config::arguments;
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::phases::KubeadmAddOn;

/// The removed flags whose job one of kprov's keys does.
const SUCCESSORS: [(&str, &str); 3] = [
    ("cloud-provider", "cluster.cloud_provider"),
    ("container-runtime", "`runtime`"),
    ("pod-infra-container-image", "containerd.sandbox_image"),
];

/// A gate or flag that some minor has removed.
#[derive(PartialEq)]
pub struct Removal {
    pub minor: u32,
    /// For a flag. All components share the gates.
    component: Option<Target>,
    name: String,
}

impl fmt::Display for Removal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { minor, component, name } = self;
        match component {
            Some(component) => {
                write!(f, "Kubernetes 1.{minor} removed the flag --{name} of {}", component.name())
            }
            None => write!(f, "Kubernetes 1.{minor} removed the feature gate {name}"),
        }
    }
}

impl Target {
    pub fn removal_of_flag(self, name: &str) -> Option<Removal> {
        Some(Removal { minor: removed::flag(self, name)?, component: Some(self), name: name.into() })
    }

    /// Takes a gate's name, or one item of `--feature-gates`, such as `kube:Name=true`.
    pub fn removal_of_gate(item: &str) -> Option<Removal> {
        let name = item.split('=').next()?.trim();
        let name = name.strip_prefix("kube:").unwrap_or(name).trim();
        Some(Removal { minor: removed::gate(name)?, component: None, name: name.into() })
    }
}

fn in_argument(component: Target, name: &str, value: &str) -> Vec<Removal> {
    match name {
        "feature-gates" | "feature_gates" => value.split(',').filter_map(Target::removal_of_gate).collect(),
        _ => Vec::from_iter(component.removal_of_flag(name)),
    }
}

/// v1beta3 has a table of arguments, v1beta4 a list.
fn in_extra_args(component: Target, arguments: &Value) -> Vec<Removal> {
    let of_list = items(arguments).filter_map(|item| Some((item["name"].as_str()?, &item["value"])));
    let of_table = arguments.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value));
    of_list
        .chain(of_table)
        .flat_map(|(name, value)| in_argument(component, name, value.as_str().unwrap_or_default()))
        .collect()
}

fn in_pod(pod: Target, manifest: &Value) -> Vec<Removal> {
    let own = items(&manifest["spec"]["containers"]).filter(|container| container["name"] == pod.name());
    let words: Vec<&str> =
        own.flat_map(|own| strings(&own["command"]).chain(strings(&own["args"]))).collect();
    let in_word = |(index, word): (usize, &&str)| {
        let flag = word.strip_prefix("--")?;
        let (name, value) = flag.split_once('=').unwrap_or((flag, words.get(index + 1).unwrap_or(&"")));
        Some(in_argument(pod, name, value))
    };
    words.iter().enumerate().filter_map(in_word).flatten().collect()
}

fn in_document(target: Target, document: &Value) -> Vec<Removal> {
    match target {
        Target::Kubelet | Target::KubeProxy => {
            let gates = document["featureGates"].as_object().into_iter().flatten();
            gates.filter_map(|(name, _)| Target::removal_of_gate(name)).collect()
        }
        // The `featureGates` of this document are kubeadm's own.
        Target::KubeadmCluster => [
            ("apiServer", Target::KubeApiserver),
            ("controllerManager", Target::KubeControllerManager),
            ("scheduler", Target::KubeScheduler),
        ]
        .into_iter()
        .flat_map(|(field, pod)| in_extra_args(pod, &document[field]["extraArgs"]))
        .collect(),
        Target::KubeadmInit | Target::KubeadmJoin => {
            in_extra_args(Target::Kubelet, &document["nodeRegistration"]["kubeletExtraArgs"])
        }
        Target::KubeApiserver | Target::KubeControllerManager | Target::KubeScheduler => {
            in_pod(target, document)
        }
        Target::Etcd | Target::Containerd => Vec::new(),
    }
}

fn refuse(machine: Machine, removal: &Removal, at: Location, findings: &mut Findings) {
    if removal.minor <= machine.inventory.cluster.minor() {
        let who = removal.component.map_or("a component".into(), Target::name);
        let successor = SUCCESSORS.iter().find(|(flag, _)| *flag == removal.name.replace('_', "-"));
        let successor = successor.map(|(_, key)| format!("; {key} takes its place")).unwrap_or_default();
        let hint = format!("take it out, since {who} does not start with it{successor}");
        findings.error(Diagnostic::new(removal.to_string()).at(at).hint(hint));
    }
}

/// What a patch brings in, at the first patch that does. The keys' own gates and flags are reported at the keys.
pub(super) fn check_patches(review: &mut Review, target: Target) {
    let (machine, patched) = (review.machine, review.patched);
    let is_idle = Target::PODS.contains(&target) && !machine.host.is_control_plane()
        || target == Target::KubeProxy && !KubeadmAddOn::KubeProxy.is_wanted(machine.inventory);
    if is_idle {
        return;
    }
    let of_keys = in_document(target, &patched.base);
    for removal in in_document(target, &patched.document).iter().filter(|one| !of_keys.contains(one)) {
        let first =
            patched.trace.iter().find(|applied| in_document(target, &applied.result).contains(removal));
        if let Some(applied) = first {
            refuse(machine, removal, applied.patch.location.clone(), review.findings);
        }
    }
}

pub(super) fn check_cluster_keys(review: &mut Review) {
    let (machine, inventory) = (review.machine, review.machine.inventory);
    for name in inventory.cluster.feature_gates.keys() {
        if let Some(removal) = Target::removal_of_gate(name) {
            refuse(machine, &removal, inventory.locate(&["cluster", "feature_gates", name]), review.findings);
        }
    }
    // etcd's feature gates are its own.
    for component in arguments::of_all(inventory, Stage::Off).iter().filter(|one| one.pod != Target::Etcd) {
        for (name, value) in flags::pairs(component.written) {
            for removal in in_argument(component.pod, name, value) {
                let at = inventory.locate(&["cluster", component.key, "args", name]);
                refuse(machine, &removal, at, review.findings);
            }
        }
    }
}

/// The kubelet of a dedicated etcd host gets none of `kubelet.args`.
pub(super) fn check_kubelet_args(machine: Machine, findings: &mut Findings) {
    let host = machine.host;
    for (name, value) in flags::pairs(&host.kubelet.args).filter(|_| !host.is_dedicated_etcd()) {
        for removal in in_argument(Target::Kubelet, name, value) {
            let at = machine.inventory.locate_setting(host, &["kubelet", "args", name]);
            refuse(machine, &removal, at, findings);
        }
    }
}
