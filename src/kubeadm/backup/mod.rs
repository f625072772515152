//! The backups that hosts keep: how they are made, pruned, encrypted, and handed on when a host leaves.

pub mod age;
pub mod before_upgrade;
pub mod file;

use std::time::Duration;

use super::{etcd, scripts};
use crate::facts::{Machine, paths};
use crate::inventory::Inventory;
use crate::inventory::cluster::ScheduledBackup;
use crate::inventory::values::Recipient;
use crate::resource::{Action, Change, Step};
use crate::shell::Script;
use crate::text::joined;

/// Holds `snapshot`, `encrypt` or `copy` until the timer's run has done it all. Unlike a unit's failure, it outlasts a reboot.
pub const SCHEDULED_STEP: &str = "/var/lib/kprov/backup-step";
/// Its time is that of the last backup that was fetched from the host.
pub const FETCHED: &str = "/var/lib/kprov/backup-fetched";
/// Its time is that of the last retirement of a CA or service account key, which every older backup would undo.
pub const KEYS_RETIRED: &str = "/var/lib/kprov/keys-retired";
pub const DEADLINE: Duration = Duration::from_secs(3600);
/// Of each kind but the timer's, whose number the inventory gives.
const KEPT: usize = 5;

fn store(recipients: &[Recipient]) -> Script {
    let recipients = joined(recipients.iter().cloned().map(String::from), " ");
    sh!("store").with("recipients", recipients).with("kept", KEPT)
}

/// Defines `make_backup FILE`, which encrypts to the recipients.
pub fn functions(recipients: &[Recipient]) -> Script {
    etcd::tools().then(scripts::api_files()).then(store(recipients)).then(sh!("create"))
}

/// The backup ahead of a change, on a control plane. Its name must begin with `before-`.
pub fn change(inventory: &Inventory, name: &str) -> Change {
    let recipients = inventory.cluster.etcd.backup_recipients();
    let path = format!("{}/{name}.tar{}", paths::BACKUPS, if recipients.is_empty() { "" } else { ".age" });
    let make = functions(recipients).then(Script::new("make_backup").arg(&path)).then("tidy_backups");
    let steps = vec![Step::long("backing etcd up", DEADLINE, make)];
    Change { steps, proves_itself: true, ..Change::new(format!("back the cluster up to {path}")) }
}

/// What the timer runs.
pub fn scheduled(settings: &ScheduledBackup) -> Script {
    functions(&settings.recipients)
        .then(Script::new("keep_backups").arg(paths::BACKUPS).arg(settings.keep()))
        .with("copy_command", settings.copy_command.as_deref().unwrap_or_default())
        .with("step", SCHEDULED_STEP)
}

/// Follows whatever sets keys or data aside.
pub fn tidy(inventory: &Inventory) -> Step {
    let script = store(inventory.cluster.etcd.backup_recipients()).then("tidy_backups");
    Step::long("pruning and encrypting backups", DEADLINE, script)
}

/// For a host that leaves a cluster which goes on: its backups hold that cluster's keys, and may be the only copies.
pub fn hand_over(leaver: Machine, heir: &str, change: &mut Change) {
    let produce = store(&[]).then("send_backups");
    let consume = store(&[]).then(Script::new("receive_backups").arg(leaver.name()));
    change.then(Step::from(Action::Pipe { from: leaver.name().into(), produce, consume }).on(heir));
    change.long("deleting its backups", DEADLINE, store(&[]).then("delete_backups"));
    change.then(tidy(leaver.inventory).on(heir));
    let note = format!(
        "its backups hold the cluster's keys, and move to {}/from-{} on {heir}",
        paths::BACKUPS,
        leaver.name()
    );
    change.warnings.extend(leaver.facts.has.backups.then_some(note));
}
