//! Whether each host is this cluster's to touch. Only `--allow-other-ca` overrules one of these checks.

use crate::diagnostic::Findings;
use crate::facts::key_pair::share_a_ca;
use crate::facts::pki::Defect;
use crate::facts::state::Attempt;
use crate::facts::{HostState, Machine, Survey, paths};
use crate::preflight::refusal;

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
        } else if machine.facts.state == HostState::Blank {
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

fn ca_in(machine: Machine, path: &str) -> String {
    (if path == paths::CA { machine.facts.ca() } else { machine.facts.seen.text(path) }).trim().into()
}

/// Whether the machine is of a cluster with another CA. For a host that runs only etcd, that is etcd's.
pub fn has_other_ca(machine: Machine, ca: &str, etcd_ca: &str) -> bool {
    let own = |path| ca_in(machine, path);
    let (own, wanted) = match own(paths::CA) {
        none if none.is_empty() => (own(paths::ETCD_CA), etcd_ca.trim()),
        own => (own, ca.trim()),
    };
    machine.facts.belongs_to_a_cluster() && !own.is_empty() && !wanted.is_empty() && !share_a_ca(&own, wanted)
}

/// `uid` is that of the cluster which the API shows now.
pub fn check_uid(survey: &Survey, uid: &str, findings: &mut Findings) {
    for machine in survey.control_plane_machines().filter(|machine| machine.facts.is_node()) {
        let recorded = machine.facts.seen.text(paths::CLUSTER_UID);
        if !recorded.is_empty() && recorded.trim() != uid {
            let message = format!(
                "the API shows the cluster {uid}, but the host was part of {}, so etcd has lost or changed its data",
                recorded.trim()
            );
            let hint = format!(
                "restore a backup with `kprov etcd restore`; to go on with the cluster as it is now, delete {}",
                paths::CLUSTER_UID
            );
            findings.error(refusal(machine, message, hint));
        }
    }
}

/// Whether the host's `ca.crt` has been overwritten, and so does not tell whose the host is.
pub fn has_replaced_ca(machine: Machine) -> bool {
    machine.facts.is_node() && machine.facts.pki.defects.get(paths::CA) == Some(&Defect::Replaced)
}

/// The CA and the role.
pub fn check(survey: &Survey, findings: &mut Findings) {
    if let Some(machine) = survey.machines().find(|machine| has_replaced_ca(*machine)) {
        let message = format!("{} is not the CA that signed this host's certificates", paths::CA);
        let hint = "put ca.crt and ca.key back from another control plane, or from a backup";
        return findings.error(refusal(machine, message, hint));
    }
    let lead = survey
        .machine(survey.lead)
        .map(|lead| (lead, if lead.facts.belongs_to_a_cluster() { paths::CA } else { paths::STAGED_CA }));
    // Its own init would start a second cluster.
    if let Some((lead, _)) = lead.filter(|(lead, _)| {
        !lead.facts.is_node()
            && lead.facts.evidence.attempt == Attempt::Join
            && lead.facts.state != HostState::Blank
    }) {
        let message = "the host was joining a cluster, but no control plane in the inventory belongs to one";
        findings.error(refusal(lead, message, "list that cluster's control planes, or restore a backup"));
    }
    let first_etcd = survey.first_etcd().map(|first| (first, paths::ETCD_CA));
    for machine in survey.machines().filter(|machine| machine.facts.belongs_to_a_cluster()) {
        let seen = &machine.facts.seen;
        let reset = format!(
            "take it out of the inventory; if that cluster is gone, `kprov reset --limit {} --allow-other-ca` wipes it",
            machine.name()
        );
        let mut refuse = |message: String, hint: &str| findings.error(refusal(machine, message, hint));
        let (reference, own) =
            if machine.host.is_dedicated_etcd() { (first_etcd, paths::ETCD_CA) } else { (lead, paths::CA) };
        let Some((reference, path)) = reference else { continue };
        if !machine.host.is_control_plane() && seen.has(paths::API_SERVER_MANIFEST) {
            refuse(
                "the host is a control plane, but the inventory says that it is not".into(),
                "give the role back, or `kprov remove` it first",
            );
        } else if !machine.host.is_worker()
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
                &format!(
                    "list that cluster's control planes or restore a backup; if the cluster is gone for good, `kprov reset --limit {}` wipes the host",
                    machine.name()
                ),
            );
        } else if !share_a_ca(&ca_in(reference, path), &ca_in(machine, own)) {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::fixture::Fixture;

    #[test]
    fn a_node_of_another_ca_is_refused() {
        let mut cluster = Fixture::of(&["cp1", "w1"]);
        assert_eq!(cluster.judged_by(check), "");

        cluster.put("w1", paths::CA, "another CA");

        assert!(cluster.judged_by(check).contains("w1: the host has another CA than cp1"));
    }

    #[test]
    fn no_cluster_is_created_beside_a_node_or_on_a_host_that_was_joining_one() {
        let mut cluster = Fixture::of(&["cp1", "w1"]);
        cluster.reinstall("cp1");
        assert!(cluster.judged_by(check).contains("w1: the host belongs to a cluster"));

        cluster.reinstall("w1");
        let joining = cluster.facts.get_mut("cp1").unwrap();
        (joining.state, joining.evidence.attempt) = (HostState::Failed, Attempt::Join);
        assert!(cluster.judged_by(check).contains("cp1: the host was joining a cluster"));
    }

    #[test]
    fn an_api_that_shows_another_cluster_than_a_control_plane_recorded_is_refused() {
        let mut cluster = Fixture::of(&["cp1", "cp2"]);
        cluster.put("cp2", paths::CLUSTER_UID, "first\n");

        assert_eq!(cluster.judged_by(|survey, findings| check_uid(survey, "first", findings)), "");
        assert!(
            cluster
                .judged_by(|survey, findings| check_uid(survey, "second", findings))
                .starts_with("error: cp2")
        );
    }
}
