//! kubespray's CoreDNS, whose Deployment kubeadm's replaces. The Corefile, the Service and the replica count stay.

use serde_json::{Value, json};

use crate::diagnostic::{Diagnostic, Result};
use crate::document::{items, leaves};
use crate::inventory::cluster::CoreDns;
use crate::kubeadm::dns_pods;
use crate::shell::Script;
use crate::text::joined;

pub fn is_kubesprays(deployment: &Value) -> bool {
    deployment["metadata"]["labels"]["addonmanager.kubernetes.io/mode"].is_string()
}

fn pod(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]
}

/// Refuses a Deployment that has what CoreDNS needs, and that kubeadm's and the inventory lack.
pub fn check(deployment: &Value, coredns: &CoreDns) -> Result<()> {
    let wanted = dns_pods::wanted(coredns);
    const TOLERATED: [&str; 3] =
        ["CriticalAddonsOnly", "node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
    let (pod, text) = (pod(deployment), |value: &Value| value.as_str().unwrap_or("any").to_owned());
    let volumes = items(&pod["volumes"]).filter(|volume| volume["configMap"]["name"] != "coredns");
    let files = items(&pod["volumes"]).flat_map(|volume| items(&volume["configMap"]["items"]));
    let labels = pod["nodeSelector"].as_object().into_iter().flatten();
    let mut lost = Vec::from_iter(volumes.map(|volume| format!("the volume {}", text(&volume["name"]))));
    lost.extend(
        files.filter(|file| file["key"] != "Corefile").map(|file| format!("the file {}", text(&file["key"]))),
    );
    lost.extend(
        labels
            .filter(|(key, value)| *key != "kubernetes.io/os" && wanted["nodeSelector"][key] != **value)
            .map(|(key, _)| format!("the node selector {key}")),
    );
    let taints = items(&pod["tolerations"])
        .filter(|one| items(&wanted["tolerations"]).all(|own| own != *one))
        .map(|toleration| text(&toleration["key"]));
    lost.extend(
        taints.filter(|key| !TOLERATED.contains(&key.as_str())).map(|key| format!("the toleration of {key}")),
    );
    lost.extend(
        items(&pod["containers"])
            .skip(1)
            .map(|container| format!("the container {}", text(&container["name"]))),
    );
    if lost.is_empty() {
        return Ok(());
    }
    Err(Diagnostic::new(format!("CoreDNS would lose {}, as kubeadm's Deployment has none", joined(lost, ", ")))
        .hint("give cluster.coredns its node_selector, tolerations and hosts, do without the rest, or keep addon/coredns in cluster.skip_phases"))
}

pub fn warning(deployment: &Value) -> String {
    let container = &pod(deployment)["containers"][0];
    format!(
        "kubeadm's Deployment replaces the one of {}: its memory limit is 170Mi, not {}, unless cluster.coredns.resources sets one, and it has its own affinity",
        container["image"].as_str().unwrap_or_default(),
        container["resources"]["limits"]["memory"].as_str().unwrap_or("none"),
    )
}

/// Puts these objects back as they were. The script needs `kube`.
pub fn put_back<'a>(objects: impl Iterator<Item = &'a Value>) -> Script {
    let as_written = |object: &Value| {
        let mut object = object.clone();
        leaves::remove(&mut object, &["metadata", "resourceVersion"]);
        object
    };
    let list =
        json!({"apiVersion": "v1", "kind": "List", "items": objects.map(as_written).collect::<Vec<_>>()});
    Script::new(r#"printf %s "$list" | kube replace -f -"#).with("list", list)
}
