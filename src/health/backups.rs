//! The backups that the control planes keep, and whether the timer still makes them.

use std::collections::BTreeMap;

use super::commands;
use super::finding::{Finding, Part};
use crate::facts::{Machine, Observation, Probe, Survey, paths};
use crate::inventory::Host;
use crate::kubeadm::backup::{FETCHED, KEYS_RETIRED};
use crate::shell::Script;
use crate::text::age;

const BACKUPS: &str = "backups";
const TIMER: &str = "/etc/systemd/system/kprov-backup.timer";
const HOUR: i64 = 3600;
const RECENT: i64 = 7 * 24 * HOUR;

#[derive(Clone, Debug)]
pub struct StoredBackup {
    pub host: String,
    pub path: String,
    /// In seconds.
    pub age: i64,
    holds_retired_key: bool,
}

impl StoredBackup {
    pub fn is_encrypted(&self) -> bool {
        self.path.ends_with(".age")
    }

    /// Ends the advice that offers it.
    pub fn caution(&self) -> &'static str {
        match self.holds_retired_key {
            true => "; it brings back a CA or key that has been retired since, so rotate again afterwards",
            false => "",
        }
    }
}

pub fn probe() -> Probe {
    let list = Script::new(r#"stat -c '%Y %n' "$@" "$folder"/*.tar "$folder"/*.tar.age 2>/dev/null || true"#);
    Probe::default()
        .command(BACKUPS, list.over([TIMER, FETCHED, KEYS_RETIRED]).with("folder", paths::BACKUPS))
}

/// With the files that only tell a time.
fn listed(machine: Machine, seen: &Observation) -> Vec<StoredBackup> {
    let printed = seen.printed(BACKUPS).unwrap_or_default();
    let parse = |(time, path): (&str, _)| Some((machine.facts.time.saturating_sub(time.parse().ok()?), path));
    let files: Vec<(i64, &str)> = printed.lines().filter_map(|line| parse(line.split_once(' ')?)).collect();
    let retired = files.iter().find(|(_, path)| *path == KEYS_RETIRED).map(|(age, _)| *age);
    let describe = |(age, path): (i64, &str)| StoredBackup {
        host: machine.name().into(),
        path: path.into(),
        age,
        holds_retired_key: path.contains("-rotation") || retired.is_some_and(|retired| age > retired),
    };
    files.into_iter().map(describe).collect()
}

pub fn newest(machine: Machine, seen: &Observation) -> Option<StoredBackup> {
    listed(machine, seen)
        .into_iter()
        .filter(|file| file.path.starts_with(paths::BACKUPS))
        .min_by_key(|file| file.age)
}

/// For a cluster with no timer. `looks` has what `probe` saw on each host.
pub fn absent(survey: &Survey, looks: &BTreeMap<String, Observation>) -> Option<Finding> {
    let is_recent = |file: &StoredBackup| {
        (file.path == FETCHED || file.path.starts_with(paths::BACKUPS))
            && file.age < RECENT
            && !file.holds_retired_key
    };
    // A control plane that was not looked at may have one.
    let has_none = |host: &&Host| match survey.machine(host) {
        Some(plane) if !plane.facts.is_node() => true,
        plane => plane
            .zip(looks.get(&host.name))
            .is_some_and(|(plane, seen)| !listed(plane, seen).iter().any(is_recent)),
    };
    let is_absent =
        survey.inventory.cluster.etcd.backup.is_none() && survey.control_planes.iter().all(has_none);
    let finding =
        Finding::warning(Part::Upkeep, "the cluster has no backup of the last 7 days with its present keys");
    let finding = finding.advice("turn the timer on with an empty [cluster.etcd.backup], or take one now");
    is_absent.then(|| finding.command(commands::kprov(survey.inventory, "etcd backup")))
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
