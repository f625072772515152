//! CRI-O: configured through drop-ins of kprov's own, running, and answering.

mod registries;

use std::time::Duration;

use serde_json::json;

use super::containerd::SandboxImage;
use super::release::Program;
use super::unit::Unit;
use super::{Change, Need, OWNED_HEADER, Resource};
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::facts::{Machine, Observation, Probe};
use crate::resource::restart::Restart;
use crate::shell::Script;

pub const FILE: &str = "/etc/crio/crio.conf.d/90-kprov.conf";
const POLICY: &str = "/etc/crio/policy.json";
const SANDBOX: &str = "CRI-O's sandbox image";

pub struct Crio<'a> {
    pub machine: Machine<'a>,
    pub unit: Unit,
    pub sandbox: SandboxImage,
}

/// Asks the running daemon.
pub fn sandbox_probe(machine: Machine) -> Probe {
    let ask = Script::new("systemctl -q is-active crio").then(machine.crictl());
    Probe::default()
        .command(SANDBOX, ask.args(["info", "-o", "go-template", "--template", "{{.config.sandboxImage}}"]))
}

pub fn loaded_sandbox(seen: &Observation) -> Option<String> {
    seen.printed(SANDBOX).ok().filter(|image| !image.is_empty())
}

fn to_toml(document: &serde_json::Value) -> Result<String> {
    toml::to_string(document).context("cannot write TOML").map(|text| format!("{OWNED_HEADER}{text}"))
}

impl Crio<'_> {
    /// Somebody else's CRI-O knows where its own helpers are.
    fn is_own(&self) -> bool {
        Program::Crio.foreign_path(self.machine).is_none()
    }

    fn settings(&self, sandbox: &str, has_logins: bool) -> serde_json::Value {
        let helper = |name: &str| format!("{}/{name}", Program::Crio.folder(self.machine.host));
        let runtime = |name| json!({"runtime_path": helper(name), "runtime_root": format!("/run/{name}"), "monitor_path": helper("conmon")});
        let own = json!({"default_runtime": "crun", "pinns_path": helper("pinns"), "runtimes": {"crun": runtime("crun"), "runc": runtime("runc")}});
        let mut settings = json!({"crio": {
            "image": {
                "pause_image": sandbox,
                "signature_policy": self.is_own().then_some(POLICY),
                "global_auth_file": has_logins.then_some(registries::LOGINS),
            },
            "runtime": self.is_own().then_some(own),
        }});
        settings["crio"]["runtime"]["cgroup_manager"] = "systemd".into();
        crate::document::without_blanks(settings)
    }
}

impl Resource for Crio<'_> {
    fn probe(&self) -> Probe {
        let files =
            Probe::paths([FILE, POLICY, registries::FILE, registries::LOGINS, registries::AUTHORITIES]);
        files
            .path(self.unit.proxy_drop_in())
            .and(self.unit.probe())
            .and(self.sandbox.probe())
            .and(sandbox_probe(self.machine))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (machine, sandbox) = (self.machine, self.sandbox.resolve(seen));
        let mut change = Change::new("configure CRI-O");
        if self.is_own() && !seen.has(POLICY) {
            change.write(
                seen,
                POLICY,
                json!({"default": [{"type": "insecureAcceptAnything"}]}).to_string(),
                0o644,
            );
        }
        let has_logins = registries::write_trust(machine, &mut change, seen)?;
        let must_restart = change.write(seen, FILE, to_toml(&self.settings(&sandbox, has_logins))?, 0o644)
            | change.write(seen, registries::FILE, to_toml(&registries::mirrors(machine.host))?, 0o644)
            | self.unit.write_files(&mut change, seen)
            | self.unit.write_proxy(machine, &mut change, seen)?;
        self.unit.enable(&mut change, seen);
        if must_restart || self.unit.is_due(seen) {
            self.unit.restart(&mut change, seen, Duration::from_secs(90), machine.crictl().arg("version"));
            change.restarts.extend(seen.succeeded("active").then(|| Restart::named("crio")));
        } else if let Some(loaded) = loaded_sandbox(seen).filter(|loaded| *loaded != sandbox) {
            return Err(Diagnostic::new(format!("CRI-O has the sandbox image {loaded}, not {sandbox}"))
                .hint("a later file in /etc/crio/crio.conf.d sets pause_image; take that out"));
        }
        Ok(change.into())
    }

    fn plan(&self, seen: &Observation) -> Result<Need> {
        self.need(&self.sandbox.without_outdated(self.machine, seen))
    }
}
