//! containerd: configured, running, and with its CRI service loaded.
//!
//! config.toml is shared with whoever else edits it. A record holds what kprov
//! changed in it, so each run can take that back in memory and start from the
//! other people's settings.

pub mod config;
pub mod hosts_file;
pub mod layout;
mod masking;
pub mod moves;
mod registries;

use std::time::Duration;

use serde_json::Value;

pub use self::registries::{FOLDER as REGISTRIES, files as registry_files};
use super::release::Program;
use super::unit::Unit;
use super::{Change, Need, Resource, data_dir};
use crate::diagnostic::{Diagnostic, Result};
use crate::document::leaves::{self, Difference};
use crate::facts::{Machine, Observation, Probe};
use crate::inventory::host::CONTAINERD_ROOT;
use crate::inventory::patching::{self, Patched};
use crate::inventory::{Host, Target, Version};
use crate::resource::restart::Restart;
use crate::shell::Script;

const RECORD: &str = "/var/lib/kprov/applied/containerd.json";
pub const DUMP: &str = "containerd config dump";

/// The unit can be active with the CRI plugin unloaded, so the daemon itself is asked.
pub const CRI_IS_LOADED: &str = include_str!("sh/cri_is_loaded.sh");
/// The status of that script, with which a wait for it gives up at once.
pub const CRI_NOT_LOADED: i32 = 99;
const CRI_ANSWERS: &str = r#"! command -v crictl >/dev/null || crictl --runtime-endpoint unix:///run/containerd/containerd.sock info >/dev/null"#;

pub struct Containerd<'a> {
    pub machine: Machine<'a>,
    pub unit: Unit,
    pub sandbox: SandboxImage,
}

/// The inventory's sandbox image, or else the one that the host's kubeadm lists.
pub struct SandboxImage {
    /// Stands until kubeadm is there to ask.
    pub expected: String,
    /// Prints all of kubeadm's images.
    pub ask: Option<Script>,
}

impl SandboxImage {
    pub fn probe(&self) -> Probe {
        self.ask.iter().fold(Probe::default(), |probe, ask| probe.command("sandbox", ask.clone()))
    }

    /// A kubeadm that is about to be replaced names the old sandbox image.
    pub fn without_outdated(&self, machine: Machine, seen: &Observation) -> Observation {
        let mut seen = seen.clone();
        if machine
            .facts
            .installed
            .get("kubeadm")
            .is_some_and(|old| old.version != machine.inventory.cluster.kubernetes)
        {
            seen.outputs.remove("sandbox");
        }
        seen
    }

    pub fn resolve(&self, seen: &Observation) -> String {
        // Until kubeadm is installed, the question fails.
        let listed = seen.printed("sandbox").unwrap_or_default();
        listed.lines().find(|image| image.contains("/pause:")).unwrap_or(&self.expected).into()
    }
}

/// The file that `base` becomes on this host, and the mirrors that go beside it. Without `reveals`, passwords are masked.
pub fn configure(
    base: &Value,
    host: &Host,
    version: Version,
    sandbox: &str,
    reveals: bool,
) -> Result<(Patched, registries::Mirrors)> {
    let settings = config::with_settings(base, host, version, sandbox)?;
    let format = settings["version"].as_u64().unwrap_or_default();
    let fit = |edit: &_| moves::edit_in(format, edit);
    let mut patched = patching::apply_fitted(settings, host, Target::Containerd, |_| false, fit)?;
    moves::settle(base, &mut patched.document);
    config::join_bin_dirs(&mut patched.document);
    patched.warnings.extend(config::too_new(&patched.trace, version));
    let mirrors = registries::take_over(&mut patched.document, host, reveals)?;
    Ok((patched, mirrors))
}

impl Resource for Containerd<'_> {
    fn probe(&self) -> Probe {
        let files =
            Probe::paths(["/etc/containerd/", registries::FOLDER, RECORD]).path(self.unit.proxy_drop_in());
        files.and(self.unit.probe()).and(self.sandbox.probe()).command(DUMP, Script::new(DUMP))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let version = Program::Containerd.version(self.machine);
        let text = seen.text(config::FILE);
        let (live, base) = live_and_base(seen)?;
        let is_replaced =
            self.machine.facts.installed.get("containerd").is_some_and(|old| old.version != version);
        let may_rise = is_replaced || masking::newer_import(&live, seen).is_some();
        let (Patched { document: wanted, warnings, .. }, mirrors) = configure(
            &config::with_kept_version(&base, &live, version, may_rise),
            self.machine.host,
            version,
            &self.sandbox.resolve(seen),
            !self.machine.survey.is_offline,
        )?;
        let made = leaves::differences(&base, &wanted);
        masking::check_imports(&wanted, &made, version, seen)?;
        check_default_runtime(self.machine.host, &wanted)?;

        let [from, to] = [&live, &wanted].map(|config| config["root"].as_str().unwrap_or(CONTAINERD_ROOT));
        // Putting back what a hand edit took away is no move.
        let is_recorded = |made: &Difference| made.path == ["root"] && made.after == Some(to.into());
        if !seen.record::<Vec<Difference>>(RECORD)?.iter().any(is_recorded) {
            data_dir::check_unmoved(self.machine, "containerd", from, to)?;
        }

        let mut change = Change::new("configure containerd");
        change.warnings.extend(warnings.iter().map(|warning| warning.message.clone()));
        registries::write_files(
            self.machine.host,
            &mirrors,
            !self.machine.survey.is_offline,
            &mut change,
            seen,
        )?;
        let edits = leaves::differences(&live, &wanted);
        let mut must_restart = !edits.is_empty();
        if self.machine.host.registries.values().any(|registry| registry.password.is_some()) {
            change.write(seen, config::FILE, config::edit(&text, &edits)?, 0o600);
        } else if must_restart {
            change.amend(seen, config::FILE, config::edit(&text, &edits)?);
        }
        change.record(seen, RECORD, &made);
        must_restart |= self.unit.write_files(&mut change, seen);
        must_restart |= self.unit.write_proxy(self.machine, &mut change, seen)?;
        self.unit.enable(&mut change, seen);
        if must_restart || self.unit.is_due(seen) {
            self.unit.restart(
                &mut change,
                seen,
                Duration::from_secs(90),
                Script::new(CRI_IS_LOADED).then(CRI_ANSWERS),
            );
            change.restarts.extend(seen.succeeded("active").then(|| Restart::named("containerd")));
        } else if let Some(dump) = seen.outputs.get(DUMP) {
            let dump = dump.clone().or_fail("containerd cannot read its configuration")?;
            masking::check_dump(&wanted, &made, &config::parse(&dump.text(), DUMP)?)?;
        }
        Ok(change.into())
    }

    fn plan(&self, seen: &Observation) -> Result<Need> {
        self.need(&self.sandbox.without_outdated(self.machine, seen))
    }
}

/// config.toml without what kprov changed in it.
pub struct Untouched;

impl Resource for Untouched {
    fn probe(&self) -> Probe {
        Probe::paths([config::FILE, RECORD])
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (text, mut change) =
            (seen.text(config::FILE), Change::new("take kprov's settings out of containerd's"));
        let (live, base) = live_and_base(seen)?;
        change.amend(seen, config::FILE, config::edit(&text, &leaves::differences(&live, &base))?);
        Ok(change.into())
    }
}

/// The file as it is, and as it would be without kprov.
fn live_and_base(seen: &Observation) -> Result<(Value, Value)> {
    let live = config::parse(&seen.text(config::FILE), config::FILE)?;
    let mut base = live.clone();
    leaves::revert(&mut base, &seen.record::<Vec<Difference>>(RECORD)?);
    Ok((live, base))
}

fn check_default_runtime(host: &Host, config: &Value) -> Result<()> {
    match &host.containerd.default_runtime {
        Some(name) if leaves::get(config, &layout::Layout::of(config).runtime(name, &[])).is_none() => {
            Err(Diagnostic::new(format!("the default runtime `{name}` is not defined"))
                .hint("add it to containerd.runtimes"))
        }
        _ => Ok(()),
    }
}
