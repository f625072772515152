//! A host's `packages`. A record holds those that kprov installed, and no other is ever removed.

use std::collections::BTreeSet;

use super::package_manager::{self, Manager};
use super::{Change, Need, Resource};
use crate::diagnostic::Result;
use crate::facts::paths::PACKAGES_RECORD;
use crate::facts::survey::Helper;
use crate::facts::{Machine, Observation, Probe};
use crate::shell::Script;
use crate::text::joined;

pub struct ListedPackages<'a> {
    machine: Machine<'a>,
    wanted: BTreeSet<String>,
    /// Installed by kprov, and no longer listed.
    dropped: BTreeSet<String>,
    functions: Script,
}

impl<'a> ListedPackages<'a> {
    pub fn new(machine: Machine<'a>) -> Result<Option<Self>> {
        let wanted: BTreeSet<String> = machine.host.packages.iter().map(ToString::to_string).collect();
        let recorded: BTreeSet<String> = machine.facts.seen.record(PACKAGES_RECORD)?;
        if wanted.is_empty() && recorded.is_empty() {
            return Ok(None);
        }
        let functions = match machine.survey.is_offline || machine.host.is_stand_in() {
            true => Script::default(),
            false => Manager::needed(machine.facts, &joined(&wanted, ", "))?.functions(machine)?,
        };
        Ok(Some(Self { machine, dropped: &recorded - &wanted, wanted, functions }))
    }
}

impl Resource for ListedPackages<'_> {
    fn probe(&self) -> Probe {
        let ask = |script| self.functions.clone().then(script);
        Probe::paths([PACKAGES_RECORD])
            .command("installed", ask(Script::new("installed").args(&self.wanted | &self.dropped)))
            .command("removable", ask(sh!("list_removable").over(&self.dropped)))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let Some(listed) = seen.outputs.get("installed") else { return Ok(Need::Nothing) };
        let missing = &self.wanted - &package_manager::installed_names(listed)?;
        let manager = Manager::needed(self.machine.facts, &joined(&self.wanted, ", "))?;
        let recorded: BTreeSet<String> = seen.record(PACKAGES_RECORD)?;
        let printed = seen.output("removable")?.text();
        let is_helper = |name: &str| {
            serde_json::from_value::<Helper>(name.into()).is_ok_and(|one| self.machine.needs(one))
        };
        let unwanted: Vec<&str> = printed
            .split_whitespace()
            .filter(|name| recorded.contains(*name))
            .filter(|name| !is_helper(name) && !manager.family.may_be_needed(name))
            .collect();

        let (mut change, mut summary) = (Change::default(), Vec::new());
        if !unwanted.is_empty() && seen.succeeded("removable") {
            summary.push(format!("remove the packages {}", joined(&unwanted, ", ")));
            change.then(manager.step(
                self.machine,
                "removing packages",
                Script::new("remove").args(&unwanted),
            )?);
        } else if !unwanted.is_empty() {
            change.warnings.push(format!(
                "other packages depend on {}, so kprov removes none",
                joined(&unwanted, " or ")
            ));
        }
        // Before the install, so that a run which is cut off does not take them for somebody else's.
        change.record(seen, PACKAGES_RECORD, &(&(&recorded & &self.wanted) | &missing));
        if !missing.is_empty() {
            summary.push(format!("install the packages {}", joined(&missing, ", ")));
            change.then(manager.install(self.machine, &missing)?);
        }
        change.summary =
            if summary.is_empty() { "let go of unlisted packages".into() } else { summary.join(" and ") };
        Ok(change.into())
    }

    /// The node itself finds out which package manager it has.
    fn at_boot(&self) -> Result<Need> {
        let mut change = Change::new("install the listed packages");
        for manager in Manager::all() {
            let install = Script::new(r#"! command -v "$manager" >/dev/null || install"#).args(&self.wanted);
            change.then(manager.step(self.machine, "installing packages", install)?);
        }
        Ok(change.into())
    }
}
