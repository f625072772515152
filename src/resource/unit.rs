//! A systemd service: its files, enabled, and restarted when they change.

use std::time::Duration;

use super::OWNED_HEADER;
use super::change::{Change, Step};
use crate::diagnostic::Result;
use crate::facts::paths;
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Machine;
use crate::shell::Script;

pub struct Unit {
    pub name: &'static str,
    /// Each file's path and content.
    pub files: Vec<(String, String)>,
}

impl Unit {
    pub fn probe(&self) -> Probe {
        Probe::paths(self.files.iter().map(|(path, _)| path))
            .path(paths::pending(self.name))
            .command("enabled", Script::new("systemctl -q is-enabled").arg(self.name))
            .command("active", Script::new("systemctl -q is-active").arg(self.name))
    }

    /// Says whether any file changes.
    pub fn write_files(&self, change: &mut Change, seen: &Observation) -> bool {
        self.files
            .iter()
            .fold(false, |changed, (path, content)| change.write(seen, path, content, 0o644) | changed)
    }

    pub fn proxy_drop_in(&self) -> String {
        format!("/etc/systemd/system/{}.service.d/kprov-proxy.conf", self.name)
    }

    /// Gives the service the host's HTTP proxy, and says whether that changes.
    pub fn write_proxy(&self, machine: Machine, change: &mut Change, seen: &Observation) -> Result<bool> {
        let escape = |value: &str| {
            value
                .replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('%', "%%")
                .replace('\n', r"\n")
                .replace('\r', r"\r")
        };
        let variables = machine.proxy_variables()?;
        let lines = variables
            .iter()
            .map(|(name, value)| format!("Environment=\"{}={}\"\n", name.to_uppercase(), escape(value)));
        let text = (!variables.is_empty())
            .then(|| format!("{OWNED_HEADER}[Service]\n{}", lines.collect::<String>()));
        Ok(change.write_secret(seen, &self.proxy_drop_in(), text.as_deref()))
    }

    pub fn enable(&self, change: &mut Change, seen: &Observation) {
        if !seen.succeeded("enabled") {
            change.then(Script::new("systemctl -q enable").arg(self.name));
        }
    }

    /// Whether it must restart though none of its files changes now.
    pub fn is_due(&self, seen: &Observation) -> bool {
        seen.has(&paths::pending(self.name)) || !seen.succeeded("active")
    }

    /// Restarts it and waits for `health`. If it was running, a failure brings back the old files and process.
    pub fn restart(&self, change: &mut Change, seen: &Observation, timeout: Duration, health: Script) {
        let name = self.name;
        let restart = Script::new("systemctl daemon-reload; systemctl restart").arg(name);
        let steps = vec![
            Step::long(format!("restarting {name}"), timeout, restart),
            Step::wait(format!("waiting for {name} to be healthy"), timeout, health),
            Script::new("rm -f").arg(paths::pending(name)).into(),
        ];
        change.owe_restart(name);
        change.steps.extend(steps.clone());
        change.quote_journal(name);
        if seen.succeeded("active") {
            let forget_failures = Script::new("systemctl reset-failed").arg(name).into();
            change.recovery = Some([forget_failures].into_iter().chain(steps).collect());
        }
    }
}
