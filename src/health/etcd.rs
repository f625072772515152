//! etcd: each member and its data, the quorum, and the size of the database.

use super::backups::StoredBackup;
use super::finding::{Finding, Part};
use super::{commands, logs};
use crate::facts::etcd::{Answer, Etcd, Member};
use crate::facts::{Machine, Survey};
use crate::kubeadm::etcd::listing::unlisted_members;
use crate::kubeadm::etcd::repair::{self, Damage};
use crate::kubeadm::etcd::storage;
use crate::shell::quote_if_needed;
use crate::text::{age, counted, size};

/// The way back from a lost quorum. `backup` is the newest on any host.
pub fn recovery(survey: &Survey, etcd: &Etcd, backup: Option<&StoredBackup>) -> (String, Option<String>) {
    let inventory = survey.inventory;
    let restore = commands::kprov(inventory, "etcd restore");
    let revision = |machine: &Machine| etcd.statuses.get(machine.name()).map(|status| status.revision());
    let survivor = repair::with_data(etcd, survey.etcd_machines()).into_iter().max_by_key(revision);
    match (survivor, backup) {
        (Some(survivor), _) => (
            format!("rebuild etcd from the data on {}", survivor.name()),
            Some(format!("{restore} --from-member {}", survivor.name())),
        ),
        (None, Some(backup)) => {
            let suffix = if backup.is_encrypted() { ".age" } else { "" };
            let file = format!("{}-fetched.tar{suffix}", inventory.cluster.name);
            let (host, path) = (&backup.host, quote_if_needed(&backup.path));
            let fetch = commands::kprov(inventory, "etcd backup");
            let command = format!("{fetch} --limit {host} --fetch {path} --out {file} && {restore} {file}");
            let advice = format!(
                "restore a backup; the newest on the hosts is {} old, so use your own if that is newer",
                age(backup.age)
            ) + backup.caution();
            // What is fetched is encrypted if the inventory has recipients.
            match backup.is_encrypted() || !inventory.cluster.etcd.backup_recipients().is_empty() {
                true => (format!("{advice}: `{command} --identity KEY_FILE`"), None),
                false => (advice, Some(command)),
            }
        }
        (None, None) => (format!("restore a backup with `{restore} BACKUP`"), None),
    }
}

pub fn damage(etcd: &Etcd, machine: Machine, backup: Option<&StoredBackup>) -> Option<Finding> {
    let damage = repair::damage(etcd, machine)?;
    let mut finding = Finding::error(Part::EtcdData, damage.to_string());
    if let Damage::Corrupt(line) = &damage {
        finding.add_evidence([format!("log: {}", logs::without_stack_trace(line))]);
    }
    if repair::donor(etcd, machine).is_some() {
        let advice = "the other members have a quorum, so it can join them again";
        return Some(finding.advice(advice).command(commands::apply(machine.inventory)));
    }
    if !repair::is_quorum_lost(etcd, machine.survey) {
        return Some(
            finding.advice("bring the other members back first; then `kprov apply` adds this one again"),
        );
    }
    let (advice, command) = recovery(machine.survey, etcd, backup);
    Some(
        finding
            .advice(format!("if the data is on a disk that is not mounted, mount it; else {advice}"))
            .command(command),
    )
}

/// What asking a member whose process runs has shown.
pub fn answer(etcd: &Etcd, machine: Machine, api_is_ready: bool) -> Option<Finding> {
    let error = |problem: &str| Finding::error(Part::Etcd, problem).may_follow();
    let apply = commands::apply(machine.inventory);
    Some(match etcd.answers.get(machine.name())? {
        Answer::Healthy(_) => return None,
        Answer::NoLeader(_) if etcd.leader.is_none() => return None,
        Answer::NoLeader(_) => error("etcd is cut off from the other members")
            .advice("see that TCP port 2380 is open between the members, in both directions"),
        Answer::InOtherCluster => error("etcd runs as a cluster of its own, apart from the other members")
            .advice(format!(
                "keep one side: `kprov remove` this host, or `kprov etcd restore --from-member {}`",
                machine.name()
            )),
        Answer::Down => error("etcd does not listen on port 2379").advice("see the log").command(apply),
        Answer::Unknown(reason) if api_is_ready && machine.survey.etcd_machines().count() == 1 => {
            Finding::warning(Part::Etcd, "etcd serves the API, but does not answer kprov")
                .evidence([reason])
                .advice("kprov asks etcd's gRPC gateway, so enable-grpc-gateway must not be false")
        }
        Answer::Unknown(reason) => {
            error("etcd runs, but does not answer").evidence([reason]).advice("see the log")
        }
    })
}

fn stranger(survey: &Survey, etcd: &Etcd, member: &Member) -> Finding {
    let name = if member.name.is_empty() { "that never started" } else { &member.name };
    let problem = format!("etcd has a member {name} at {}, which the inventory lacks", member.place());
    if etcd.is_healthy(member) {
        return Finding::warning(Part::Etcd, problem)
            .advice("it is healthy, so list its host; the inventory may be an old one");
    }
    let finding = Finding::error(Part::Etcd, problem).breaks_nothing().breaks_anywhere([Part::Quorum]);
    let finding =
        finding.evidence([format!("etcd counts {} in its quorum", counted(etcd.voters().count(), "member"))]);
    if member.name.is_empty() {
        let id = member.id.parse::<u64>().map(|id| format!("{id:x}")).unwrap_or_default();
        return finding.advice(format!("take it out with `etcdctl member remove {id}`"));
    }
    let remove = format!(
        "{} {} --unlisted",
        commands::kprov(survey.inventory, "remove"),
        quote_if_needed(&member.name)
    );
    finding.advice("list its host in the inventory, unless that is gone for good").command(remove)
}

pub fn members(survey: &Survey, etcd: &Etcd) -> Vec<Finding> {
    let mut findings: Vec<Finding> =
        unlisted_members(survey, etcd).into_iter().map(|member| stranger(survey, etcd, member)).collect();
    let (voters, healthy) = (etcd.voters().count(), etcd.healthy_voters_but(None));
    let is_unknown = etcd.answers.values().all(|answer| matches!(answer, Answer::Unknown(_)));
    if etcd.leader.is_none() && !(is_unknown && survey.view.is_some()) {
        let advice = "start the members that are down, and see that TCP port 2380 is open between them";
        findings.push(
            Finding::error(Part::Quorum, "etcd has no quorum")
                .may_follow()
                .evidence([etcd.describe()])
                .advice(advice),
        );
    } else if healthy < voters {
        let margin = if etcd.margin() == 0 { "no other".into() } else { format!("{} more", etcd.margin()) };
        let problem = format!("{}; it can lose {margin}", etcd.describe());
        findings.push(Finding::error(Part::Quorum, problem).may_follow().breaks_nothing());
    }
    findings
}

pub fn space(survey: &Survey, etcd: &Etcd) -> Vec<Finding> {
    let defrag = commands::kprov(survey.inventory, "etcd defrag");
    let sizes =
        || survey.etcd_machines().filter_map(|machine| Some((machine, etcd.statuses.get(machine.name())?)));
    let describe = |machine: Machine, bytes: u64, used: u64| {
        let quota = size(storage::quota(machine));
        format!(
            "{} has {}, of which {} are in use, and a quota of {quota}",
            machine.name(),
            size(bytes),
            size(used)
        )
    };
    let raise = "if what is in use stays near the quota, raise cluster.etcd.args.quota-backend-bytes";
    let mut findings = Vec::new();
    for id in etcd.alarms("CORRUPT") {
        let name = etcd.members.iter().find(|member| member.id == id).map_or(id, |member| &member.name);
        let finding =
            Finding::error(Part::Quorum, format!("etcd has raised its CORRUPT alarm for the member {name}"));
        findings.push(finding.advice(
            "replace that host with `kprov remove` and `apply --rejoin`, then run `etcdctl alarm disarm`",
        ));
    }
    let all_sizes = sizes().map(|(machine, status)| describe(machine, status.bytes, status.used_bytes));
    let is_near_quota = sizes().any(|(machine, status)| status.bytes > storage::quota(machine) / 5 * 4);
    let finding = match () {
        () if etcd.is_full() => {
            let problem = "etcd's database is full: it has raised its NOSPACE alarm, and refuses every write";
            Finding::error(Part::Quorum, problem).breaks_anywhere([
                Part::Controllers,
                Part::Node,
                Part::Workloads,
            ])
        }
        () if is_near_quota => Finding::warning(Part::Quorum, "etcd's database is above 80% of its quota"),
        () => return findings,
    };
    findings.push(finding.evidence(all_sizes).advice(raise).command(defrag));
    findings
}
