//! The checks of one host, from its facts and one more round trip.

use super::backups::StoredBackup;
use super::finding::{Finding, Part};
use super::static_pods::{self, WatchedPod};
use super::system::{self, Kernel};
use super::units::{self, Units};
use super::{Examination, HostMeasures, api, backups, commands, credentials, disks, etcd, policies};
use crate::facts::etcd::Etcd;
use crate::facts::{Machine, Observation, Probe};
use crate::inventory::Target;
use crate::inventory::network::Plugin;
use crate::kubeadm::phases::KubeadmAddOn;
use crate::kubeadm::tasks::spread_dns;
use crate::playbook::Task;
use crate::resource::bridge;

/// What is the same for every host.
pub struct Context<'a> {
    pub preparation: &'a [Task],
    pub etcd: &'a Etcd,
    pub clock_offset: i64,
    pub newest_backup: Option<&'a StoredBackup>,
}

fn has_routes(machine: Machine) -> bool {
    machine.inventory.network.plugin == Plugin::Bridge && !machine.host.is_dedicated_etcd()
}

/// The lead speaks for the cluster.
fn runs_coredns(machine: Machine) -> bool {
    machine.is_lead() && machine.survey.view.is_some() && KubeadmAddOn::Coredns.is_wanted(machine.inventory)
}

fn crowded_dns(machine: Machine, seen: &Observation) -> Option<Finding> {
    let view = machine.survey.view.as_deref().filter(|_| runs_coredns(machine))?;
    let (pod, node) = match spread_dns::crowded(view, seen) {
        Ok(crowded) => crowded?,
        Err(error) => return Some(Finding::from_warning(Part::Upkeep, &error).may_follow()),
    };
    let finding = Finding::warning(
        Part::Upkeep,
        format!("every pod of CoreDNS is on {node}, so name lookups fail with that node"),
    );
    Some(finding.command(commands::kubectl(machine.survey, &["-n", "kube-system", "delete", "pod", &pod])))
}

pub fn probe(machine: Machine, preparation: &[Task]) -> Probe {
    let parts = [
        Some(disks::probe(machine)),
        Some(Kernel::new(machine, preparation).probe()),
        Some(units::probe(machine)),
        machine.host.holds_cluster_state().then(|| static_pods::probe(machine)),
        machine.host.is_control_plane().then(backups::probe),
        (!machine.host.is_dedicated_etcd()).then(|| api::probe(machine)),
        has_routes(machine).then(bridge::routes_probe),
        policies::probe(machine),
        runs_coredns(machine).then(|| spread_dns::probe(machine)),
    ];
    parts.into_iter().flatten().fold(Probe::default(), Probe::and)
}

pub fn examine(machine: Machine, seen: &Observation, context: &Context, exam: &mut Examination) {
    let (units, disks) = (Units::new(machine, seen), disks::parse(seen));
    let mut check =
        |name, detail: &str, findings: Vec<Finding>| exam.add(name, Some(machine), detail, findings);
    check("disks", "there is room", disks::findings(machine, &disks));
    check("clock", "it agrees with the others", system::clock_findings(machine, context.clock_offset));
    check(
        "kernel",
        "swap, modules and sysctls are as set",
        Kernel::new(machine, context.preparation)
            .findings(seen)
            .unwrap_or_else(|error| vec![Finding::from_error(Part::Kernel, &error)]),
    );
    let of_files = credentials::findings(machine, backups::newest(machine, seen).as_ref());
    check("files", "every certificate, key and kubeconfig is sound", of_files);
    if let Some(runtime) = machine.runtime().map(|_| machine.running_runtime()) {
        check("runtime", "it answers", units.judge_runtime(runtime, seen));
        check("kubelet", "it runs", Vec::from_iter(units.judge_kubelet(seen)));
    }
    if let Some(findings) = units.judge_optional() {
        check("units", "kprov's own units run", findings);
    }
    if machine.host.holds_cluster_state() {
        check("etcd", "healthy", etcd_findings(machine, seen, &units, context));
    }
    let pods: Vec<WatchedPod> = static_pods::expected(machine).collect();
    for pod in pods.iter().filter(|one| one.pod != Target::Etcd) {
        check(pod.check_name(), "healthy", pod.findings(seen));
    }
    if machine.host.is_control_plane() {
        check("identity", "etcd holds this cluster", Vec::from_iter(api::identity(machine, seen)));
    }
    if !machine.host.is_dedicated_etcd() {
        check("endpoint", &api::server(machine), Vec::from_iter(api::endpoint(machine, seen)));
    }
    if has_routes(machine) {
        let fault = bridge::routes_fault(machine, machine.survey.view.as_deref(), seen);
        // The service puts routes back by itself, so if it is stopped, that is the finding.
        let fault = fault.filter(|_| units.stopped().all(|unit| unit != "kprov-network"));
        let finding = |fault| {
            Finding::error(Part::Routes, fault).may_follow().command(commands::apply(machine.inventory))
        };
        check("routes", "every pod CIDR has its route", Vec::from_iter(fault.map(finding)));
    }
    if let Some(finding) = policies::unenforced(seen) {
        exam.add_of_settings("network-policies", finding);
    }
    exam.note("coredns", crowded_dns(machine, seen));
    exam.note("unfinished", credentials::rotations(machine));
    exam.note("backups", backups::overdue(machine, seen).map(|finding| finding.on(machine)));

    let stopped_pods = pods.iter().filter(|pod| !pod.is_running()).map(|one| one.pod.name());
    let measures = HostMeasures {
        stopped: units.stopped().chain(stopped_pods).collect(),
        restarts: units
            .restarts()
            .chain(pods.iter().map(|one| (one.pod.name(), one.restarts(seen))))
            .collect(),
        runtime_answers: seen.succeeded(units::CRI),
        disks,
    };
    exam.hosts.insert(machine.name().into(), measures);
}

fn etcd_findings(machine: Machine, seen: &Observation, units: &Units, context: &Context) -> Vec<Finding> {
    let api_is_ready = seen.succeeded("api");
    if !machine.holds_etcd() {
        let is_known = api_is_ready || !static_pod_is_asked(machine);
        let failing = static_pods::failing_parts(seen);
        let is_well = is_known || !failing.is_empty() && failing.iter().all(|part| !part.starts_with("etcd"));
        let finding = Finding::error(Part::Identity, "the API server does not show that it reaches etcd");
        return Vec::from_iter(
            (!is_well).then(|| finding.may_follow().advice("see that etcd runs, and its port 2379 is open")),
        );
    }
    let pod = static_pods::expected(machine).find(|one| one.pod == Target::Etcd);
    let mut findings = match &pod {
        Some(pod) => pod.findings(seen),
        None if machine.runs_etcd_pod() => Vec::new(),
        None => Vec::from_iter(units.judge("etcd", Part::Etcd)),
    };
    if findings.iter().all(|finding| finding.part != Part::Etcd) {
        let answer = etcd::answer(context.etcd, machine, api_is_ready);
        findings.extend(
            answer.map(|finding| pod.iter().fold(finding, |finding, pod| pod.with_log(finding, seen))),
        );
    }
    findings.extend(etcd::damage(context.etcd, machine, context.newest_backup));
    findings
}

fn static_pod_is_asked(machine: Machine) -> bool {
    static_pods::expected(machine).any(|one| one.pod == Target::KubeApiserver)
}
