//! The ways in which a cluster will still differ from the inventory after an `apply`.

use crate::diagnostic::{Diagnostic, Findings};
use crate::engine::Fleet;
use crate::facts::etcd::Etcd;
use crate::facts::{Machine, Survey};
use crate::health::{self, Examiner, Finding, Part, commands};
use crate::inventory::Target;
use crate::kubeadm::etcd::repair;
use crate::kubeadm::pki;
use crate::kubeadm::static_pod;
use crate::kubeadm::tasks::finish::has_late_join_patches;
use crate::plan::Plan;

pub fn of_settings(survey: &Survey) -> Vec<Diagnostic> {
    let inventory = survey.inventory;
    let nodes = survey.view.iter().flat_map(|view| view.nodes());
    let strangers = nodes.filter(|node| {
        !inventory.hosts.contains_key(node.name())
            && !node.group().is_some_and(|group| inventory.has_group(group))
    });
    let strangers = strangers.map(|node| {
        Diagnostic::new(format!("the node {} is in the cluster but not in the inventory", node.name()))
            .hint("it is left alone; list it, or take it out with `kprov remove --unlisted`")
    });
    let late = survey.selected_machines().filter(|machine| has_late_join_patches(*machine)).map(|machine| {
        let (name, remove, apply) =
            (machine.name(), commands::kprov(inventory, "remove"), commands::apply(inventory));
        let way = match machine.host.is_control_plane() && survey.control_planes.len() == 1 {
            true => "add two more control planes and then join this one again".into(),
            false => format!("join it again with `{remove} {name} && {apply} --rejoin {name}`"),
        };
        Diagnostic::new("the kubeadm-init and kubeadm-join patches are not those that this node joined with")
            .hint(format!("kubeadm reads them only once; {way}, or put the patches back as they were"))
            .on(name)
    });
    strangers.chain(late).chain(pki::own_ca::drift(survey)).collect()
}

/// Whether the facts leave any doubt about etcd.
pub fn needs_look_at_etcd(survey: &Survey) -> bool {
    let members: Vec<Machine> = survey.etcd_machines().filter(|machine| machine.facts.is_node()).collect();
    let is_plainly_well = |lone: &Machine| lone.facts.is_running("etcd") && lone.facts.has.etcd_objects;
    survey.has_cluster()
        && (members.len() > 1 || survey.view.is_none() || !members.iter().all(is_plainly_well))
}

/// Starting a member that has no data, and none to join, would put an empty cluster in the place of this one.
pub fn check_etcd_data(survey: &Survey, etcd: &Etcd, findings: &mut Findings) {
    for machine in survey.etcd_machines().filter(|machine| repair::donor(etcd, *machine).is_none()) {
        let gets_new_manifest = machine.runs_etcd_pod()
            && static_pod::manifest_fault(Target::Etcd, &machine.facts.seen).is_some();
        if gets_new_manifest || repair::is_quorum_lost(etcd, survey) {
            findings.errors.extend(health::etcd_damage(etcd, machine).map(|finding| finding.to_diagnostic()));
        }
    }
}

fn shows_trouble(survey: &Survey) -> bool {
    let lacks_process = |machine: Machine| {
        let is_down =
            |pod: Target| static_pod::is_expected(machine, pod) && !machine.facts.is_running(&pod.name());
        machine.is_provisioned() && Target::PODS.into_iter().any(is_down)
    };
    let is_unwell = |etcd: &Etcd| !etcd.all_are_healthy() && survey.etcd_machines().count() > 1;
    survey.view.is_none()
        || survey.etcd.as_ref().is_some_and(is_unwell)
        || survey.state_holders().any(lacks_process)
}

/// What is broken and has no repair in the plan. The control planes are examined only if the facts give a reason.
pub async fn of_faults(fleet: &Fleet<'_>, survey: &Survey<'_>, plan: &Plan<'_>) -> Vec<Diagnostic> {
    let is_lost =
        |machine: Machine| pki::bad_files(machine).iter().any(|file| file.remedy(machine).is_none());
    if !survey.has_cluster() || !shows_trouble(survey) && !survey.machines().any(is_lost) {
        return Vec::new();
    }
    let machines = survey.machines().filter(|machine| {
        machine.is_provisioned() && (machine.host.holds_cluster_state() || is_lost(*machine))
    });
    let examiner = Examiner { machines: machines.collect(), ..Examiner::new(fleet, survey, &[]) };
    let examination = match examiner.examine().await {
        Ok(examination) => examination,
        Err(error) => return vec![error],
    };
    let apply = commands::apply(survey.inventory);
    let is_planned = |finding: &Finding| {
        let is_here = |machine: Machine| finding.host.as_deref().is_none_or(|host| host == machine.name());
        let is_for_apply = finding.command.as_ref() == Some(&apply) && finding.part != Part::Disk;
        (is_for_apply || finding.host.is_none()) && plan.changes().any(|(_, machine, _)| is_here(machine))
    };
    let faults =
        examination.errors().filter(|finding| finding.part <= Part::Controllers && !is_planned(finding));
    let describe = |finding: &Finding| match finding.command.as_ref() == Some(&apply) {
        // The plan has just shown that `apply` alone would not help.
        true => finding
            .to_diagnostic()
            .hint(format!("`{}` has more", commands::kprov(survey.inventory, "doctor"))),
        false => finding.to_diagnostic(),
    };
    faults.map(describe).collect()
}
