//! Restarting the components that hold a wrong certificate or key, or that died for lack of one.

use std::time::Duration;

use super::repair::Certificates;
use super::{BadFile, users};
use crate::diagnostic::Result;
use crate::facts::paths;
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Machine;
use crate::inventory::patch::Target;
use crate::kubeadm::etcd::members;
use crate::kubeadm::scripts;
use crate::kubeadm::tasks::{control_plane, static_pod};
use crate::resource::change::{Change, Restart, Step};
use crate::resource::unit;
use crate::resource::{Need, Resource};
use crate::shell::Script;

const END: &str = r#"pid=$(process "$pod"); [ -z "$pid" ] || end_process "$pid" 15"#;

pub fn note(pod: Target) -> String {
    format!("credentials.{}", pod.name())
}

/// With the API down, a process may be one that is about to exit again.
fn is_serving(machine: Machine, pod: Target) -> bool {
    machine.facts.is_running(&pod.name()) && (machine.survey.view.is_some() || pod != Target::KubeApiserver)
}

/// A process that serves has read a file that is missing or damaged now while it was still whole, and is left alone.
pub fn owe(machine: Machine, replaced: &[BadFile], change: &mut Change) {
    for pod in Target::PODS {
        let is_affected = |file: &BadFile| {
            let files = file.credential().into_iter().flat_map(|credential| credential.files());
            let reads_it = files.into_iter().any(|path| users(machine, &path).contains(&pod.name()));
            reads_it && (file.is_loadable() || !is_serving(machine, pod))
        };
        if replaced.iter().any(is_affected) {
            change.owe_restart(&note(pod));
        }
    }
}

/// Ends the process, and waits for a new one to be healthy. `seen` has the manifests.
pub fn restart(machine: Machine, pod: Target, seen: &Observation, change: &mut Change) {
    let (mut restart, mut is_healthy) = (unit::restart_afresh("etcd"), members::has_leader(machine));
    if pod != Target::Etcd || machine.runs_etcd_pod() {
        restart = scripts::processes().then(Script::new(END)).with("pod", pod.name());
        is_healthy = machine.kubectl().then(static_pod::answers(&static_pod::manifest_in(pod, seen)));
        // The kubelet waits for up to five minutes before it starts a container that has been failing.
        restart = restart.then(unit::restart_afresh("kubelet"));
        change.restarts.extend((!change.restarts.contains(&Restart::Kubelet)).then_some(Restart::Kubelet));
    }
    change.then(Step::long(format!("restarting {}", pod.name()), Duration::from_secs(300), restart));
    change.then(Step::wait(format!("waiting for {}", pod.name()), machine.timeout(), is_healthy));
    change.restarts.push(Restart::of_pod(pod));
    change.evidence.push(static_pod::log(pod));
}

pub struct Reload<'a>(Machine<'a>);

impl<'a> Reload<'a> {
    /// `None` unless a restart is owed, or may be once the certificates are repaired.
    pub fn new(machine: Machine<'a>) -> Option<Self> {
        let is_owed = Target::PODS.iter().any(|pod| machine.facts.seen.has(&paths::pending(&note(*pod))));
        (is_owed || Certificates::new(machine).is_some()).then_some(Self(machine))
    }
}

impl Resource for Reload<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([paths::PENDING, paths::MANIFESTS])
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (machine, mut change) = (self.0, Change::new("restart what reads the new certificates and keys"));
        let mut running = Vec::new();
        for pod in Target::PODS.into_iter().filter(|pod| seen.has(&paths::pending(&note(*pod)))) {
            restart(machine, pod, seen, &mut change);
            change.then(Script::new("rm -f").arg(paths::pending(&note(pod))));
            running.extend(is_serving(machine, pod).then(|| Restart::of_pod(pod)));
        }
        change.is_down_already = running.is_empty();
        change
            .warnings
            .extend(control_plane::outage(machine).filter(|_| running.iter().any(Restart::stops_api)));
        Ok(change.into())
    }
}
