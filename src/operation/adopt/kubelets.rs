//! Making the inventory give each kubelet the settings that it runs with.

use serde_json::{Value, json};

use super::plain::follow_nodes;
use super::{LiveCluster, LiveHost, Offer};
use crate::diagnostic::{Diagnostic, Result};
use crate::document::leaves::{self, Difference};
use crate::facts::{paths, resolver};
use crate::inventory::Inventory;
use crate::kubeadm::config::kubelet;
use crate::kubeadm::tasks::stored;

const KEYS: [(&str, &str); 9] = [
    ("max_pods", "maxPods"),
    ("system_reserved", "systemReserved"),
    ("kube_reserved", "kubeReserved"),
    ("eviction_hard", "evictionHard"),
    ("eviction_soft", "evictionSoft"),
    ("eviction_soft_grace_period", "evictionSoftGracePeriod"),
    ("shutdown_grace_period", "shutdownGracePeriod"),
    ("shutdown_grace_period_critical_pods", "shutdownGracePeriodCriticalPods"),
    ("rotate_server_certificates", "serverTLSBootstrap"),
];

/// Without the zeroes that kubeadm spells out, and what is set for each node anyway.
fn running(host: &LiveHost) -> Result<Value> {
    let (config, mut kept) = (host.kubelet_config()?, json!({}));
    if config["cgroupDriver"] == "cgroupfs" {
        let error = Diagnostic::new("the kubelet uses the cgroupfs driver, and kprov sets up only systemd's");
        return Err(error.hint("drain the node and change its driver first").on(&host.listed_as));
    }
    for (path, value) in leaves::of(&config) {
        let is_zero =
            *value == "0s" || *value == "" || path[0] == "logging" && [json!(0), json!("0")].contains(value);
        if !is_zero && path != ["containerRuntimeEndpoint"] {
            leaves::set(&mut kept, &path, value.clone());
        }
    }
    Ok(kept)
}

fn meant(inventory: &Inventory, host: &LiveHost) -> Result<Value> {
    Ok(kubelet::of(inventory, inventory.host(&host.name)?, resolver::effective_file(&host.facts.seen))?
        .document)
}

/// Whether the kubelet does the same without this field.
fn restates_default(path: &[String], value: &Value, minor: u32) -> bool {
    let defaults = json!({
        "address": "0.0.0.0",
        "containerLogMaxFiles": 5,
        "containerLogMaxSize": "10Mi",
        "enforceNodeAllocatable": ["pods"],
        "eventRecordQPS": if minor >= 27 { 50 } else { 5 },
        "failSwapOn": true,
        "maxParallelImagePulls": 1,
        "maxPods": 110,
        "podPidsLimit": -1,
        "readOnlyPort": 0,
        "resolvConf": "/etc/resolv.conf",
    });
    leaves::get(&defaults, path) == Some(value)
}

fn left(inventory: &Inventory, live: &LiveCluster, host: &LiveHost) -> Result<Vec<Difference>> {
    let differences = leaves::differences(&meant(inventory, host)?, &running(host)?).into_iter();
    // A kubelet gets what is stored, unless the inventory says otherwise.
    let shared = live.view.stored(stored::KUBELET.0, stored::KUBELET.1)?;
    let pulls_side_by_side = running(host)?["serializeImagePulls"] == false;
    let linked_ca = live.stored["certificatesDir"].as_str().map(|folder| json!(format!("{folder}/ca.crt")));
    let is_real = |leaf: &Difference| match (&leaf.before, &leaf.after) {
        (Some(before), after) if *before == paths::CA && *after == linked_ca => false,
        (None, Some(after)) if leaf.path == ["address"] && *after == json!(host.address) => false,
        (None, Some(after)) => {
            !restates_default(&leaf.path, after, inventory.cluster.minor())
                || leaves::get(&shared, &leaf.path).is_some_and(|stored| stored != after)
                || pulls_side_by_side && leaf.path == ["maxParallelImagePulls"]
        }
        (Some(before), Some(after)) => !leaves::equivalent(&json!({"it": before}), &json!({"it": after})),
        (_, None) => leaf.path != ["resolvConf"],
    };
    Ok(differences.filter(is_real).collect())
}

/// What holds for this node alone, though no other is there to differ from it.
fn is_personal(leaf: &Difference, host: &LiveHost) -> bool {
    let value = leaf.after.as_ref().and_then(Value::as_str).unwrap_or_default();
    leaf.path == ["providerID"]
        || value.contains(&host.name)
        || value.parse().is_ok_and(|address| host.facts.interface_at(address).is_some())
}

pub fn settings(offer: &mut Offer, live: &LiveCluster) -> Result<()> {
    follow_nodes(offer, live, "kubelet.bind_node_address", |listed, host, _| {
        let binds = running(host)?["address"] == json!(host.address);
        Ok([listed.kubelet.bind_node_address, binds].map(|is_on| json!(is_on.then_some(true))))
    })?;
    for (key, field) in KEYS {
        let inventory = offer.inventory()?;
        follow_nodes(offer, live, &format!("kubelet.{key}"), |_, host, _| {
            let own = running(host)?[field].clone();
            let is_same = left(&inventory, live, host)?.iter().all(|leaf| leaf.path[0] != field);
            Ok([if is_same { own.clone() } else { json!("another") }, own])
        })?;
    }
    // Each in the widest layer that it fits, so that new nodes get it too.
    let nodes: Vec<&LiveHost> = live.nodes().map(|(host, _)| host).collect();
    let workers = nodes.iter().copied().filter(|host| !host.is_control_plane()).collect();
    let single = nodes.iter().map(|host| (vec!["hosts", host.name.as_str()], vec![*host]));
    let mut inventory = offer.inventory()?;
    for (layer, hosts) in
        [(vec!["all"], nodes.clone()), (vec!["roles", "worker"], workers)].into_iter().chain(single)
    {
        let each = hosts.iter().map(|host| left(&inventory, live, host)).collect::<Result<Vec<_>>>()?;
        let mut patch = json!({});
        let fits =
            |leaf: &&Difference| layer[0] == "hosts" || !hosts.iter().any(|host| is_personal(leaf, host));
        for leaf in each.iter().take(1).flatten().filter(fits) {
            if each
                .iter()
                .all(|own| own.iter().any(|other| other.path == leaf.path && other.after == leaf.after))
            {
                leaves::set(&mut patch, &leaf.path, leaf.after.clone().unwrap_or_default());
            }
        }
        if patch != json!({}) {
            offer.patch(&layer, "kubelet", "merge", patch)?;
            inventory = offer.inventory()?;
        }
    }
    Ok(())
}
