//! The one way to restart a component of the control plane, so that it reads its certificates and keys again.

use std::time::Duration;

use super::etcd::members;
use super::scripts;
use crate::facts::{Machine, Observation};
use crate::inventory::Target;
use crate::kubeadm::static_pod;
use crate::resource::{Change, Restart, kube_vip, unit};
use crate::shell::Script;

pub const API_PODS: [Target; 3] =
    [Target::KubeControllerManager, Target::KubeScheduler, Target::KubeApiserver];
const DEADLINE: Duration = Duration::from_secs(300);
/// The kubelet's longest wait before it starts a container again.
const BACK_OFF: Duration = Duration::from_secs(300);

/// How the name of the note begins that a pod must restart for new credentials.
pub const NOTE: &str = "credentials.";

pub fn note(pod: Target) -> String {
    format!("{NOTE}{}", pod.name())
}

/// Defines `end_pods`, `end_api_server` and `end_back_off`.
pub fn functions() -> Script {
    scripts::processes().then(crate::facts::missing_files()).then(sh!("restart"))
}

fn await_pod(machine: Machine, pod: Target, timeout: Duration, seen: &Observation, change: &mut Change) {
    let is_healthy = match pod == Target::Etcd && !machine.runs_etcd_pod() {
        true => members::has_leader(machine),
        false => machine.kubectl().then(static_pod::answers(&static_pod::manifest_in(pod, seen))),
    };
    change.wait(format!("waiting for {}", pod.name()), timeout, is_healthy);
    change.restarts.push(Restart::of_pod(pod));
    change.evidence.push(static_pod::log(pod));
}

fn etcd(machine: Machine, seen: &Observation, change: &mut Change) {
    let restart = match machine.runs_etcd_pod() {
        true => functions().then("end_pods etcd"),
        false => unit::restart_afresh("etcd"),
    };
    change.long("restarting etcd", DEADLINE, restart);
    let back_off = if machine.facts.is_running("etcd") { Duration::ZERO } else { BACK_OFF };
    await_pod(machine, Target::Etcd, machine.timeout() + back_off, seen, change);
}

/// Ends their processes, and waits for new ones to be healthy. etcd is back before the others go. `seen` has the manifests.
pub fn pods(machine: Machine, pods: &[Target], seen: &Observation, change: &mut Change) {
    if pods.contains(&Target::Etcd) {
        etcd(machine, seen, change);
    }
    let others: Vec<Target> = API_PODS.into_iter().filter(|pod| pods.contains(pod)).collect();
    if others.is_empty() {
        return;
    }
    let (server, controllers): (Vec<Target>, Vec<Target>) =
        others.iter().partition(|pod| **pod == Target::KubeApiserver);
    let names = |pods: &[Target]| Vec::from_iter(pods.iter().map(|pod| pod.name()));
    // The API server goes first and alone, so that its start does not compete with the others'.
    if !server.is_empty() {
        let restart = functions().then("check_files").args(names(&others)).then("end_api_server");
        change.long("restarting kube-apiserver", DEADLINE, restart);
        await_pod(machine, Target::KubeApiserver, machine.timeout(), seen, change);
    }
    if !controllers.is_empty() {
        let restart = functions().then("end_pods").args(names(&controllers));
        let restart = if server.is_empty() { restart.then("end_back_off") } else { restart };
        change.long(format!("restarting {}", names(&controllers).join(", ")), DEADLINE, restart);
    }
    for pod in controllers.into_iter().rev() {
        await_pod(machine, pod, machine.timeout(), seen, change);
    }
    change.restarts.extend((!change.restarts.contains(&Restart::Kubelet)).then_some(Restart::Kubelet));
}

/// All that holds a client certificate from its start on. kube-vip does too, with admin.conf.
pub fn clients_of_the_ca(machine: Machine, seen: &Observation, change: &mut Change) {
    if seen.files.keys().any(|path| path.starts_with(kube_vip::MANIFEST.trim_end_matches("yaml"))) {
        change.long("restarting kube-vip", DEADLINE, functions().then("end_pods kube-vip"));
        change.restarts.push(Restart::named("kube-vip"));
    }
    let expected = API_PODS.into_iter().filter(|pod| static_pod::is_expected(machine, *pod));
    pods(machine, &Vec::from_iter(expected), seen, change);
}
