//! Whether each host is this cluster's to touch. Nothing overrules these checks.

use super::refusal;
use crate::diagnostic::Findings;
use crate::facts::survey::{Machine, Survey};
use crate::facts::{Membership, paths};

const NOT_OURS: &str = "take it out of the inventory, or wipe it first if that cluster is gone";

/// The cluster's name and the state's format, which every command checks.
pub fn check_name(survey: &Survey, adopts: bool, findings: &mut Findings) {
    for machine in survey.machines() {
        let (format, name) =
            (machine.facts.seen.text(paths::FORMAT), machine.facts.seen.text(paths::CLUSTER_NAME));
        let (format, name) = (format.trim(), name.trim());
        let mut refuse = |message: String, hint: &str| findings.error(refusal(machine, message, hint));
        if !format.is_empty() && !format.parse().is_ok_and(|format: u32| format <= paths::STATE_FORMAT) {
            refuse(
                format!("the host's state has format {format}, which is newer than this kprov"),
                "upgrade kprov",
            );
        } else if machine.facts.membership == Membership::Blank {
            continue;
        } else if machine.facts.awaits_adoption() && !adopts {
            let hint = format!(
                "`kprov adopt {}` takes a running cluster over; else {NOT_OURS}",
                survey.inventory.file()
            );
            refuse("the host already belongs to a cluster that kprov did not build".into(), &hint);
        } else if !name.is_empty() && name != &*survey.inventory.cluster.name {
            refuse(format!("the host already belongs to the cluster `{name}`"), NOT_OURS);
        }
    }
}

/// The CA and the role. A reset or a restore is the way out of these, so those do not check them.
pub fn check(survey: &Survey, findings: &mut Findings) {
    let ca_in = |machine: Machine, path| machine.facts.seen.text(path).split_whitespace().collect::<String>();
    let lead = survey
        .machine(survey.lead)
        .map(|lead| (lead, if lead.facts.is_node() { paths::CA } else { paths::SEED_CA }));
    let first_etcd = survey.first_etcd().map(|first| (first, paths::ETCD_CA));
    for machine in survey.machines().filter(|machine| machine.facts.is_node()) {
        let seen = &machine.facts.seen;
        let reset =
            format!("take it out of the inventory, or wipe it with `kprov reset --limit {}`", machine.name());
        let mut refuse = |message: String, hint: &str| findings.error(refusal(machine, message, hint));
        let (reference, own) =
            if machine.host.is_dedicated_etcd() { (first_etcd, paths::ETCD_CA) } else { (lead, paths::CA) };
        let Some((reference, path)) = reference else { continue };
        if !machine.host.is_control_plane() && seen.has(paths::API_SERVER_MANIFEST) {
            refuse(
                "the host is a control plane, but the inventory says that it is not".into(),
                "give the role back, or `kprov remove` it first",
            );
        } else if machine.host.holds_cluster_state()
            && !seen.has(paths::API_SERVER_MANIFEST)
            && joined_as_worker(machine)
        {
            refuse(
                "the host joined as a worker, and cannot change its role in place".into(),
                "`kprov remove` it as a worker first",
            );
        } else if ca_in(reference, path).is_empty() {
            refuse(
                "the host belongs to a cluster, but no control plane in the inventory does".into(),
                &format!("restore a backup, {reset}"),
            );
        } else if ca_in(reference, path) != ca_in(machine, own) {
            refuse(
                format!("the host has another CA than {}, so it is of another cluster", reference.name()),
                &reset,
            );
        }
    }
}

fn joined_as_worker(machine: Machine) -> bool {
    let config =
        crate::document::from_yaml(&machine.facts.seen.text(paths::KUBEADM_CONFIG), paths::KUBEADM_CONFIG);
    config.is_ok_and(|config| config["kind"] == "JoinConfiguration" && config["controlPlane"].is_null())
}
