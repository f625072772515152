//! Giving etcd's unused space back, one member at a time, and lifting the alarm of a full database.

use serde_json::json;

use crate::diagnostic::{Diagnostic, Result};
use crate::facts::etcd::{Etcd, Status};
use crate::facts::{Machine, Observation, Survey, paths};
use crate::kubeadm::backup;
use crate::kubeadm::etcd::space::{DEADLINE, on_member};
use crate::kubeadm::etcd::{members, storage};
use crate::operation::common_tasks::check;
use crate::playbook::{Task, in_stages};
use crate::resource::Change;
use crate::shell::Script;
use crate::text::size;

const BACKUP: &str = "before-defrag";

/// etcd writes a new file beside the old one. `free` is in bytes.
pub fn check_room(etcd: &Etcd, machine: Machine, free: u64) -> Result<()> {
    let needed = etcd.statuses.get(machine.name()).map_or(0, |status| status.used_bytes);
    if free > needed {
        return Ok(());
    }
    let error =
        Diagnostic::new(format!("etcd needs {} for a new file, and has {} free", size(needed), size(free)));
    Err(error.on(machine.name()).hint("make room on the disk of its data"))
}

fn defragment(etcd: &Etcd, machine: Machine) -> Change {
    let mut change = Change::new("defragment etcd's database");
    if let Some(status) = etcd.statuses.get(machine.name()) {
        change.reasons.push(format!(
            "it has {}, of which {} are in use",
            size(status.bytes),
            size(status.used_bytes)
        ));
    }
    let script = Script::new("etcd_api maintenance/defragment {} >/dev/null");
    change.long("defragmenting", DEADLINE, on_member(machine, script));
    change.wait("waiting for etcd", machine.timeout(), members::has_leader(machine));
    let is_needed = etcd.voters().count() < 3;
    change
        .warnings
        .extend(is_needed.then(|| "etcd cannot do without this member, so the API waits meanwhile".into()));
    change
}

/// An alarm that is cleared over a database which is still full comes back with the next write.
fn has_room(seen: &Observation, quota: u64) -> Result<()> {
    match seen.parsed::<Status>("status")?.bytes {
        bytes if bytes < quota => Ok(()),
        bytes => {
            Err(Diagnostic::new(format!("the database still has {bytes} bytes, and its quota is {quota}"))
                .hint("raise cluster.etcd.args.quota-backend-bytes"))
        }
    }
}

fn has_no_alarm(seen: &Observation) -> Result<()> {
    let is_back = seen.parsed::<Status>("status")?.alarms("NOSPACE").next().is_some();
    if is_back { Err(Diagnostic::new("the alarm is back")) } else { Ok(()) }
}

/// `members` are those to defragment. The leader comes last, so that it changes at most once.
pub fn stages(survey: &Survey, etcd: &Etcd, mut members: Vec<Machine>) -> Vec<Task> {
    let leads =
        |machine: &Machine| etcd.member_running_on(machine.name()).map(|one| &one.id) == etcd.leader.as_ref();
    members.sort_by_key(leads);
    let Some(leader) = members.last().copied() else { return Vec::new() };
    let mut backup = backup::change(survey.inventory, BACKUP);
    // A weekly run must not fill the disk.
    backup.then(
        Script::new(r#"rm -f "$start".*.tar "$start".*.tar.age"#)
            .with("start", format!("{}/{BACKUP}", paths::BACKUPS)),
    );
    let mut tasks = vec![Task::fixed("backup", [(survey.lead.name.as_str(), backup)])];
    if etcd.is_full() {
        let mut change = Change::new("drop etcd's history of old revisions");
        change.reasons.push("etcd has raised its NOSPACE alarm".into());
        change.long("compacting", DEADLINE, on_member(leader, Script::new("compact_history")));
        tasks.push(Task::fixed("compact", [(leader.name(), change)]));
    }
    for member in members {
        tasks.push(Task::fixed("defrag", [(member.name(), defragment(etcd, member))]));
        let (probe, quota) = (Etcd::probe(member.address()), storage::quota(member));
        tasks.extend(
            etcd.is_full().then(|| check("check-room", member, probe, move |seen| has_room(seen, quota))),
        );
    }
    if etcd.is_full() {
        let mut change = Change::new("clear etcd's NOSPACE alarm");
        for id in etcd.alarms("NOSPACE") {
            let request = json!({"action": "DEACTIVATE", "memberID": id, "alarm": "NOSPACE"});
            change.then(on_member(leader, Script::new("etcd_api maintenance/alarm").arg(request)));
        }
        tasks.push(Task::fixed("disarm", [(leader.name(), change)]));
        tasks.push(check("check-alarm", leader, Etcd::probe(leader.address()), has_no_alarm));
    }
    in_stages(tasks.into_iter().map(|task| vec![task]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(bytes: &str, errors: &[&str]) -> Observation {
        let status = json!({"header": {"member_id": "1"}, "dbSize": bytes, "errors": errors});
        Observation::default().with_output("status", &status.to_string())
    }

    #[test]
    fn a_database_at_its_quota_or_of_unknown_size_has_no_room() {
        assert_eq!(has_room(&status("99", &[]), 100), Ok(()));
        assert!(has_room(&status("100", &[]), 100).unwrap_err().message.contains("still has 100 bytes"));
        assert!(has_room(&Observation::default(), 100).is_err());
    }

    #[test]
    fn only_a_nospace_alarm_counts_as_back() {
        assert_eq!(has_no_alarm(&status("1", &["memberID:1alarm:CORRUPT"])), Ok(()));
        assert!(has_no_alarm(&status("1", &["memberID:2alarm:NOSPACE"])).is_err());
        assert!(has_no_alarm(&Observation::default()).is_err());
    }
}
