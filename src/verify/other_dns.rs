//! A cluster DNS that kubeadm does not manage, such as kubespray's CoreDNS or a chart's.

use serde_json::Value;

use crate::facts::view::{ClusterView, is_rolled_out};
use crate::health::expectations::{Expectations, NO_NETWORK};
use crate::health::{Check, Verdict};
use crate::inventory::Inventory;
use crate::kubeadm::phases::KubeadmAddOn;

/// Its Deployment, known by kubeadm's name or by the label that DNS Services select.
pub fn find<'a>(inventory: &Inventory, view: &'a ClusterView) -> Option<&'a Value> {
    let is_dns = |one: &&Value| {
        one["metadata"]["name"] == "coredns"
            || one["spec"]["template"]["metadata"]["labels"]["k8s-app"] == "kube-dns"
    };
    view.all("Deployment").find(is_dns).filter(|_| !KubeadmAddOn::Coredns.is_wanted(inventory))
}

pub fn name(deployment: &Value) -> &str {
    deployment["metadata"]["name"].as_str().unwrap_or_default()
}

pub fn check(deployment: &Value, expected: &Expectations) -> Check {
    let name = name(deployment);
    match is_rolled_out(deployment) {
        false if !expected.has_pod_network => Check::new("coredns", Verdict::Skipped, NO_NETWORK),
        is_up => Check::of(
            "coredns",
            Vec::from_iter((!is_up).then(|| format!("the Deployment {name} is not rolled out"))),
            "rolled out; kprov does not manage it",
        ),
    }
}
