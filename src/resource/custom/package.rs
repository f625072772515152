//! The distribution's packages, by name.

use wildmatch::WildMatch;

use crate::diagnostic::{Diagnostic, Result};
use crate::facts::{Machine, Observation, Probe};
use crate::inventory::playbook::kinds::{self, PackageState};
use crate::resource::package_manager::{self, Manager};
use crate::resource::{Change, Diff, Need, Resource};
use crate::shell::Script;
use crate::text::{counted, joined};

/// An update of everything leaves these out. Their versions are the inventory's to change.
const HELD: [&str; 8] =
    ["kubeadm", "kubelet", "kubectl", "kubernetes*", "containerd*", "cri-o*", "cri-tools*", "runc"];

pub struct PackageResource<'a> {
    machine: Machine<'a>,
    wanted: &'a kinds::Package,
    manager: Manager,
    functions: Script,
}

impl<'a> PackageResource<'a> {
    pub fn new(machine: Machine<'a>, wanted: &'a kinds::Package) -> Result<Self> {
        let unknown =
            || Diagnostic::new("the host has no package manager that kprov knows").hint("use a command");
        let manager = Manager::of(machine.facts).ok_or_else(unknown)?;
        Ok(Self { machine, wanted, manager, functions: manager.functions(machine)? })
    }

    fn is_meant(&self, name: &str) -> bool {
        match &self.wanted.names[..] {
            [] => !HELD.iter().any(|pattern| WildMatch::new(pattern).matches(name)),
            names => names.iter().any(|meant| **meant == *name),
        }
    }
}

impl Resource for PackageResource<'_> {
    fn probe(&self) -> Probe {
        let list = Script::new("installed").args(&self.wanted.names);
        let probe = Probe::default().command("installed", self.functions.clone().then(list));
        match self.wanted.state {
            PackageState::Latest => probe.command("outdated", self.functions.clone().then("outdated")),
            _ => probe,
        }
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let installed = package_manager::installed_names(&seen.output("installed")?)?;
        let is_unwanted = self.wanted.state == PackageState::Absent;
        let is_wrong = |name: &&str| installed.contains(*name) == is_unwanted;
        let wrong: Vec<&str> = self.wanted.names.iter().map(|name| &**name).filter(is_wrong).collect();
        let listed = match self.wanted.state {
            PackageState::Latest => seen.printed_or("outdated", "cannot look for updates")?,
            _ => String::new(),
        };
        let outdated: indexmap::IndexSet<&str> = listed.lines().filter(|name| self.is_meant(name)).collect();
        let (mut change, mut summary) = (Change::default(), Vec::new());
        if !wrong.is_empty() {
            let (verb, doing) = if is_unwanted {
                ("remove", "removing packages")
            } else {
                ("install", "installing packages")
            };
            summary.push(format!("{verb} {}", joined(&wrong, ", ")));
            change.then(self.manager.step(self.machine, doing, Script::new(verb).args(&wrong))?);
        }
        if !outdated.is_empty() {
            summary.push(format!("update {}", counted(outdated.len(), "package")));
            let after = outdated.iter().map(|name| format!("{name}\n")).collect();
            change.diffs.push(Diff { subject: "updates".into(), before: String::new(), after });
            change.then(self.manager.step(
                self.machine,
                "updating packages",
                Script::new("upgrade").args(&outdated),
            )?);
            // Yet another update may have come out meanwhile.
            change.proves_itself = true;
        }
        change.summary = summary.join(" and ");
        Ok(change.into())
    }
}
