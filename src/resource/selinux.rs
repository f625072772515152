//! SELinux: its mode, now and after a reboot, and under enforcement the policy and labels that containers need.

use super::package_manager::Manager;
use super::release::Program;
use super::{Change, Diff, Need, Resource};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::survey::Helper;
use crate::facts::{Machine, Observation, Probe};
use crate::inventory::system::Selinux as Mode;
use crate::shell::Script;

const CONFIG: &str = "/etc/selinux/config";
/// Defines `relabel_programs FLAG...`, for the programs that were installed before their policy.
const RELABEL: &str = r#"relabel_programs() { restorecon -i "$@" /usr/local/bin/containerd* /usr/local/bin/runc /usr/local/bin/kubelet /usr/local/lib/cri-o/*; }"#;
/// The policy reads /usr/local/lib as /usr/lib, and has no rule for CRI-O there.
const CRIO_PROGRAMS: &str = "/usr/lib/cri-o/(crio|crun|runc)";
/// Without it haproxy may neither listen on the API's port nor connect to it.
const HAPROXY_BOOLEAN: &str = "haproxy_connect_any";

pub struct Selinux<'a>(Machine<'a>);

impl<'a> Selinux<'a> {
    pub fn new(machine: Machine<'a>) -> Option<Self> {
        let is_concerned = machine.host.selinux != Mode::Keep || machine.is_confined();
        (is_concerned && !machine.survey.is_offline).then_some(Self(machine))
    }

    fn has_own_crio(&self) -> bool {
        self.0.needs(Helper::Semanage) && Program::Crio.foreign_path(self.0).is_none()
    }

    /// With `keep`, containerd goes on running unconfined. CRI-O could not start at all.
    fn needs_policy(&self) -> bool {
        self.0.host.selinux == Mode::Enforcing || self.has_own_crio()
    }

    fn needs_boolean(&self) -> bool {
        self.0.is_confined() && self.0.needs(Helper::Haproxy)
    }

    fn policy(&self) -> Option<(Manager, &'static str)> {
        let manager = Manager::of(self.0.facts)?;
        Some((manager, manager.family.selinux_policy.as_deref()?))
    }

    fn label(&self, seen: &Observation, change: &mut Change) -> Result<()> {
        if let Some((manager, policy)) = self.policy().filter(|_| !seen.succeeded("policy")) {
            change.then(manager.install(self.0, [policy])?);
        }
        if self.has_own_crio() && !seen.succeeded("crio's rule") {
            change.then(Script::new("semanage fcontext -a -t container_runtime_exec_t").arg(CRIO_PROGRAMS));
        }
        if !change.steps.is_empty() || !seen.output("mislabelled")?.stdout.is_empty() {
            change.then(Script::new(RELABEL).then("relabel_programs"));
        }
        Ok(())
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
        let commands = [
            ("mode", Some(Script::new("getenforce"))),
            (
                "policy",
                self.policy()
                    .filter(|_| self.needs_policy())
                    .map(|(_, name)| Script::new("rpm -q").arg(name)),
            ),
            ("mislabelled", self.needs_policy().then(|| Script::new(RELABEL).then("relabel_programs -nv"))),
            (
                "crio's rule",
                self.has_own_crio()
                    .then(|| Script::new("semanage fcontext -lC | grep -qF").arg(CRIO_PROGRAMS)),
            ),
            ("boolean", self.needs_boolean().then(|| Script::new("getsebool").arg(HAPROXY_BOOLEAN))),
        ];
        let commands = commands.into_iter().filter_map(|(name, script)| Some((name, script?))).collect();
        Probe { commands, ..Probe::paths([CONFIG]) }
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        // A host without SELinux has no getenforce.
        let (now, will_enforce) = (
            seen.printed("mode").unwrap_or("disabled".into()).to_lowercase(),
            self.0.host.selinux == Mode::Enforcing,
        );
        let mode = if will_enforce { "enforcing" } else { "permissive" };
        let is_on = ["enforcing", "permissive"].contains(&now.as_str());
        if will_enforce && !is_on {
            return Err(Diagnostic::new("SELinux is not enabled on this host, so it cannot enforce")
                .hint("enable it, relabel and reboot; or set selinux = \"keep\""));
        }
        if self.needs_policy() && self.0.host.own_bin_dir().is_some() {
            return Err(Diagnostic::new(
                "SELinux's policy for containers has no labels for programs in bin_dir",
            )
            .hint("take bin_dir out, or use containerd with selinux = \"keep\""));
        }
        let mut change = Change::new("give containers their SELinux policy and labels");
        if self.needs_policy() {
            self.label(seen, &mut change)?;
        }
        if self.needs_boolean() && !seen.printed("boolean").is_ok_and(|state| state.ends_with(" on")) {
            let [before, after] = ["off", "on"].map(|state| format!("{HAPROXY_BOOLEAN} {state}\n"));
            change.diffs.push(Diff { subject: "SELinux's booleans".into(), before, after });
            change.then(Script::new("setsebool -P").args([HAPROXY_BOOLEAN, "on"]));
        }
        if self.0.host.selinux == Mode::Keep {
            return Ok(change.into());
        }
        let is_edited = change.amend(seen, CONFIG, with_mode(&seen.text(CONFIG), mode));
        if is_on && now != mode {
            change.diffs.push(Diff {
                subject: "SELinux".into(),
                before: format!("{now}\n"),
                after: format!("{mode}\n"),
            });
            change.then(Script::new("setenforce").arg(u8::from(will_enforce)));
        }
        if is_edited || is_on && !now.starts_with(mode) {
            change.summary = format!("make SELinux {mode}");
        }
        Ok(change.into())
    }
}
