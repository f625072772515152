//! The distributions' package managers, each waiting for its lock and asking nothing.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Step;
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::family::Family;
use crate::facts::{Facts, Machine};
use crate::shell::{Output, Script};

const DEADLINE: Duration = Duration::from_secs(3600);

/// What the function `installed` printed.
pub fn installed_names(output: &Output) -> Result<BTreeSet<String>> {
    let listed = output.clone().or_fail("cannot tell which packages are installed")?.text();
    Ok(listed.lines().map(String::from).collect())
}

#[derive(Clone, Copy, Debug)]
pub struct Manager {
    program: &'static str,
    /// Whose names its packages have.
    pub family: &'static Family,
}

impl Manager {
    pub fn all() -> impl Iterator<Item = Self> {
        Family::all().flat_map(|family| family.managers.iter().map(move |program| Self { program, family }))
    }

    /// The distribution's own, as one family may package another's manager. Failing that, any.
    pub fn of(facts: &Facts) -> Option<Self> {
        Self::all()
            .filter(|manager| facts.package_managers.contains(manager.program))
            .min_by_key(|manager| !manager.family.includes(facts))
    }

    /// `lacking` completes "the host lacks".
    pub fn needed(facts: &Facts, lacking: &str) -> Result<Self> {
        Self::of(facts).ok_or_else(|| {
            Diagnostic::new(format!("the host lacks {lacking}, and has no package manager that kprov knows"))
                .hint("install them, then run again")
        })
    }

    /// Defines `installed`, `outdated`, `install`, `upgrade` and `remove`.
    pub fn functions(self, machine: Machine) -> Result<Script> {
        let functions = sh!("package_manager").with("manager", self.program);
        Ok(machine.proxy_exports()?.then(functions))
    }

    /// `call` calls one of the functions.
    pub fn step(self, machine: Machine, doing: &str, call: Script) -> Result<Step> {
        Ok(Step::long(doing, DEADLINE, self.functions(machine)?.then(call)))
    }

    pub fn install(
        self,
        machine: Machine,
        names: impl IntoIterator<Item = impl std::fmt::Display>,
    ) -> Result<Step> {
        match &machine.survey.bundle {
            Some(bundle) => super::bundled_packages::install(
                machine,
                &self.family.package_suffix,
                bundle,
                names.into_iter().map(|name| name.to_string()),
            ),
            None => self.step(machine, "installing packages", Script::new("install").args(names)),
        }
    }
}
