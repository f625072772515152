//! Which hosts are due for an upgrade, judged by what is running, and whether the step is one that Kubernetes allows.

use crate::diagnostic::{Diagnostic, Findings};
use crate::facts::{Machine, Survey};
use crate::inventory::Version;
use crate::resource::release::Program;
use crate::text::joined;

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

pub fn check_skew(survey: &Survey, findings: &mut Findings) {
    let target = survey.inventory.cluster.kubernetes;
    let Some(cluster) = of_cluster(survey).filter(|_| survey.has_cluster()) else { return };
    let nodes = survey.view.iter().flat_map(|view| view.nodes()).filter_map(|node| node.version());
    let running: Vec<Version> = nodes.chain([cluster]).collect();
    let (oldest, newest) =
        running.iter().fold((cluster, cluster), |(low, high), one| (low.min(*one), high.max(*one)));
    let left_out =
        survey.control_plane_machines().filter(|machine| is_behind(*machine) && !machine.is_selected());
    let left_out = joined(left_out.map(|machine| machine.name()), ", ");
    let is_old =
        |name: &&String| survey.node(name).and_then(|node| node.version()).is_some_and(|own| own < target);
    let unlisted = joined(survey.absent_control_planes().iter().map(|(name, _)| name).filter(is_old), ", ");
    let error = if target < newest {
        Diagnostic::new(format!("the cluster runs {newest}, and cannot be downgraded to {target}"))
            .hint("put the version back, or restore a backup of the older one with `kprov etcd restore`")
    } else if target.minor > oldest.minor + 1 {
        let steps = joined((oldest.minor + 1..target.minor).map(|minor| format!("1.{minor}")), ", then ");
        Diagnostic::new(format!("Kubernetes goes up one minor at a time, and {oldest} is still running"))
            .hint(format!("apply the newest {steps} on every host, replace the nodes that joined by themselves, and then apply {target}"))
    } else if !left_out.is_empty() {
        Diagnostic::new(format!("control planes are upgraded first, and --limit leaves out {left_out}"))
            .hint("add `control-plane` to --limit")
    } else if !unlisted.is_empty() {
        Diagnostic::new(format!("control planes are upgraded first, and the inventory lacks {unlisted}"))
            .hint("list them; one that is gone for good is taken out with `kprov remove --unlisted`")
    } else {
        return;
    };
    findings.error(error.at(survey.inventory.locate(&["cluster", "kubernetes"])));
}
