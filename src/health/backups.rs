//! The backups that the control planes keep, and whether the timer still makes them.

use super::commands;
use super::finding::{Finding, Part};
use crate::facts::paths;
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Machine;
use crate::shell::Script;
use crate::text::age;

const BACKUPS: &str = "backups";
const TIMER: &str = "/etc/systemd/system/kprov-backup.timer";
const HOUR: i64 = 3600;

#[derive(Clone, Debug)]
pub struct StoredBackup {
    pub host: String,
    pub path: String,
    /// In seconds.
    pub age: i64,
}

impl StoredBackup {
    pub fn is_encrypted(&self) -> bool {
        self.path.ends_with(".age")
    }
}

pub fn probe() -> Probe {
    let list =
        Script::new(r#"stat -c '%Y %n' "$timer" "$folder"/*.tar "$folder"/*.tar.age 2>/dev/null || true"#);
    Probe::default().command(BACKUPS, list.with("timer", TIMER).with("folder", paths::BACKUPS))
}

fn listed(machine: Machine, seen: &Observation) -> Vec<StoredBackup> {
    let parse = |line: &str| {
        let (time, path) = line.split_once(' ')?;
        let age = machine.facts.time.saturating_sub(time.parse().ok()?);
        Some(StoredBackup { host: machine.name().into(), path: path.into(), age })
    };
    seen.printed(BACKUPS).lines().filter_map(parse).collect()
}

pub fn newest(machine: Machine, seen: &Observation) -> Option<StoredBackup> {
    listed(machine, seen).into_iter().filter(|file| file.path != TIMER).min_by_key(|file| file.age)
}

/// Of a schedule that is none of systemd's names, only that it comes round in a year is known.
fn period(schedule: &str) -> i64 {
    match schedule {
        "minutely" => 60,
        "hourly" => HOUR,
        "daily" => 24 * HOUR,
        "weekly" => 7 * 24 * HOUR,
        "monthly" => 31 * 24 * HOUR,
        every_day
            if every_day.starts_with("*-*-* ")
                || !every_day.contains(['-', ' ']) && every_day.contains(':') =>
        {
            24 * HOUR
        }
        _ => 366 * 24 * HOUR,
    }
}

/// A timer that was set up a moment ago has had no chance yet.
pub fn overdue(machine: Machine, seen: &Observation) -> Option<Finding> {
    let schedule = machine.inventory.cluster.etcd.backup.as_ref()?.schedule.as_deref().unwrap_or("daily");
    let files = listed(machine, seen);
    let is_of_timer = |file: &&StoredBackup| file.path == TIMER || file.path.contains("/scheduled-");
    let waited = files.iter().filter(is_of_timer).map(|file| file.age).min()?;
    let problem =
        format!("the backup timer has made no backup for {}, on the schedule `{schedule}`", age(waited));
    let finding = Finding::warning(Part::Upkeep, problem).advice("`journalctl -u kprov-backup` says why");
    (waited > 2 * period(schedule) + HOUR)
        .then(|| finding.command(commands::on_host(machine, "systemctl start kprov-backup.service")))
}
