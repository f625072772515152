//! The folder of etcd's data: the one that a host uses, and the one that the inventory asks for.

use serde_json::Value;

use crate::diagnostic::{Diagnostic, Result};
use crate::facts::etcd_storage::{DEFAULT_DATA_DIR, Storage};
use crate::facts::static_pod::StaticPod;
use crate::facts::{Machine, Observation, Probe};
use crate::inventory::{Inventory, Target};
use crate::kubeadm::config::{self, arguments};
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::manifests;
use crate::shell::{Script, quote_if_needed};

/// Of a ClusterConfiguration's `etcd.local`. An argument wins over kubeadm's own setting.
pub fn data_dir_in(local: &Value) -> Option<&str> {
    arguments::find(local, "data-dir").or(local["dataDir"].as_str())
}

/// As far as it is known with no host to ask. A patch of the pod may still move it.
pub fn configured_data_dir(inventory: &Inventory) -> Result<String> {
    let cluster = config::cluster_with_local_etcd(inventory, &[])?;
    let local = &cluster["etcd"]["local"];
    let written = if inventory.cluster.etcd.is_service() {
        arguments::find(local, "data-dir")
    } else {
        data_dir_in(local)
    };
    Ok(written.unwrap_or(DEFAULT_DATA_DIR).into())
}

/// `None` unless the host has a manifest or a service of etcd.
pub fn current(machine: Machine) -> Option<Storage> {
    let of_pod = Storage::of_pod(&StaticPod::on_host(Target::Etcd, &machine.facts.seen));
    of_pod.or_else(|| Storage::of_service(&machine.facts.etcd_settings()))
}

/// `None` on a host that neither has a member of etcd nor is meant to.
pub fn current_data_dir(machine: Machine) -> Result<Option<String>> {
    match current(machine).as_ref().and_then(Storage::data_dir) {
        Some(folder) => Ok(Some(folder.into())),
        None => machine.holds_etcd().then(|| configured_data_dir(machine.inventory)).transpose(),
    }
}

/// The size in bytes at which the member raises its NOSPACE alarm.
pub fn quota(machine: Machine) -> u64 {
    const DEFAULT: u64 = 2 << 30;
    let (pod, settings) =
        (StaticPod::on_host(Target::Etcd, &machine.facts.seen), machine.facts.etcd_settings());
    let of_service = settings.get("ETCD_QUOTA_BACKEND_BYTES").map(String::as_str);
    match pod.flag("quota-backend-bytes").or(of_service).map(str::parse::<i64>) {
        None | Some(Ok(0) | Err(_)) => DEFAULT,
        // A negative one turns the quota off.
        Some(Ok(bytes)) => bytes.try_into().unwrap_or(i64::MAX.unsigned_abs()),
    }
}

/// Has the host's kubeadm make etcd's manifest, for `wanted_data_dir`.
pub fn probe(machine: Machine) -> Result<Probe> {
    let generate = machine.runs_etcd_pod().then(|| manifests::generate(machine, Stage::Off)).transpose()?;
    // A blank host has no folder to mount over, and counts as one without kubeadm.
    let generate = generate.map(|script| Script::new("[ -d /etc/kubernetes ] || exit 127").then(script));
    Ok(Probe {
        commands: generate.map(|script| (manifests::GENERATED, script)).into_iter().collect(),
        ..Probe::default()
    })
}

/// Where a new member will look for its data. Until kubeadm is installed, that is where the inventory says.
pub fn wanted_data_dir(machine: Machine, seen: &Observation) -> Result<String> {
    let Some(generated) = manifests::generated_in(seen)? else {
        return configured_data_dir(machine.inventory);
    };
    let storage = Storage::of_pod(&StaticPod::on_host(Target::Etcd, &generated));
    let storage = storage.ok_or_else(|| Diagnostic::new("etcd's manifest would have no --data-dir"))?;
    storage.data_dir().map(String::from).ok_or_else(|| {
        Diagnostic::new(format!("etcd would keep its data in {storage}, and lose it at its next restart"))
            .hint("set cluster.etcd.data_dir, which kprov also mounts")
    })
}

pub fn way_to_move(inventory: &Inventory) -> String {
    let file = quote_if_needed(inventory.file());
    format!(
        "put it back, or keep it and run `kprov etcd backup {file} --out move.tar && kprov etcd restore {file} move.tar`; writes between the two are lost"
    )
}

/// Refuses to restart a member that has data with another place for it.
pub fn check_unmoved(before: Option<Storage>, after: Option<Storage>) -> Result<()> {
    let Some(before) = before.filter(|before| Some(before) != after.as_ref()) else { return Ok(()) };
    let after = after.map_or("etcd's default".into(), |after| after.to_string());
    Err(Diagnostic::new(format!("etcd's data cannot move from {before} to {after} on a live cluster"))
        .caused_by("etcd would start empty")
        .hint("put the setting back, or move the data with `kprov etcd backup` and `kprov etcd restore`"))
}
