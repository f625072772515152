//! What a restore starts from, on which hosts, and whether that fits this cluster.

use std::path::PathBuf;

use super::tasks::Restore;
use crate::diagnostic::{self, Diagnostic, Findings};
use crate::engine::{self, Scope, Surveyed};
use crate::facts::etcd::{Answer, Etcd};
use crate::facts::key_pair::public_keys_in;
use crate::facts::unfinished::{RestoreRecord, RestoreSource};
use crate::facts::{Machine, Survey, paths};
use crate::health::commands;
use crate::inventory::Inventory;
use crate::kubeadm::backup::age::Identities;
use crate::kubeadm::backup::file::Backup;
use crate::kubeadm::encryption::{Encryption, Stage};
use crate::kubeadm::etcd::repair::{self, Damage};
use crate::kubeadm::etcd::storage;
use crate::kubeadm::version;
use crate::operation::guards::{belonging, identity, unfinished};
use crate::operation::reset::checks::check_lists_every_member;
use crate::operation::{Error, ErrorKind, Pipeline, Result, bad_input};
use crate::text::timestamp;

pub struct Request {
    pub backup: Option<PathBuf>,
    pub identities: Identities,
    pub from_member: Option<String>,
    pub allows_other_ca: bool,
}

fn check_fit(inventory: &Inventory, request: &Request, backup: Option<&Backup>) -> diagnostic::Result<()> {
    let cluster = &inventory.cluster;
    let refusal = |message: &str, hint: &str| Err(Diagnostic::new(message).hint(hint));
    if cluster.etcd.external.is_some() {
        return refusal(
            "kprov does not manage an external etcd",
            "restore etcd.db from the backup with that etcd's own tools",
        );
    }
    if cluster.etcd.args.keys().any(|name| &**name == "wal-dir") {
        return refusal(
            "a restore keeps etcd's log with its data",
            "take `wal-dir` out of cluster.etcd.args",
        );
    }
    if let Some(name) = &request.from_member
        && !inventory.holds_etcd(inventory.host(name)?)
    {
        return refusal(&format!("{name} holds no etcd"), "name a member that survived");
    }
    match backup {
        Some(backup) if backup.cluster != *cluster.name => refusal(
            &format!("the backup is of the cluster `{}`", backup.cluster),
            "use that cluster's inventory",
        ),
        Some(backup) if backup.encrypted && cluster.encrypt_secrets != Some(true) => refusal(
            "the backup's Secrets are encrypted",
            "set cluster.encrypt_secrets = true; it can be turned off afterwards",
        ),
        Some(backup) => match backup.kms_name() {
            Some(name)
                if cluster.api_server.kms.as_ref().is_none_or(|kms| *kms.name != name || kms.read_only) =>
            {
                refusal(
                    &format!("the backup's Secrets are encrypted through the KMS {name}"),
                    "set cluster.api_server.kms to that provider, without read_only, and have its plugin running",
                )
            }
            _ => Ok(()),
        },
        None => Ok(()),
    }
}

/// Looks at the hosts, and decides between finishing the restore that is under way and beginning one.
pub async fn resolve(pipeline: &Pipeline<'_>, inventory: &Inventory, request: Request) -> Result<Restore> {
    let backup = request.backup.as_deref().map(|path| Backup::open(path, &request.identities));
    let backup = backup.transpose().map_err(bad_input)?;
    check_fit(inventory, &request, backup.as_ref()).map_err(bad_input)?;
    let selected = inventory.hosts.values().filter(|host| host.holds_cluster_state()).collect();
    let scope = Scope { selected, does_without_control_planes: true, ..Scope::of(inventory) };
    let (fleet, surveyed) = pipeline.survey(&scope).await?;
    let survey = &surveyed.survey;
    pipeline.guard(ErrorKind::BadInput, |findings| identity::check(survey, findings))?;

    let source = match (&backup, request.from_member) {
        (Some(backup), _) => RestoreSource::Backup {
            path: backup.path.display().to_string(),
            etcd_sha256: backup.etcd_sha256.clone(),
        },
        (None, name) => RestoreSource::Member(name.unwrap_or_default()),
    };
    let earlier = unfinished::restore(survey)?;
    let mut record = match earlier.clone().filter(|earlier| can_finish(survey, earlier, &source)) {
        Some(earlier) => RestoreRecord { source, ..earlier },
        None => begin(&surveyed, &engine::etcd::look_closely(&fleet, survey).await, source, backup.as_ref())?,
    };
    record.allows_other_ca |= request.allows_other_ca;
    for name in surveyed.unreachable.iter().filter_map(|error| error.host.clone()) {
        let warning = Diagnostic::new("it does not answer, and is removed from the cluster").on(&name);
        pipeline.warn(
            &warning.hint("keep it off until it is wiped: with its old data it could form a second cluster"),
        );
        record.left_out.push(name);
    }
    record.left_out.extend(surveyed.removed.iter().map(ToString::to_string));
    record.left_out.sort();
    record.left_out.dedup();
    if record.kubernetes != inventory.cluster.kubernetes {
        let warning = Diagnostic::new(format!(
            "the cluster comes back at {}, the version of its data",
            record.kubernetes
        ));
        pipeline.warn(&warning.hint("set cluster.kubernetes to that, or the next apply will upgrade it"));
    }
    let ca = match (&backup, machine_named(survey, &record.lead)) {
        (Some(backup), _) => String::from_utf8_lossy(backup.file("pki/ca.crt")).into_owned(),
        (None, Some(lead)) => ca_of_survivor(&fleet, lead, &record).await?,
        (None, None) => String::new(),
    };
    Ok(Restore { record, backup: backup.map(Into::into), ca })
}

/// Wherever an earlier run of this restore has left it.
async fn ca_of_survivor(
    fleet: &engine::fleet::Fleet<'_>,
    lead: Machine<'_>,
    record: &RestoreRecord,
) -> diagnostic::Result<String> {
    let kept = format!("{}/replaced-{}/kubernetes/pki/ca.crt", paths::BACKUPS, record.id);
    let seen = fleet.observe(lead.name(), crate::facts::probe::Probe::paths([&kept, paths::CA])).await?;
    let path = [&kept, paths::CA].into_iter().find(|path| seen.has(path));
    path.map(|path| seen.text(path))
        .ok_or_else(|| Diagnostic::new("the host has no CA").on(lead.name()).hint("restore a backup"))
}

fn machine_named<'a>(survey: &'a Survey, name: &str) -> Option<Machine<'a>> {
    survey.machine(survey.inventory.hosts.get(name)?)
}

/// The source must be the same, and the hosts that were to start from it must still be there.
fn can_finish(survey: &Survey, earlier: &RestoreRecord, source: &RestoreSource) -> bool {
    let is_same = match (&earlier.source, source) {
        (
            RestoreSource::Backup { etcd_sha256: one, .. },
            RestoreSource::Backup { etcd_sha256: other, .. },
        ) => one == other,
        (one, other) => one == other,
    };
    is_same
        && [&earlier.lead, &earlier.etcd_host].into_iter().all(|name| machine_named(survey, name).is_some())
}

fn begin(
    surveyed: &Surveyed,
    etcd: &Etcd,
    source: RestoreSource,
    backup: Option<&Backup>,
) -> Result<RestoreRecord> {
    let survey = &surveyed.survey;
    let failure = |error: Diagnostic| Error {
        kind: ErrorKind::Failed,
        diagnostics: surveyed.unreachable.iter().cloned().chain([error]).collect(),
    };
    let (etcd_host, lead, kubernetes) = match (&source, backup) {
        (RestoreSource::Member(name), _) => {
            let none = || {
                Diagnostic::new("that host does not answer, or is no member")
                    .hint("name one that survived, or restore a backup")
            };
            let survivor =
                machine_named(survey, name).filter(|one| one.facts.is_node() && survey.has_cluster());
            let survivor = survivor.ok_or_else(|| failure(none()))?;
            check_needs_recovery(survey, etcd, survivor)?;
            let lead =
                if survivor.host.is_control_plane() { Some(survivor) } else { survey.machine(survey.lead) };
            (Some(survivor), lead, version::of_cluster(survey))
        }
        (_, backup) => {
            check_no_second_cluster(survey, etcd)?;
            (
                survey.etcd_machines().next(),
                survey.control_plane_machines().next(),
                backup.map(|backup| backup.kubernetes),
            )
        }
    };
    let none = || Diagnostic::new("no host is there to restore to").hint("list a control plane that answers");
    let (etcd_host, lead) = etcd_host.zip(lead).ok_or_else(|| failure(none()))?;
    Ok(RestoreRecord {
        id: timestamp(),
        source,
        kubernetes: kubernetes.unwrap_or(survey.inventory.cluster.kubernetes),
        lead: lead.name().into(),
        etcd_host: etcd_host.name().into(),
        left_out: Vec::new(),
        allows_other_ca: false,
    })
}

fn check_needs_recovery(survey: &Survey, etcd: &Etcd, survivor: Machine) -> Result<()> {
    if let Some(damage) = repair::damage(etcd, survivor).filter(Damage::is_data_gone) {
        let hint =
            format!("`{}` names the member that has the data", commands::kprov(survey.inventory, "doctor"));
        return Err(Diagnostic::new(format!("there is nothing to restore from: {damage}"))
            .on(survivor.name())
            .hint(hint)
            .into());
    }
    // An API that answers has a quorum behind it, even if etcd cannot be asked.
    let is_unknown = matches!(etcd.answers.get(survivor.name()), Some(Answer::Unknown(_)));
    // A member that has lost its data may lead an empty cluster of its own.
    let has_lost_data = |host: &str| {
        let damage = machine_named(survey, host).and_then(|machine| repair::damage(etcd, machine));
        damage.as_ref().is_some_and(Damage::is_data_gone)
    };
    let has_quorum = etcd
        .answers
        .iter()
        .any(|(host, answer)| matches!(answer, Answer::Healthy(_)) && !has_lost_data(host));
    if has_quorum || is_unknown && survey.view.is_some() {
        return Err(Diagnostic::new("etcd has a quorum, so there is nothing to recover")
            .hint("`kprov remove` takes a dead member out")
            .into());
    }
    // The hosts are rebuilt from the inventory alone.
    if Encryption::new(survey)?.is_changing || Stage::goal(survey) != Stage::wanted_by(survey.inventory) {
        return Err(bad_input(
            Diagnostic::new("cluster.encrypt_secrets is not as the cluster has it")
                .hint("put it back for the restore"),
        ));
    }
    Ok(())
}

/// Members that kprov cannot take apart must not go on with a quorum of their own.
fn check_no_second_cluster(survey: &Survey, etcd: &Etcd) -> diagnostic::Result<()> {
    check_lists_every_member(survey, etcd)?;
    let voters = etcd.voters().count();
    let reached = survey.etcd_machines().filter(|machine| machine.facts.is_node()).count();
    if etcd.leader.is_some() && voters.saturating_sub(reached) > voters / 2 {
        return Err(Diagnostic::new("most members of etcd are running, but their hosts do not answer")
            .caused_by("they would go on as a second cluster")
            .hint("bring their SSH back, or turn them off"));
    }
    Ok(())
}

/// Whether the control plane trusts one CA of the bundle `ca`, and not the other.
fn brings_back_a_ca(machine: Machine, ca: &str) -> bool {
    let (trusted, restored) = (public_keys_in(machine.facts.ca().as_bytes()), public_keys_in(ca.as_bytes()));
    let known = restored.iter().filter(|key| trusted.contains(key)).count();
    machine.host.is_control_plane() && machine.facts.is_node() && (1..restored.len()).contains(&known)
}

/// Whether each host that is to be taken apart may be.
pub fn check_hosts(restore: &Restore, survey: &Survey, findings: &mut Findings) {
    let etcd_ca = restore
        .backup
        .as_ref()
        .map(|backup| String::from_utf8_lossy(backup.file("pki/etcd/ca.crt")))
        .unwrap_or_default();
    for machine in survey.machines().filter(|machine| restore.takes_apart(*machine)) {
        if belonging::has_other_ca(machine, &restore.ca, &etcd_ca) && !restore.record.allows_other_ca {
            let source = restore.backup.as_ref().map_or("the survivor".into(), |backup| {
                format!("the backup, which was made on {}", backup.created)
            });
            let error = Diagnostic::new(format!(
                "the host has another CA than {source}, so they are of different clusters"
            ));
            findings.error(error.on(machine.name()).hint("check the file and the inventory; to replace the host's cluster all the same, add --allow-other-ca"));
        }
        if brings_back_a_ca(machine, &restore.ca) && !restore.record.allows_other_ca {
            let error = Diagnostic::new(
                "the backup is from a rotation of CAs, and has one that the host no longer trusts",
            );
            findings.error(
                error
                    .on(machine.name())
                    .hint("restore a newer backup; to trust that CA again, add --allow-other-ca"),
            );
        }
        if let Some(folder) = storage::current(machine).filter(|storage| storage.data_dir().is_none()) {
            findings.warn(
                Diagnostic::new(format!(
                    "etcd keeps its data in {folder}, so no copy of it can be set aside"
                ))
                .on(machine.name()),
            );
        }
    }
}

/// The rebuild must never run an init that has no backup to start from.
pub fn check_is_staged(survey: &Survey) -> diagnostic::Result<()> {
    let has_source = |machine: Machine| {
        machine.facts.is_node() || machine.facts.has_staged_backup() || machine.facts.runs_etcd_service()
    };
    match survey.machine(survey.lead).is_some_and(has_source) && survey.first_etcd().is_none_or(has_source) {
        true => Ok(()),
        false => Err(Diagnostic::new("the hosts have lost the backup that was uploaded to them").hint(
            format!("delete {} on each control plane and etcd host, and restore again", paths::UNFINISHED),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::etcd::tests::etcd;
    use crate::facts::fixture::Fixture;

    #[test]
    fn a_restore_is_refused_while_members_out_of_reach_have_a_quorum() {
        let mut cluster = Fixture::of(&["cp1", "cp2", "cp3"]);
        cluster.facts.remove("cp3");
        assert_eq!(check_no_second_cluster(&cluster.survey(&[]), &etcd(&[1, 2, 3], &[1, 2])), Ok(()));

        cluster.facts.remove("cp2");
        assert!(check_no_second_cluster(&cluster.survey(&[]), &etcd(&[1, 2, 3], &[1])).is_err());
        assert_eq!(check_no_second_cluster(&cluster.survey(&[]), &etcd(&[1, 2, 3], &[])), Ok(()));
    }

    #[test]
    fn the_rebuild_does_not_begin_on_blank_hosts_without_a_backup() {
        let mut cluster = Fixture::of(&["cp1"]);
        cluster.reinstall("cp1");
        assert!(check_is_staged(&cluster.survey(&[])).is_err());

        cluster.put("cp1", paths::STAGED_INFO, "{}");
        assert_eq!(check_is_staged(&cluster.survey(&[])), Ok(()));
    }
}
