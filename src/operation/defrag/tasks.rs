//! Giving etcd's unused space back, one member at a time, and lifting the alarm of a full database.

use serde_json::json;

use crate::diagnostic::{Diagnostic, Result};
use crate::facts::etcd::Etcd;
use crate::facts::{Machine, Survey, paths};
use crate::kubeadm::backup;
use crate::kubeadm::etcd::space::{DEADLINE, on_member};
use crate::kubeadm::etcd::{members, storage};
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
    let script = Script::new(if etcd.is_full() {
        include_str!("sh/has_room.sh")
    } else {
        "etcd_api maintenance/defragment {} >/dev/null"
    });
    let script = on_member(machine, script).with("quota", storage::quota(machine));
    change.long("defragmenting", DEADLINE, script);
    change.wait("waiting for etcd", machine.timeout(), members::has_leader(machine));
    let is_needed = etcd.voters().count() < 3;
    change
        .warnings
        .extend(is_needed.then(|| "etcd cannot do without this member, so the API waits meanwhile".into()));
    change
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
    tasks.extend(
        members.iter().map(|member| Task::fixed("defrag", [(member.name(), defragment(etcd, *member))])),
    );
    if etcd.is_full() {
        let mut change = Change::new("clear etcd's NOSPACE alarm");
        for id in etcd.alarms("NOSPACE") {
            let request = json!({"action": "DEACTIVATE", "memberID": id, "alarm": "NOSPACE"});
            change.then(on_member(leader, Script::new("etcd_api maintenance/alarm").arg(request)));
        }
        let is_clear = r#"status=$(etcd_api maintenance/status {}); case $status in *NOSPACE*) fail "the alarm is back" ;; esac"#;
        change.then(on_member(leader, Script::new(is_clear)));
        tasks.push(Task::fixed("disarm", [(leader.name(), change)]));
    }
    in_stages(tasks.into_iter().map(|task| vec![task]))
}
