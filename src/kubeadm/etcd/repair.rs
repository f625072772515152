//! A member of etcd that cannot run on its own data. It leaves, and joins again from the others' data.

use std::fmt;
use std::time::Duration;

use super::{dedicated, members, storage};
use crate::diagnostic::Result;
use crate::facts::etcd::{Answer, Etcd, Member};
use crate::facts::{Machine, Probe, Survey, paths};
use crate::inventory::Target;
use crate::kubeadm::backup;
use crate::kubeadm::restart;
use crate::kubeadm::scripts;
use crate::kubeadm::static_pod;
use crate::resource::change::EtcdMember;
use crate::resource::{Action, Change, Disruption, Restart, Unconditional, unit};
use crate::shell::Script;
use crate::text::https_url;

const NOTE: &str = "etcd-repair";
const LOG_LINES: usize = 100;

/// What etcd logs as it dies of its data.
const FATAL_DATA_ERRORS: [&str; 12] = [
    "is out of range [lastIndex",
    "has already been bootstrapped",
    "permanently removed from the cluster",
    "failed to recover v3 backend from snapshot",
    "failed to find database snapshot file",
    "failed to open database",
    "failed to read WAL",
    "failed to open WAL",
    "crc mismatch",
    "invalid database",
    "freepages: failed to get all reachable pages",
    "found data inconsistency with peers",
];

/// With one of these in the same line, the data may be whole.
const ERRORS_OF_THE_HOST: [&str; 5] =
    ["no space left", "read-only file system", "permission denied", "too many open files", "already locked"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Damage {
    /// With the folder.
    NoData(String),
    /// It has started afresh, and holds no cluster.
    Empty(String),
    /// With the line of its log that says so.
    Corrupt(String),
    NotMember,
    Learner,
    RepairCutOff,
}

impl Damage {
    pub fn is_data_gone(&self) -> bool {
        matches!(self, Self::NoData(_) | Self::Empty(_))
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoData(folder) => write!(f, "etcd's data is gone from {folder}"),
            Self::Empty(folder) => write!(f, "etcd's data is gone from {folder}, and it has started empty"),
            Self::Corrupt(_) => f.write_str("etcd cannot start from its data"),
            Self::NotMember => f.write_str("etcd's other members no longer list this one"),
            Self::Learner => f.write_str("etcd's member is still a learner, with no vote"),
            Self::RepairCutOff => f.write_str("a repair of etcd's member was cut off"),
        }
    }
}

fn data_dir(machine: Machine) -> Option<String> {
    let is_patched = machine.host.patches.iter().any(|patch| patch.written.target == Target::Etcd);
    // Without its manifest, a patch may have put it anywhere.
    storage::current_data_dir(machine).ok()?.filter(|_| storage::current(machine).is_some() || !is_patched)
}

/// Adds to `Etcd::probe` what `damage` needs.
pub fn probe(machine: Machine) -> Probe {
    let log = match machine.runs_etcd_pod() {
        true => static_pod::with_helpers(Target::Etcd, Script::new("show_log").arg(LOG_LINES)),
        false => Script::new("journalctl --no-pager -o cat -u etcd -n").arg(LOG_LINES),
    };
    data_dir(machine).map_or_else(Probe::default, |folder| Etcd::data_probe(&folder, log))
}

fn is_member(machine: Machine) -> bool {
    let has_joined =
        if machine.runs_etcd_pod() { machine.is_provisioned() } else { machine.facts.runs_etcd_service() };
    machine.holds_etcd() && has_joined && machine.survey.has_cluster()
}

pub fn listed<'a>(etcd: &'a Etcd, machine: Machine) -> Option<&'a Member> {
    let by_name = |member: &&Member| member.is_at(machine.address()) || member.name == machine.name();
    etcd.member_running_on(machine.name()).or_else(|| etcd.members.iter().find(by_name))
}

/// The last line first. Further back than one log's worth, a run that went well may have been cut out.
fn since_last_served(log: &str) -> impl Iterator<Item = &str> {
    log.lines().rev().take(LOG_LINES).take_while(|line| !line.contains("ready to serve client requests"))
}

/// `None` also where the data could not be looked at.
pub fn damage(etcd: &Etcd, machine: Machine) -> Option<Damage> {
    let (data, folder) = (etcd.data.get(machine.name()).filter(|_| is_member(machine))?, data_dir(machine)?);
    let (answer, member) = (etcd.answers.get(machine.name())?, listed(etcd, machine));
    let is_healthy = matches!(answer, Answer::Healthy(_));
    // An empty database is told by its lack of kubeadm's ConfigMap, which somebody may have deleted.
    let has_no_marker = machine.survey.view.as_ref().is_some_and(|view| {
        view.nodes().next().is_some() && view.object("ConfigMap", "kubeadm-config").is_none()
    });
    let has_data_and_leader = |(host, answer): (&String, &Answer)| {
        let has_data = etcd.data.get(host).is_some_and(|data| data.exists && !data.is_empty);
        has_data && matches!(answer, Answer::Healthy(_))
    };
    // Only a member that has the cluster's data can say who belongs to it.
    let is_list_sound =
        etcd.answers.iter().any(has_data_and_leader) && etcd.members.iter().all(Member::has_address);
    let is_fatal = |line: &&str| {
        let has_any = |errors: &[&str]| errors.iter().any(|error| line.contains(error));
        has_any(&FATAL_DATA_ERRORS) && !has_any(&ERRORS_OF_THE_HOST)
    };
    match () {
        () if machine.facts.seen.has(&paths::pending(NOTE)) => Some(Damage::RepairCutOff),
        () if !data.exists => Some(Damage::NoData(folder)),
        () if data.is_empty && !(is_healthy && has_no_marker) => Some(Damage::Empty(folder)),
        () if member.is_some_and(|member| member.is_learner) => Some(Damage::Learner),
        // One that runs apart on data of its own may be the one that the operator wants.
        () if is_healthy || *answer == Answer::InOtherCluster => None,
        () if member.is_none() && is_list_sound => Some(Damage::NotMember),
        () => since_last_served(&data.log).find(is_fatal).map(|line| Damage::Corrupt(line.into())),
    }
}

/// The members that answer on SSH and whose data nothing speaks against.
pub fn with_data<'a>(etcd: &Etcd, among: impl Iterator<Item = Machine<'a>>) -> Vec<Machine<'a>> {
    among.filter(|machine| is_member(*machine) && damage(etcd, *machine).is_none()).collect()
}

/// Whether so many members have lost their data that the others can never have a quorum.
pub fn is_quorum_lost(etcd: &Etcd, survey: &Survey) -> bool {
    let has_lost_data = |machine: &Machine| {
        matches!(damage(etcd, *machine), Some(Damage::NoData(_) | Damage::Empty(_) | Damage::Corrupt(_)))
    };
    let lost = survey.etcd_machines().filter(has_lost_data).count();
    let is_blank = |machine: &Machine| !is_member(*machine);
    let listed = survey.inventory.etcd_members().count() + survey.etcd_leavers.len();
    let members = listed - survey.etcd_machines().filter(is_blank).count();
    lost > 0 && lost * 2 >= members
}

/// A member to join through, if a quorum has the data without this host.
pub fn donor<'a>(etcd: &Etcd, machine: Machine<'a>) -> Option<Machine<'a>> {
    let votes = |peer: &Machine| {
        etcd.data.contains_key(peer.name())
            && etcd.member_running_on(peer.name()).is_some_and(|one| etcd.is_healthy(one) && !one.is_learner)
    };
    let mut donors = with_data(etcd, machine.survey.etcd_machines());
    donors.retain(|peer| peer.name() != machine.name() && votes(peer));
    donors.first().copied().filter(|_| donors.len() > etcd.voters().count() / 2)
}

pub fn repair(machine: Machine) -> Result<Option<Unconditional>> {
    let Some(etcd) = &machine.survey.etcd else { return Ok(None) };
    let (Some(damage), Some(donor)) = (damage(etcd, machine), donor(etcd, machine)) else { return Ok(None) };
    let functions = scripts::before_dismantling(machine)?.then(sh!("repair"));
    let call = |function| {
        let script = functions.clone().then(function).with("is_pod", machine.runs_etcd_pod());
        script.with("name", machine.name()).with("peer_url", https_url(machine.address(), 2380))
    };
    let mut change = Change::new("add etcd's member again, from the data of the others");
    change.reasons.push(damage.to_string());
    change.warnings.push(format!("what is left of its data is kept in {}/replaced-TIME", paths::BACKUPS));
    change.long("stopping etcd", machine.timeout(), call(Script::new("stop_member")));

    let plane = if donor.host.is_control_plane() { donor.name() } else { &machine.survey.lead.name };
    let backup = backup::change(machine.inventory, &format!("before-repair-of-{}", machine.name()));
    change.steps.extend(backup.steps.into_iter().map(|step| step.on(plane)));
    change.then(Action::RemoveEtcdMember(match listed(etcd, machine) {
        Some(member) => EtcdMember::WithId(member.id.clone()),
        None => EtcdMember::At(machine.address()),
    }));
    let set_aside = call(Script::new("set_data_aside").arg(paths::BACKUPS));
    change.long("setting its data aside", Duration::from_secs(3600), set_aside);
    let generate = Script::function("generate_manifest", dedicated::generate_joining(machine)?);
    let start = generate.then(call(Script::new("configure_member")));
    change.then(Action::AddEtcdLearner { via: donor.address(), then: start });
    if !machine.runs_etcd_pod() {
        change.long("starting etcd", machine.timeout(), unit::restart_afresh("etcd"));
    }
    change.then(Action::PromoteEtcdLearner { via: donor.address() });
    change.wait("waiting for etcd", machine.timeout(), members::has_leader(machine));
    change.restarts.push(Restart::Etcd);
    if machine.runs_etcd_pod() {
        change.evidence.push(static_pod::log(Target::Etcd));
    } else {
        change.quote_journal("etcd");
    }
    // Its cache may be of an empty cluster.
    let has_api = static_pod::manifest_fault(Target::KubeApiserver, &machine.facts.seen).is_none();
    if machine.inventory.has_stacked_etcd() && has_api {
        restart::pods(machine, &[Target::KubeApiserver], &machine.facts.seen, &mut change);
    }
    change.then(call(Script::new("forget_repair").arg(paths::pending(NOTE))));
    change.then(backup::tidy(machine.inventory));
    change.mark_pending(NOTE);
    change.disruption = Disruption::TakesTurn;
    Ok(Some(Unconditional(change)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::etcd::Data;
    use crate::facts::etcd::tests::etcd;
    use crate::facts::fixture::Fixture;

    /// What is wrong with cp1's member, and whom it would join through.
    fn verdict(healthy: &[u8], edit: impl FnOnce(&mut Etcd)) -> (Option<Damage>, Option<String>) {
        let (cluster, mut etcd) = (Fixture::of(&["cp1", "cp2", "cp3"]), etcd(&[1, 2, 3], healthy));
        for name in ["cp1", "cp2", "cp3"] {
            etcd.answers.entry(name.into()).or_insert(Answer::Down);
            etcd.data.insert(name.into(), Data { exists: true, ..Data::default() });
        }
        edit(&mut etcd);
        let survey = cluster.survey(&[]);
        let cp1 = survey.machines().next().unwrap();
        (damage(&etcd, cp1), donor(&etcd, cp1).map(|peer| peer.name().into()))
    }

    fn lose_data(etcd: &mut Etcd, host: &str) {
        etcd.data.insert(host.into(), Data::default());
    }

    #[test]
    fn a_member_joins_again_only_while_a_quorum_has_the_data() {
        let lost = Some(Damage::NoData("/var/lib/etcd".into()));

        assert_eq!(verdict(&[2, 3], |etcd| lose_data(etcd, "cp1")), (lost.clone(), Some("cp2".into())));
        assert_eq!(verdict(&[1, 2], |etcd| lose_data(etcd, "cp1")), (lost.clone(), None));
        let lose_two = |etcd: &mut Etcd| ["cp1", "cp2"].into_iter().for_each(|host| lose_data(etcd, host));
        assert_eq!(verdict(&[1, 2, 3], lose_two), (lost, None));
    }

    #[test]
    fn a_fatal_line_counts_only_if_the_member_has_not_run_well_since_and_the_host_is_not_to_blame() {
        let is_corrupt = |log: String| {
            let data = Data { exists: true, is_empty: false, log };
            verdict(&[2, 3], |etcd| drop(etcd.data.insert("cp1".into(), data))).0.is_some()
        };

        assert!(is_corrupt("ready to serve client requests\nwalpb: crc mismatch\nstarting".into()));
        assert!(!is_corrupt("walpb: crc mismatch\nready to serve client requests\nstopping".into()));
        assert!(!is_corrupt(format!("walpb: crc mismatch\n{}", "compacted\n".repeat(LOG_LINES))));
        assert!(!is_corrupt("failed to open WAL: no space left on device".into()));
    }

    #[test]
    fn a_member_that_is_only_down_or_apart_or_cannot_be_looked_at_keeps_its_data() {
        assert_eq!(verdict(&[2, 3], |_| {}).0, None);
        assert_eq!(
            verdict(&[2, 3], |etcd| drop(etcd.answers.insert("cp1".into(), Answer::InOtherCluster))).0,
            None
        );
        assert_eq!(verdict(&[2, 3], |etcd| drop(etcd.data.remove("cp1"))).0, None);
    }
}
