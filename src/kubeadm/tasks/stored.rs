//! kubeadm's stored configuration, which joining nodes and upgrades read.
//!
//! The `kprov` ConfigMap records what the inventory last asked for. So a setting
//! that is dropped can be undone, while one that somebody else stored stays.

use std::rc::Rc;

use serde_json::{Value, json};

use crate::diagnostic::Result;
use crate::document::{self, leaves};
use crate::facts::endpoint::{EndpointMove, MOVE_RECORD};
use crate::facts::paths::STATE_FORMAT;
use crate::facts::view::{RECORDS, REMOVED};
use crate::facts::{ClusterView, Machine, Observation, Probe};
use crate::kubeadm::config::{self, kubelet};
use crate::kubeadm::encryption::Encryption;
use crate::resource::{Cause, Change, Diff, Need, Resource};
use crate::shell::Script;
use crate::text::joined;

pub const NETWORK: &str = "network";

/// A ConfigMap, and the key of the document in it.
pub type Place = (&'static str, &'static str);

pub const CLUSTER: Place = ("kubeadm-config", "ClusterConfiguration");
pub const KUBELET: Place = ("kubelet-config", "kubelet");
pub const KUBE_PROXY: Place = ("kube-proxy", "config.conf");

/// A key of kprov's ConfigMap, and its value.
pub type ConfigMapEntry = (&'static str, Value);

pub fn record(view: &ClusterView, key: &str) -> Result<Value> {
    view.stored(RECORDS, key)
}

/// Sets keys of a ConfigMap, which is made if need be. The script needs `kube`.
fn set_keys(map: &str, texts: &[(&str, String)]) -> Script {
    let data: Value = texts.iter().cloned().collect();
    let mut object =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": map}, "data": data});
    if map == RECORDS {
        object["data"]["format"] = STATE_FORMAT.to_string().into();
    }
    // A manager takes away the keys that it leaves out, so each set of keys has its own.
    let manager = format!("kprov-{}", joined(texts.iter().map(|(key, _)| key), "+"));
    let apply = r#"printf %s "$object" | kube apply --server-side --force-conflicts --validate=false -f - --field-manager"#;
    Script::new(apply).arg(manager).with("object", object)
}

pub fn set_key((map, key): (&str, &str), text: &str) -> Script {
    set_keys(map, &[(key, text.into())])
}

/// The script needs `kube`.
pub fn mark_removed(host: &str, is_removed: bool) -> Script {
    patch_record(&format!("{REMOVED}{host}"), is_removed.then_some("true"))
}

/// `None` deletes the key. The script needs `kube`.
pub fn patch_record(key: &str, text: Option<&str>) -> Script {
    let patch = json!({"data": {key: text}});
    Script::new("kube patch --type merge configmap").args([RECORDS, "-p"]).arg(patch)
}

/// Prints the kubeconfig from which joining nodes learn the endpoint and the CA. The script needs `kube`.
pub fn cluster_info() -> Script {
    Script::new(
        "kube -n kube-public get configmap cluster-info --ignore-not-found -o jsonpath={.data.kubeconfig}",
    )
}

/// The script needs `kube`.
pub fn set_cluster_info(kubeconfig: &str) -> Script {
    Script::new("kube -n kube-public patch configmap cluster-info -p")
        .arg(json!({"data": {"kubeconfig": kubeconfig}}))
}

/// In one request, since a control plane that has just started has little to spare.
pub fn keep_records(
    machine: Machine,
    view: &ClusterView,
    wanted: &[ConfigMapEntry],
    change: &mut Change,
) -> Result<()> {
    let mut texts = Vec::new();
    for (key, value) in wanted {
        texts.extend((record(view, key)? != *value).then(|| (*key, value.to_string())));
    }
    change
        .steps
        .extend((!texts.is_empty()).then(|| machine.kubectl().then(set_keys(RECORDS, &texts)).into()));
    Ok(())
}

/// One stored document, and what it is to become.
pub struct StoredDocument {
    place: Place,
    pub live: Value,
    pub next: Value,
    wanted: Value,
}

impl StoredDocument {
    pub fn read(view: &ClusterView, place: Place, wanted: Value) -> Result<Self> {
        let live = view.stored(place.0, place.1)?;
        let next = leaves::reconcile(&live, &record(view, place.0)?, &wanted);
        Ok(Self { place, live, next, wanted })
    }

    /// Adds the step that stores it, if it differs. Returns the step that would put the old one back.
    pub fn store(&self, machine: Machine, change: &mut Change) -> Result<Option<Script>> {
        // Absent only when the phase that stores it is skipped.
        if self.live.is_null() || leaves::equivalent(&self.live, &self.next) {
            return Ok(None);
        }
        let (before, after) = (document::to_sorted_yaml(&self.live)?, document::to_sorted_yaml(&self.next)?);
        change.then(machine.kubectl().then(set_key(self.place, &after)));
        let undo = machine.kubectl().then(set_key(self.place, &before));
        change.diffs.push(Diff { subject: format!("the ConfigMap {}", self.place.0), before, after });
        Ok(Some(undo))
    }

    pub fn into_record(self) -> ConfigMapEntry {
        (self.place.0, self.wanted)
    }
}

pub struct StoredConfig<'a> {
    pub machine: Machine<'a>,
    pub encryption: Rc<Encryption>,
}

impl Resource for StoredConfig<'_> {
    fn probe(&self) -> Probe {
        Probe::default().cluster()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (machine, inventory) = (self.machine, self.machine.inventory);
        let mut change = Change::new("store the cluster's configuration");
        let Some(view) = &seen.cluster else { return Ok(Need::once_api_answers(change.summary)) };
        let cluster = config::cluster(inventory, self.encryption.goal)?.document;
        let mut records = Vec::new();
        for (place, wanted) in [(CLUSTER, cluster), (KUBELET, kubelet::shared(inventory)?)] {
            let stored = StoredDocument::read(view, place, wanted)?;
            stored.store(machine, &mut change)?;
            records.push(stored.into_record());
        }
        let network = json!({"plugin": inventory.network.plugin, "dns_address": inventory.network.own_dns_address(), "loopback": inventory.cluster.uses_loopback().then_some(true)});
        records.push((NETWORK, document::without_blanks(network)));
        // In the same request as the records that showed the move to be due.
        records.extend(EndpointMove::of(inventory, view)?.map(|moving| (MOVE_RECORD, moving.from.into())));
        keep_records(machine, view, &records, &mut change)?;
        for host in &inventory.forgotten {
            change.then(
                machine
                    .kubectl()
                    .then(mark_removed(host, true))
                    .then(Script::new("kube delete node --ignore-not-found").arg(host)),
            );
        }
        // A restored cluster may have removed a host that has joined again since the backup.
        let is_back = |host: &str| {
            let is_node = machine.survey.facts.get(host).is_some_and(|facts| facts.is_node());
            is_node && machine.survey.rejoining.iter().any(|other| other == host)
        };
        for host in view.removed_hosts().filter(|host| is_back(host)) {
            change.then(machine.kubectl().then(mark_removed(host, false)));
        }
        change.cause = Cause::routine_if(change.diffs.is_empty());
        Ok(change.proven())
    }
}
