//! A systemd service: its files, enabled, and restarted when they change.

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;

use super::{Cause, Change, OWNED_HEADER, Step};
use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe, paths};
use crate::shell::Script;

#[derive(Default)]
pub struct Unit {
    pub name: &'static str,
    /// Each file's path and content.
    pub files: Vec<(String, String)>,
    /// Only root may read its files.
    pub is_private: bool,
}

/// `text` as one word of a unit file, in double quotes.
pub fn quote(text: &str) -> String {
    let escapes = [('\\', r"\\"), ('"', "\\\""), ('%', "%%"), ('\n', r"\n"), ('\r', r"\r")];
    format!(
        "\"{}\"",
        escapes.iter().fold(text.to_owned(), |text, (plain, escaped)| text.replace(*plain, escaped))
    )
}

/// As a sentence names it.
pub fn in_words(unit: &str) -> &str {
    if unit == "kubelet" { "the kubelet" } else { unit }
}

/// Health checks read the unit's count of automatic restarts. With Debian 12's systemd and others, that outlives
/// the restart of a crash loop, so it is cleared first. A unit that is not loaded has none to clear.
pub fn restart_afresh(name: &str) -> Script {
    Script::new(r#"systemctl reset-failed "$unit" 2>/dev/null || true; systemctl restart "$unit""#)
        .with("unit", name)
}

/// The other hosts' addresses in a proxy drop-in, and its text without them.
fn split_off_peers(text: &str) -> (Vec<IpNet>, String) {
    let parts = text
        .split_once("\"NO_PROXY=")
        .and_then(|(start, list)| Some((start, list.split_once("localhost,")?)));
    let Some((start, (peers, end))) = parts else { return (Vec::new(), text.into()) };
    let parse = |peer: &str| peer.parse().or(peer.parse::<IpAddr>().map(IpNet::from)).ok();
    (peers.split(',').filter_map(parse).collect(), format!("{start}{end}"))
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
        let mode = |path: &str| {
            if path.starts_with("/usr/libexec/") {
                0o755
            } else if self.is_private {
                0o600
            } else {
                0o644
            }
        };
        self.files
            .iter()
            .fold(false, |changed, (path, content)| change.write(seen, path, content, mode(path)) | changed)
    }

    pub fn proxy_drop_in(&self) -> String {
        format!("/etc/systemd/system/{}.service.d/kprov-proxy.conf", self.name)
    }

    /// Gives the service the host's HTTP proxy, and says whether it must restart for that.
    pub fn write_proxy(&self, machine: Machine, change: &mut Change, seen: &Observation) -> Result<bool> {
        let variables = machine.proxy_variables()?;
        let lines = variables.iter().map(|(name, value)| {
            format!("Environment={}\n", quote(&format!("{}={value}", name.to_uppercase())))
        });
        let text = (!variables.is_empty())
            .then(|| format!("{OWNED_HEADER}[Service]\n{}", lines.collect::<String>()));
        let path = self.proxy_drop_in();
        let old = seen.text(&path);
        let [(old_peers, old_rest), (peers, rest)] =
            [&old, text.as_deref().unwrap_or_default()].map(split_off_peers);
        if rest.is_empty() || rest != old_rest {
            return Ok(change.write_secret(seen, &path, text.as_deref()));
        }
        // A host that is added must not restart the runtime of every other.
        if !peers.iter().all(|peer| old_peers.iter().any(|known| known.contains(peer))) {
            change.cause = Cause::routine_if(change.steps.is_empty());
            change.write_secret(seen, &path, text.as_deref());
            change.then(Script::new("systemctl daemon-reload"));
            change
                .warnings
                .push(format!("{} reads the new hosts in NO_PROXY at its next restart", self.name));
        }
        Ok(false)
    }

    pub fn enable(&self, change: &mut Change, seen: &Observation) {
        if !seen.succeeded("enabled") {
            let reason = || format!("{} would not start at boot", in_words(self.name));
            change.reasons.extend(seen.succeeded("active").then(reason));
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
        let restart = Script::new("systemctl daemon-reload").then(restart_afresh(name));
        let steps = vec![
            Step::long(format!("restarting {name}"), timeout, restart),
            Step::wait(format!("waiting for {name} to be healthy"), timeout, health),
            Script::new("rm -f").arg(paths::pending(name)).into(),
        ];
        let is_installed = seen.succeeded("enabled") || self.files.iter().any(|(path, _)| seen.has(path));
        if is_installed && !seen.succeeded("active") {
            change.reasons.push(format!("{} is not running", in_words(name)));
        } else if seen.has(&paths::pending(name)) && !seen.foreseen.contains(&paths::pending(name)) {
            change.reasons.push(format!("an earlier run was cut off before it restarted {}", in_words(name)));
        }
        change.cause = Cause::Edit;
        change.mark_pending(name);
        change.steps.extend(steps.clone());
        change.quote_journal(name);
        if seen.succeeded("active") {
            change.recovery = Some(steps);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::fixture::Fixture;

    /// Writes cp1's drop-in into `seen`. Says whether it changed, and whether the service must restart.
    fn write_for(hosts: &[&str], proxy: &str, seen: &mut Observation) -> (bool, bool) {
        let cluster =
            Fixture::with(hosts, &format!("all.proxy = {{ https = 'http://proxy.example', {proxy} }}"));
        let (survey, mut change) = (cluster.survey(&[]), Change::default());
        let unit = Unit { name: "containerd", ..Unit::default() };
        let must_restart = unit.write_proxy(survey.machines().next().unwrap(), &mut change, seen).unwrap();
        seen.files.extend(change.edits().map(|edit| (edit.path.clone(), edit.after.clone().unwrap())));
        (!change.steps.is_empty(), must_restart)
    }

    #[test]
    fn a_crash_loops_count_is_cleared_before_the_restart_even_if_that_fails() {
        let script =
            Script::new(r#"systemctl() { echo "$*"; [ "$1" = restart ]; }"#).then(restart_afresh("kubelet"));

        let output = std::process::Command::new("dash").arg("-ec").arg(script.to_string()).output().unwrap();

        assert_eq!(String::from_utf8_lossy(&output.stdout), "reset-failed kubelet\nrestart kubelet\n");
    }

    #[test]
    fn hosts_that_come_and_go_restart_no_runtime_and_an_edit_of_the_proxy_does() {
        let mut seen = Observation::default();
        write_for(&["cp1", "w1"], "", &mut seen);

        assert_eq!(write_for(&["cp1", "w1", "w2"], "", &mut seen), (true, false));
        assert_eq!(write_for(&["cp1", "w1"], "", &mut seen), (false, false));
        assert_eq!(write_for(&["cp1", "w1"], "no_proxy = ['10.0.0.0/8']", &mut seen), (true, true));
    }
}
