//! Kernel modules: loaded now, and at boot.

use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe};
use crate::inventory::network::{Plugin, ProxyMode, Tunnel};
use crate::inventory::values::Word;
use crate::resource::package_manager::Manager;
use crate::resource::{Change, Need, OWNED_HEADER, Resource};
use crate::shell::Script;
use crate::text::joined;

const MODULES_FILE: &str = "/etc/modules-load.d/kprov.conf";
const INSTALL: &str = r#"(install "$package") || fail "the host lacks the modules $absent; if $package is no longer to be had, update the kernel and reboot""#;

pub struct Modules<'a> {
    names: Vec<String>,
    file: String,
    /// For the node's own modules, which may call for a package.
    machine: Option<Machine<'a>>,
}

impl<'a> Modules<'a> {
    /// Those of an operator's task, in a file of their own.
    pub fn labelled(label: &str, names: &[Word]) -> Self {
        let names = names.iter().map(|name| name.replace('-', "_")).collect();
        Self { names, file: format!("/etc/modules-load.d/kprov-{label}.conf"), machine: None }
    }

    pub fn new(machine: Machine<'a>, base: &[String]) -> Self {
        let network = &machine.inventory.network;
        let ipvs = ["ip_vs", "ip_vs_rr", "ip_vs_wrr", "ip_vs_sh", "nf_conntrack"].into_iter();
        let ipvs = ipvs.filter(|_| network.kube_proxy.enabled && network.kube_proxy.mode == ProxyMode::Ipvs);
        let of_network = match network.plugin {
            Plugin::KubeOvn => Some("openvswitch"),
            Plugin::Bridge if machine.survey.tunnel() == Tunnel::Vxlan => Some("vxlan"),
            Plugin::Bridge if machine.survey.tunnel() == Tunnel::Wireguard => Some("wireguard"),
            _ => None,
        };
        let own = machine.host.kernel.modules.iter().map(|name| &**name);
        let names = base.iter().map(String::as_str).chain(ipvs).chain(of_network).chain(own);
        let names: indexmap::IndexSet<String> = names.map(|name| name.replace('-', "_")).collect();
        Self { names: names.into_iter().collect(), file: MODULES_FILE.into(), machine: Some(machine) }
    }

    /// One to a line. `seen` has `probe`.
    pub fn not_loaded(seen: &Observation) -> Result<String> {
        seen.printed("missing")
    }

    /// Cloud images leave rarer modules out, and on RHEL 10 br_netfilter is one of them.
    fn install(&self, absent: &str, change: &mut Change) -> Result<()> {
        let Some(machine) = self.machine.filter(|_| !absent.is_empty()) else { return Ok(()) };
        let Some(manager) = Manager::of(machine.facts) else { return Ok(()) };
        let Some(package) = manager.family.extra_modules(machine.facts) else { return Ok(()) };
        change.summary = format!("install {package}, and {}", change.summary);
        let install =
            Script::new(INSTALL).with("package", &package).with("absent", joined(absent.lines(), ", "));
        // In the name of an rpm file, the kernel's release is the package's version.
        let release = format!("-{}", machine.facts.kernel_release);
        let bundled = package.strip_suffix(&release).filter(|_| manager.family.package_suffix == ".rpm");
        change.then(match machine.survey.bundle {
            Some(_) => manager.install(machine, [bundled.unwrap_or(&package)])?,
            None => manager.step(machine, "installing kernel modules", install)?,
        });
        Ok(())
    }
}

impl Resource for Modules<'_> {
    fn probe(&self) -> Probe {
        // A module that is built in, or named by an alias, leaves modprobe with nothing to insert.
        let missing = include_str!("sh/modules_not_loaded.sh");
        let absent = include_str!("sh/modules_not_installed.sh");
        let command = |code| Script::new(code).over(&self.names);
        Probe::paths([&self.file]).command("missing", command(missing)).command("absent", command(absent))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let missing = Self::not_loaded(seen)?;
        let mut change = Change::new("list the kernel modules to load at boot");
        if !missing.is_empty() {
            change.summary = format!("load the kernel modules {}", joined(missing.lines(), ", "));
            self.install(&seen.printed("absent")?, &mut change)?;
            change.then(Script::new("modprobe -a").args(missing.lines()));
        }
        change.write(seen, &self.file, format!("{OWNED_HEADER}{}\n", self.names.join("\n")), 0o644);
        Ok(change.into())
    }

    fn at_boot(&self) -> Result<Need> {
        self.need(&Observation::default().with_output("missing", &self.names.join("\n")))
    }
}
