//! Which hosts are due for an upgrade, judged by what is running.

use crate::facts::{Machine, Survey, paths};
use crate::inventory::Version;
use crate::resource::release::Program;

/// The running kubelet's, or while the API is down the installed one's.
pub fn of_node(machine: Machine) -> Option<Version> {
    let running = machine.survey.view.as_ref().and_then(|view| view.node(machine.name())?.version());
    running
        .or(machine.facts.installed.get("kubelet").map(|installed| installed.version))
        .filter(|_| machine.facts.is_node())
}

pub fn of_cluster(survey: &Survey) -> Option<Version> {
    let stored =
        survey.view.as_ref().and_then(|view| view.stored("kubeadm-config", "ClusterConfiguration").ok());
    let stored = stored.and_then(|config| Version::find_in(config["kubernetesVersion"].as_str()?));
    stored.or_else(|| survey.control_plane_machines().filter_map(of_node).max())
}

/// The kubelet is replaced last, so it tells whether the whole node is done.
pub fn is_behind(machine: Machine) -> bool {
    of_node(machine).is_some_and(|version| version < machine.inventory.cluster.kubernetes)
}

/// The last kubeadm that has set the node up. On a worker that stays behind, it is newer than the kubelet.
pub fn of_kubeadm(machine: Machine) -> Option<Version> {
    of_node(machine).max(Version::parse(machine.facts.seen.text(paths::KUBEADM_RECORD).trim()))
}

/// By how many minors a kubelet may be older than this Kubernetes. kubeadm was stricter than the kubelet up to 1.28.
pub fn allowed_lag(minor: u32) -> u32 {
    if minor >= 29 { 3 } else { 1 }
}

/// Whether a kubelet of this minor may stay as it is at `stop`, until the control plane is one minor further.
pub fn may_stay(kubelet: u32, stop: u32) -> bool {
    kubelet + allowed_lag(stop + 1) > stop
}

/// Whether the worker keeps its kubelet and its pods at this stop on the way across several minors.
pub fn stays_behind(machine: Machine) -> bool {
    let inventory = machine.inventory;
    inventory.is_waypoint
        && machine.host.is_worker()
        && !machine.is_mid_upgrade()
        && !machine.is_settling()
        && of_node(machine).is_some_and(|own| may_stay(own.minor, inventory.cluster.minor()))
}

pub fn needs_kubeadm(machine: Machine) -> bool {
    let is_due = |last: Version| last.minor < machine.inventory.cluster.minor();
    if stays_behind(machine) { of_kubeadm(machine).is_some_and(is_due) } else { is_behind(machine) }
}

/// Whether its upgrade gives the kubelet and the runtime no more than a patch.
pub fn stays_in_its_minor(machine: Machine) -> bool {
    let runtime = Program::of(machine.host.runtime);
    let line = |version: Version| (version.major, version.minor);
    let installed = machine.facts.installed.get(runtime.name());
    of_node(machine).map(line) == Some(line(machine.inventory.cluster.kubernetes))
        && installed.is_none_or(|installed| line(installed.version) == line(runtime.version(machine)))
}

pub fn is_upgrading(machine: Machine) -> bool {
    let runtime = Program::of(machine.host.runtime);
    let has_other_runtime = machine
        .facts
        .installed
        .get(runtime.name())
        .is_some_and(|installed| installed.version != runtime.version(machine));
    machine.facts.is_node()
        && !machine.host.is_dedicated_etcd()
        && (is_behind(machine) || has_other_runtime || machine.is_mid_upgrade())
}
