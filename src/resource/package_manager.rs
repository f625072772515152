//! The distributions' package managers, each waiting for its lock and asking nothing.

use std::time::Duration;

use super::change::Step;
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::Facts;
use crate::facts::survey::Machine;
use crate::shell::Script;

const DEADLINE: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manager {
    Apt,
    Dnf,
    Yum,
    Zypper,
}

impl Manager {
    pub const ALL: [Manager; 4] = [Self::Apt, Self::Dnf, Self::Yum, Self::Zypper];

    /// The distribution's own, as one family may package another's manager. Failing that, any.
    pub fn of(facts: &Facts) -> Option<Self> {
        let family = facts.distribution();
        let is_own = |manager: &Self| {
            let ids: &[&str] = match manager {
                Self::Apt => &["debian", "ubuntu"],
                Self::Dnf | Self::Yum => &["rhel", "fedora", "centos", "amzn", "ol"],
                Self::Zypper => &["suse", "opensuse", "sles"],
            };
            family.iter().any(|id| ids.contains(&id.as_str()))
        };
        Self::ALL
            .into_iter()
            .filter(|manager| facts.has(manager.program()))
            .min_by_key(|manager| !is_own(manager))
    }

    /// `lacking` completes "the host lacks".
    pub fn needed(facts: &Facts, lacking: &str) -> Result<Self> {
        Self::of(facts).ok_or_else(|| {
            Diagnostic::new(format!("the host lacks {lacking}, and has no package manager that kprov knows"))
                .hint("install them, then run again")
        })
    }

    fn program(self) -> &'static str {
        match self {
            Self::Apt => "apt-get",
            Self::Dnf => "dnf",
            Self::Yum => "yum",
            Self::Zypper => "zypper",
        }
    }

    /// Defines `installed`, `outdated`, `install`, `upgrade` and `remove`.
    pub fn functions(self, machine: Machine) -> Result<Script> {
        let functions = Script::new(include_str!("package_manager.sh")).with("manager", self.program());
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
                self,
                bundle,
                names.into_iter().map(|name| name.to_string()),
            ),
            None => self.step(machine, "installing packages", Script::new("install").args(names)),
        }
    }
}
