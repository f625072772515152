//! The settings of CoreDNS with which it would not start, or which the API server would refuse.

use serde_json::Value;

use super::types::is_quantity;
use crate::diagnostic::{Diagnostic, Findings};
use crate::document::leaves;
use crate::facts::pod::quantity;
use crate::inventory::Inventory;
use crate::inventory::coredns::Operator;
use crate::kubeadm::{corefile, dns_pods};

/// The plugins of kubeadm's zone `.`, and `hosts`. CoreDNS takes each once, or heeds only one.
const TAKEN: &str = "cache errors forward health hosts kubernetes loadbalance loop prometheus ready reload";

pub fn check(inventory: &Inventory, findings: &mut Findings) {
    let coredns = &inventory.cluster.coredns;
    let mistake = |key: &[&str], message: String, hint: &str| {
        Diagnostic::new(message).at(inventory.locate(&[&["cluster", "coredns"], key].concat())).hint(hint)
    };
    for text in &coredns.plugins {
        for line in corefile::directives_in(text).iter().filter_map(|lines| lines.first()) {
            if let Some(name) =
                line.split([' ', '\t', '{']).next().filter(|name| TAKEN.split(' ').any(|one| one == *name))
            {
                let hint =
                    "use cluster.coredns.forward, stub_zones or hosts, or edit that block in the ConfigMap";
                findings.error(mistake(
                    &["plugins", text],
                    format!("the plugin {name} is kubeadm's or kprov's to write"),
                    hint,
                ));
            }
        }
    }
    if coredns.forward.force_tcp && coredns.forward.prefer_udp {
        findings.error(mistake(
            &["forward"],
            "prefer_udp has no effect beside force_tcp".into(),
            "keep one of the two",
        ));
    }
    for (index, one) in coredns.tolerations.iter().enumerate() {
        let exists = one.operator == Some(Operator::Exists);
        if exists && one.value.as_ref().is_some_and(|value| !value.is_empty()) || !exists && one.key.is_none()
        {
            let message = "a toleration has a key, or else the operator Exists and no value".into();
            findings.error(mistake(&["tolerations", &index.to_string()], message, "correct it"));
        }
    }
    let pods = dns_pods::reconcile(&dns_pods::standard(), &Value::Null, &dns_pods::wanted(coredns));
    for (key, value) in leaves::of(&pods["resources"]) {
        let (text, at) = (value.as_str().unwrap_or_default(), ["resources", &key[0], &key[1]]);
        let limit = pods["resources"]["limits"][&key[1]].as_str().filter(|limit| is_quantity(limit));
        if !is_quantity(text) {
            findings.error(mistake(&at, format!("`{text}` is no quantity"), "write it as `500m` or `1Gi`"));
        } else if let Some(limit) = limit.filter(|limit| quantity(text) > quantity(limit)) {
            let message = format!("CoreDNS requests {text} of {}, and its limit is {limit}", key[1]);
            findings.error(mistake(&at, message, "raise cluster.coredns.resources.limits"));
        }
    }
    // Kubernetes sets labels of its own.
    let own = || coredns.node_selector.iter().filter(|(key, _)| !key.contains("kubernetes.io/"));
    if !inventory.hosts.values().any(|host| own().all(|(key, value)| host.labels.get(key) == Some(value))) {
        let message =
            "no host has the labels of cluster.coredns.node_selector, so CoreDNS may have no node".into();
        findings.warn(mistake(&["node_selector"], message, "give them to a host, under `labels`"));
    }
}
