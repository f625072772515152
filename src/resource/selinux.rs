//! SELinux: its mode, now and after a reboot, and under enforcement the policy and labels that containers need.

use super::change::{Change, Diff};
use super::package_manager::Manager;
use super::{Need, Resource};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Machine;
use crate::inventory::system::Selinux as Mode;
use crate::shell::Script;

const CONFIG: &str = "/etc/selinux/config";
const POLICY: &str = "container-selinux";
/// Defines `relabel FLAG...`, for the programs that were installed before their policy.
const RELABEL: &str = r#"relabel() { restorecon -i "$@" /usr/local/bin/containerd* /usr/local/bin/runc /usr/local/bin/kubelet; }"#;

pub struct Selinux<'a>(Machine<'a>);

impl<'a> Selinux<'a> {
    pub fn new(machine: Machine<'a>) -> Option<Self> {
        (machine.host.selinux != Mode::Keep && !machine.survey.is_offline).then_some(Self(machine))
    }

    fn will_enforce(&self) -> bool {
        self.0.host.selinux == Mode::Enforcing
    }
}

/// A file that disables SELinux goes on doing so, unless it is to enforce.
fn with_mode(config: &str, mode: &str) -> String {
    let is_setting = |line: &&str| line.trim_start().starts_with("SELINUX=");
    let differs = |line: &str| !line.contains(mode) && (mode == "enforcing" || !line.contains("disabled"));
    let line =
        |line| if is_setting(&line) && differs(line) { format!("SELINUX={mode}\n") } else { line.into() };
    config.split_inclusive('\n').map(line).collect()
}

impl Resource for Selinux<'_> {
    fn probe(&self) -> Probe {
        let probe = Probe::paths([CONFIG]).command("mode", Script::new("getenforce"));
        match self.will_enforce() {
            true => probe
                .command("policy", Script::new("rpm -q").arg(POLICY))
                .command("mislabelled", Script::new(RELABEL).then(Script::new("relabel -nv"))),
            false => probe,
        }
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (machine, now) = (self.0, seen.printed("mode").to_lowercase());
        let mode = if self.will_enforce() { "enforcing" } else { "permissive" };
        let is_on = ["enforcing", "permissive"].contains(&now.as_str());
        if self.will_enforce() && !is_on {
            return Err(Diagnostic::new("SELinux is not enabled on this host, so it cannot enforce")
                .hint("enable it, relabel and reboot; or set selinux = \"keep\""));
        }
        let mut change = Change::new("give containers their SELinux policy and labels");
        if self.will_enforce() {
            let manager = Manager::of(machine.facts).filter(|manager| *manager != Manager::Apt);
            if let Some(manager) = manager.filter(|_| !seen.succeeded("policy")) {
                change.then(manager.install(machine, [POLICY])?);
            }
            if !change.steps.is_empty() || !seen.printed("mislabelled").is_empty() {
                change.then(Script::new(RELABEL).then(Script::new("relabel")));
            }
        }
        let is_edited = change.amend(seen, CONFIG, with_mode(&seen.text(CONFIG), mode));
        if is_on && now != mode {
            change.diffs.push(Diff {
                subject: "SELinux".into(),
                before: now + "\n",
                after: format!("{mode}\n"),
            });
            change.then(Script::new("setenforce").arg(u8::from(self.will_enforce())));
        }
        if is_edited || !change.diffs.is_empty() {
            change.summary = format!("make SELinux {mode}");
        }
        Ok(change.into())
    }
}
