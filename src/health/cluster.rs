//! The checks of the cluster as a whole.

use super::expectations::{Expectations, NO_NETWORK};
use super::finding::{Finding, Part};
use super::{Check, Examination, Verdict, api, etcd, objects, workloads};
use crate::engine::Fleet;
use crate::facts::etcd::Etcd;
use crate::facts::view::Node;
use crate::facts::workload::Workload;
use crate::facts::{ClusterView, Machine, Survey};
use crate::kubeadm::leaders;
use crate::kubeadm::phases::KubeadmAddOn;
use crate::text::counted;

pub fn examine_etcd(survey: &Survey, members: &Etcd, exam: &mut Examination) {
    let findings = etcd::members(survey, members);
    // A lone member is judged on its host.
    match survey.inventory.etcd_members().count() {
        0 => return,
        1 if members.members.len() < 2 => exam.note("etcd-members", findings),
        _ => exam.add("etcd-members", None, &members.describe(), findings),
    }
    if !members.statuses.is_empty() {
        exam.add("etcd-alarms", None, "none", etcd::space(survey, members));
    }
}

pub async fn examine_api(
    fleet: &Fleet<'_>,
    survey: &Survey<'_>,
    machines: &[Machine<'_>],
    exam: &mut Examination,
) {
    let Some(view) = survey.view.as_deref() else {
        return exam.add("nodes", None, "", vec![api::down(survey)]);
    };
    let nodes: Vec<Machine> =
        machines.iter().copied().filter(|machine| !machine.host.is_dedicated_etcd()).collect();
    let expected = Expectations::new(survey.inventory, view, &nodes);
    for machine in nodes {
        let node = view.node(machine.name());
        if node.is_some_and(|node| node.why_not_ready().is_some() && !expected.has_pod_network) {
            exam.checks.push(
                Check::new("ready", Verdict::Skipped, format!("NotReady, since {NO_NETWORK}")).on(machine),
            );
        } else {
            exam.add("ready", Some(machine), "Ready", Vec::from_iter(objects::readiness(machine, node)));
        }
        node.into_iter().for_each(|node| examine_cloud(machine, node, exam));
        let scheduling = node.into_iter().flat_map(|node| objects::scheduling(machine, node));
        exam.note("scheduling", scheduling.map(|finding| finding.on(machine)));
    }
    let now = survey.machine(survey.lead).map_or(0, |lead| lead.facts.time);
    let leaderless = leaders::elected(survey).filter_map(|pod| objects::leadership(view, pod, now));
    exam.add("leaders", None, "no leader lease has run out", leaderless.collect());
    exam.note("inventory", objects::strangers(survey, view));
    exam.note("versions", objects::skew(survey, view));
    exam.note("csrs", objects::pending_requests(survey, view, now));

    for add_on in KubeadmAddOn::ALL.into_iter().filter(|add_on| add_on.is_wanted(survey.inventory)) {
        examine_add_on(survey, view, &expected, add_on, exam);
    }
    match workloads::other_dns(survey.inventory, view) {
        Some(dns) if Workload::of(dns).is_rolled_out() => {
            exam.add("coredns", None, "rolled out; kprov does not manage it", Vec::new())
        }
        Some(_) if !expected.has_pod_network => {
            exam.checks.push(Check::new("coredns", Verdict::Skipped, NO_NETWORK))
        }
        Some(dns) => {
            exam.add("coredns", None, "", vec![workloads::not_rolled_out(survey, "the cluster DNS", dns)])
        }
        None => {}
    }
    let awaited = workloads::awaited(survey, view);
    if !awaited.is_empty() {
        let findings = workloads::of_add_ons(fleet, survey, &awaited, expected.other_node_is_down).await;
        let findings =
            findings.unwrap_or_else(|error| vec![Finding::from_error(Part::Workloads, &error).may_follow()]);
        exam.add("add-ons", None, &format!("{} rolled out", counted(awaited.len(), "workload")), findings);
    }
}

fn examine_cloud(machine: Machine, node: Node, exam: &mut Examination) {
    let cluster = &machine.inventory.cluster;
    let finding = node.awaits_cloud().then(|| objects::uninitialised(machine));
    match finding {
        Some(finding) if cluster.cloud_controller.is_none() => {
            let reason = "it stays tainted until a cloud controller runs";
            exam.checks.push(Check::new("cloud", Verdict::Skipped, reason).on(machine));
            exam.note("cloud", [finding.on(machine)]);
        }
        _ if cluster.cloud_provider.is_some() => {
            exam.add("cloud", Some(machine), "not waiting for the cloud", Vec::from_iter(finding))
        }
        _ => {}
    }
}

fn examine_add_on(
    survey: &Survey,
    view: &ClusterView,
    expected: &Expectations,
    add_on: KubeadmAddOn,
    exam: &mut Examination,
) {
    let name = add_on.name();
    match (view.object(add_on.kind(), name), expected.why_not_running(add_on)) {
        (None, _) => {
            exam.add_of_settings(
                name,
                workloads::absent(survey, format!("there is no {} {name}", add_on.kind())),
            );
        }
        (Some(workload), _) if Workload::of(workload).is_rolled_out() => {
            exam.add(name, None, "rolled out", Vec::new())
        }
        (_, Some(reason)) => exam.checks.push(Check::new(name, Verdict::Skipped, reason)),
        (Some(workload), None) => {
            exam.add(name, None, "", vec![workloads::not_rolled_out(survey, name, workload)])
        }
    }
}
