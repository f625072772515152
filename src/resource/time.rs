//! Time synchronisation, through the daemon that the host has, or else its distribution's usual one.

use std::time::Duration;

use super::package_manager::Manager;
use super::{Change, Need, OWNED_HEADER, Resource, with_block};
use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe, paths};
use crate::shell::Script;
use crate::text::joined;

const TIMESYNCD: &str = "systemd-timesyncd";
const DROP_IN: &str = "/etc/systemd/timesyncd.conf.d/kprov.conf";
const PENDING: &str = "time";
/// Each daemon's unit, and the file that names its servers.
const DAEMONS: [(&str, &str); 5] = [
    ("chrony", "/etc/chrony/chrony.conf"),
    ("chronyd", "/etc/chrony.conf"),
    ("ntpsec", "/etc/ntpsec/ntp.conf"),
    ("ntpd", "/etc/ntp.conf"),
    (TIMESYNCD, DROP_IN),
];

const HAS_NTS: &str = r"grep -rqsE '^\s*(pool|server)\s.*\snts\b' /etc/chrony /etc/chrony.conf";
const WEAKENS_NTS: &str =
    "chrony will trust time.servers as much as its NTS sources, which are authenticated";
const IN_SYNC: &str =
    r#"[ "$(timedatectl show -p NTPSynchronized --value)" = yes ] || fail "the clock is not in sync""#;

/// A line for each daemon: its unit, whether it is active, and whether it is enabled.
struct States(String);

impl States {
    fn probe() -> Probe {
        let states = r#"for unit do echo "$unit $(systemctl is-active "$unit") $(systemctl is-enabled "$unit")"; done"#;
        Probe::default().command("states", Script::new(states).over(DAEMONS.map(|(unit, _)| unit)))
    }

    fn of(seen: &Observation) -> Result<Self> {
        seen.printed("states").map(Self)
    }

    fn is(&self, unit: &str, state: &str) -> bool {
        let mut lines = self.0.lines().map(|line| line.split(' ').collect::<Vec<_>>());
        lines.any(|words| words.first() == Some(&unit) && words.contains(&state))
    }

    /// An alias is neither `enabled` nor `disabled`, so each daemon is met under one name.
    fn daemon(&self) -> Option<(&'static str, &'static str)> {
        let present =
            DAEMONS.into_iter().filter(|(unit, _)| self.is(unit, "enabled") || self.is(unit, "disabled"));
        present.min_by_key(|(unit, _)| !self.is(unit, "active"))
    }
}

/// Comes first, as its package brings the file that `Time` edits.
pub struct TimeDaemon<'a>(pub Machine<'a>);

impl Resource for TimeDaemon<'_> {
    fn probe(&self) -> Probe {
        States::probe()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        if States::of(seen)?.daemon().is_some() {
            return Ok(Need::Nothing);
        }
        let manager = Manager::needed(self.0.facts, "a time daemon")?;
        let package = &manager.family.time_daemon;
        let mut change = Change::new(format!("install {package}"));
        change.then(manager.install(self.0, [package])?);
        Ok(change.into())
    }
}

pub struct Time<'a>(pub Machine<'a>);

/// The files that kprov edits and does not own.
pub fn shared_files() -> impl Iterator<Item = &'static str> {
    DAEMONS.into_iter().map(|(_, file)| file).filter(|file| *file != DROP_IN)
}

impl Time<'_> {
    /// Says whether the file changes.
    fn name_servers(&self, file: &str, change: &mut Change, seen: &Observation) -> bool {
        let servers = &self.0.host.time.servers;
        match (file, servers.is_empty()) {
            (DROP_IN, true) => change.remove(seen, file),
            (DROP_IN, false) => change.write(
                seen,
                file,
                format!("{OWNED_HEADER}[Time]\nNTP={}\n", joined(servers, " ")),
                0o644,
            ),
            _ => {
                let mut lines: Vec<String> =
                    servers.iter().map(|server| format!("server {server} iburst")).collect();
                // Beside an NTS source, even one that it cannot reach, chrony selects no other.
                let overrules_nts = !lines.is_empty() && file.contains("chrony") && seen.succeeded(HAS_NTS);
                lines.extend(overrules_nts.then(|| "authselectmode ignore".into()));
                let changes = change.amend(seen, file, with_block(seen.bytes(file), &lines));
                change.warnings.extend((changes && overrules_nts).then(|| WEAKENS_NTS.into()));
                changes
            }
        }
    }

    fn take_back(&self, seen: &Observation) -> Change {
        let mut change = Change::new("take kprov's time servers back");
        for (unit, file) in DAEMONS {
            if self.name_servers(file, &mut change, seen) {
                change.then(Script::new("systemctl try-restart").arg(unit));
            }
        }
        change
    }
}

impl Resource for Time<'_> {
    fn probe(&self) -> Probe {
        let files = Probe::paths(DAEMONS.map(|(_, file)| file)).path(paths::pending(PENDING));
        match self.0.host.time.sync {
            true => files
                .and(States::probe())
                .command("in sync", Script::new(IN_SYNC))
                .command(HAS_NTS, Script::new(HAS_NTS)),
            false => files,
        }
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let machine = self.0;
        if !machine.host.time.sync {
            return Ok(self.take_back(seen).into());
        }
        let states = States::of(seen)?;
        let is = |unit, state| states.is(unit, state);
        let mut change = Change::new("synchronise the clock");
        let Some((unit, file)) = states.daemon() else {
            return Ok(Need::later(change.summary, "a time daemon"));
        };
        let is_due = self.name_servers(file, &mut change, seen) || seen.has(&paths::pending(PENDING));
        if !is(unit, "enabled") {
            change.then(Script::new("systemctl -q enable").arg(unit));
        }
        if is_due || !is(unit, "active") {
            change.mark_pending(PENDING);
            change.then(Script::new("systemctl restart").arg(unit));
        }
        // A member may be out of sync for a while, after a boot or when a server is down, and that is no drift.
        if !change.steps.is_empty() || !machine.facts.is_node() && !seen.succeeded("in sync") {
            change.wait("waiting for a time server", Duration::from_secs(120), Script::new(IN_SYNC));
            change.then(Script::new("rm -f").arg(paths::pending(PENDING)));
            change.quote_journal(unit);
        }
        Ok(change.into())
    }
}
