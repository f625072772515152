//! Patches for the control plane's pods.
//!
//! kubeadm applies them. They are first tried here on an outline of the pod, to
//! find mistakes early and to learn which lists an append has to create.

use serde_json::{Value, json};

use crate::diagnostic::Result;
use crate::facts::Machine;
use crate::inventory::patching::{self, Patched};
use crate::inventory::{Host, Target};

/// What lies below these differs with kubeadm's version and the host.
const OPAQUE: [&str; 10] = [
    "/metadata/annotations/kubeadm.kubernetes.io",
    "/spec/securityContext/",
    "/spec/volumes/",
    "/spec/containers/0/command/",
    "/spec/containers/0/volumeMounts/",
    "/spec/containers/0/resources/requests/",
    "/spec/containers/0/livenessProbe",
    "/spec/containers/0/readinessProbe",
    "/spec/containers/0/startupProbe",
    "/spec/containers/0/ports",
];

pub fn patched(host: &Host, pod: Target) -> Result<Patched> {
    let name = pod.name();
    let mut outline = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "kube-system", "labels": {"component": name, "tier": "control-plane"}},
        "spec": {
            "containers": [{
                "name": name, "image": name, "imagePullPolicy": "IfNotPresent", "command": [name],
                "resources": {"requests": {}}, "volumeMounts": [],
            }],
            "hostNetwork": true, "priority": 2_000_001_000, "priorityClassName": "system-node-critical",
            "securityContext": {}, "volumes": [],
        },
    });
    if matches!(pod, Target::KubeApiserver | Target::Etcd) {
        outline["metadata"]["annotations"] = json!({});
    }
    let is_opaque =
        |path: &str| OPAQUE.iter().any(|below| path.strip_prefix(below).is_some_and(|rest| rest != "-"));
    patching::apply(outline, host, pod, is_opaque)
}

/// kubeadm has the kubelet make a folder below /usr for the controller manager, which does not start without it.
pub fn for_read_only_usr(machine: Machine, pod: Target) -> Option<Value> {
    let mut flags = machine.inventory.cluster.controller_manager.args.keys();
    let is_due = pod == Target::KubeControllerManager
        && machine.facts.has.no_room_for_flexvolumes
        && flags.all(|flag| &**flag != "flex-volume-plugin-dir");
    let volume = json!({"name": "flexvolume-dir", "hostPath": {"path": "/var/lib/kubelet/volumeplugins"}});
    is_due.then(|| json!({"spec": {"volumes": [volume]}}))
}
