//! Making the inventory give the very control plane that is running.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{LiveCluster, LiveHost, Offer};
use crate::diagnostic::Result;
use crate::document::{self, items, leaves};
use crate::facts::Observation;
use crate::inventory::Target;
use crate::kubeadm::config::{self, arguments};
use crate::kubeadm::defaults;
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::etcd::service;
use crate::kubeadm::static_pod;
use crate::kubeadm::tasks::{pod_comparison, stored};

/// In the order of `arguments::of_all`: each pod, its table in the inventory, and its place in the ClusterConfiguration.
const COMPONENTS: [(Target, &str, &str); 4] = [
    (Target::KubeApiserver, "api_server", "/apiServer"),
    (Target::KubeControllerManager, "controller_manager", "/controllerManager"),
    (Target::KubeScheduler, "scheduler", "/scheduler"),
    (Target::Etcd, "etcd", "/etcd/local"),
];

/// What kubeadm writes out when nobody has set it.
const DEFAULTS: [(&str, &str); 5] = [
    ("caCertificateValidityPeriod", "87600h0m0s"),
    ("certificateValidityPeriod", "8760h0m0s"),
    ("certificatesDir", "/etc/kubernetes/pki"),
    ("encryptionAlgorithm", "RSA-2048"),
    ("timeoutForControlPlane", "4m0s"),
];

/// The API server's arguments whose value is that of a key.
const KEYS_OF_ARGUMENTS: [(&str, &str); 2] =
    [("service-node-port-range", "node_port_range"), ("event-ttl", "event_ttl")];

/// These follow from keys of the inventory, in a form of kprov's own.
const DERIVED: [&str; 7] =
    ["apiVersion", "controlPlaneEndpoint", "certSANs", "endpoints", "disabled", "extraArgs", "extraVolumes"];

/// Goes by what runs, since somebody may have edited a manifest and not the stored configuration.
fn running(live: &LiveCluster, pod: Target) -> BTreeMap<String, String> {
    match live.hosts.iter().find(|host| pod == Target::Etcd && host.facts.runs_etcd_service()) {
        Some(host) => {
            let settings = host.facts.etcd_settings().into_iter();
            settings.filter_map(|(variable, value)| Some((service::argument_of(&variable)?, value))).collect()
        }
        None => arguments::running(&live.hosts[0].manifest(pod)),
    }
}

pub fn arguments(offer: &mut Offer, live: &LiveCluster) -> Result<()> {
    // A setting that would give another argument, such as a file in another place, gives way to plain arguments.
    for (component, (pod, ..)) in arguments::of_all(&offer.inventory()?, Stage::Off).iter().zip(COMPONENTS) {
        let running = running(live, pod);
        for flag in component
            .derived
            .iter()
            .filter(|flag| !running.is_empty() && running.get(flag.name) != Some(&flag.value))
        {
            let key = if flag.setting.starts_with("api_server.") {
                format!("cluster.{}", flag.setting)
            } else {
                flag.setting.into()
            };
            offer.follow(&key, true, Value::Null)?;
        }
    }
    for (component, (pod, key, _)) in
        arguments::of_all(&offer.inventory()?, Stage::Off).iter().zip(COMPONENTS)
    {
        let running = running(live, pod);
        for name in component.written.keys().filter(|name| !running.contains_key(&***name)) {
            offer.set(&["cluster", key, "args", name], Value::Null)?;
        }
        // What else a pod needs shows once kubeadm has made its manifest.
        let is_service = pod == Target::Etcd && live.hosts.iter().any(|host| host.facts.runs_etcd_service());
        for (name, value) in &running {
            let is_written = component.written.keys().any(|own| **own == **name);
            let is_needed = is_written || is_service && !defaults::is_idle(pod, name, &running);
            let is_given = |(own, given)| own == name && defaults::plain(given) == defaults::plain(value);
            if is_needed && !component.all().any(is_given) {
                set_argument(offer, key, name, value)?;
            }
        }
        // They would be a new mount. The files that the pod reads now stay where they are.
        let volumes = &live.hosts[0].manifest(pod)["spec"]["volumes"];
        if pod != Target::Etcd && items(volumes).all(|volume| volume["name"] != "kprov-files") {
            offer.set(&["cluster", key, "files"], Value::Null)?;
        }
    }
    Ok(())
}

/// Under the key that is for it, if there is one, and with a number or a switch as TOML has them.
fn set_argument(offer: &mut Offer, component: &str, name: &str, text: &str) -> Result<()> {
    let typed = serde_json::from_str(defaults::plain(text))
        .ok()
        .filter(|value: &Value| value.is_boolean() || value.is_i64());
    let (argument, value) = (["cluster", component, "args", name], typed.unwrap_or(text.into()));
    match KEYS_OF_ARGUMENTS.iter().find(|(own, _)| component == "api_server" && *own == name) {
        Some((_, key)) => {
            offer.set(&argument, Value::Null).and(offer.set(&["cluster", component, key], text.into()))
        }
        None => offer.set(&argument, value),
    }
}

fn add_volumes(offer: &mut Offer, place: &str, volumes: impl Iterator<Item = Value>) -> Result<()> {
    let cluster = config::cluster(&offer.inventory()?, Stage::Off)?.document;
    let known = cluster.pointer(&format!("{place}/extraVolumes")).unwrap_or(&Value::Null);
    let new = volumes.filter(|volume| items(known).all(|other| other["name"] != volume["name"]));
    let operations =
        new.map(|volume| json!({"op": "add", "path": format!("{place}/extraVolumes/-"), "value": volume}));
    offer.patch(&["all"], "kubeadm-cluster", "json", operations.collect())
}

/// What has no key of its own becomes a patch.
pub fn the_rest(offer: &mut Offer, live: &LiveCluster) -> Result<()> {
    let inventory = offer.inventory()?;
    let mut patch = json!({});
    // Each control plane gets a certificate of its own for an etcd that kprov manages.
    let client = live.stored["etcd"]["external"]["certFile"].as_str();
    let has_own_client = inventory.cluster.etcd.external.is_none()
        && client.is_some_and(pod_comparison::is_kubesprays_etcd_client);
    for leaf in leaves::differences(&config::cluster(&inventory, Stage::Off)?.document, &live.stored) {
        let is_default = |(key, value): &(&str, &str)| {
            leaf.before.is_none() && leaf.path.ends_with(&[(*key).into()]) && leaf.after == Some(json!(value))
        };
        let is_of_client = has_own_client && leaf.path.starts_with(&["etcd".into(), "external".into()]);
        if !DEFAULTS.iter().any(is_default)
            && !is_of_client
            && !leaf.path.iter().any(|key| DERIVED.contains(&key.as_str()))
        {
            leaves::set(&mut patch, &leaf.path, leaf.after.unwrap_or_default());
        }
    }
    offer.patch(&["all"], "kubeadm-cluster", "merge", patch)?;
    for (.., place) in COMPONENTS {
        add_volumes(
            offer,
            place,
            live.stored.pointer(&format!("{place}/extraVolumes")).into_iter().flat_map(items).cloned(),
        )?;
    }

    let (running, mut patch) = (live.view.stored(stored::KUBE_PROXY.0, stored::KUBE_PROXY.1)?, json!({}));
    let wanted = config::kube_proxy(&inventory)?.document;
    for (path, value) in
        leaves::of(&wanted).into_iter().filter(|(path, _)| running.is_object() && *path != ["mode"])
    {
        let own = leaves::get(&running, &path).cloned().unwrap_or_default();
        if !leaves::equivalent(&json!({"it": own}), &json!({"it": value})) {
            leaves::set(&mut patch, &path, own);
        }
    }
    offer.patch(&["all"], "kube-proxy", "merge", patch)
}

fn generated_pod(generated: &Observation, pod: Target) -> Result<Value> {
    document::from_yaml(&generated.text(&static_pod::manifest_path(pod)), "kubeadm's manifest")
}

/// The arguments and mounts that the lead's manifests have beyond what kubeadm `generated` from the offer.
pub fn add_hand_edits(offer: &mut Offer, lead: &LiveHost, generated: &Observation) -> Result<()> {
    for (pod, key, place) in COMPONENTS {
        let [running, made] =
            pod_comparison::comparable(pod, &lead.manifest(pod), &generated_pod(generated, pod)?);
        let known = arguments::running(&made);
        for (name, value) in arguments::running(&running) {
            if known.get(&name) != Some(&value)
                && !name.starts_with("initial-cluster")
                && name != "etcd-servers"
            {
                set_argument(offer, key, &name, &value)?;
            }
        }
        let is_new =
            |volume: &&Value| items(&made["spec"]["volumes"]).all(|other| other["name"] != volume["name"]);
        let volumes = items(&running["spec"]["volumes"]).filter(is_new).filter_map(|volume| {
            let mount = items(&running["spec"]["containers"][0]["volumeMounts"]).find(|mount| mount["name"] == volume["name"])?;
            let (path, kind) = (volume["hostPath"].get("path")?, &volume["hostPath"]["type"]);
            Some(document::without_blanks(json!({"name": volume["name"], "hostPath": path, "mountPath": mount["mountPath"], "readOnly": mount["readOnly"], "pathType": kind})))
        });
        add_volumes(offer, place, volumes.filter(|_| pod != Target::Etcd))?;
    }
    Ok(())
}

pub struct Restart {
    pub pod: Target,
    pub before: String,
    pub after: String,
}

/// The pods of this control plane that the offer would still change.
pub fn restarts(host: &LiveHost, generated: &Observation) -> Result<Vec<Restart>> {
    let mut restarts = Vec::new();
    for pod in Target::PODS.into_iter().filter(|pod| host.manifest(*pod).is_object()) {
        let [before, after] =
            pod_comparison::comparable(pod, &host.manifest(pod), &generated_pod(generated, pod)?);
        if !leaves::differences(&before, &after).is_empty() {
            restarts.push(Restart {
                pod,
                before: document::to_sorted_yaml(&before)?,
                after: document::to_sorted_yaml(&after)?,
            });
        }
    }
    Ok(restarts)
}
