//! Programs that come from the distribution. Only what is missing is installed.

use serde::Deserialize;

use super::package_manager::Manager;
use super::{Change, Need, Resource};
use crate::diagnostic::Result;
use crate::facts::survey::Helper;
use crate::facts::{Machine, Observation, Probe};
use crate::shell::Script;
use crate::text::joined;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RequiredProgram {
    program: String,
    /// The last Kubernetes minor that needs it.
    until: Option<u32>,
    /// The program is installed only on hosts that need this.
    with: Option<Helper>,
}

pub struct Packages<'a> {
    machine: Machine<'a>,
    programs: Vec<&'a RequiredProgram>,
}

impl<'a> Packages<'a> {
    pub fn new(machine: Machine<'a>, programs: &'a [RequiredProgram]) -> Self {
        let is_needed = |program: &&RequiredProgram| {
            program.until.is_none_or(|minor| machine.inventory.cluster.minor() <= minor)
                && program.with.is_none_or(|helper| machine.needs(helper))
        };
        Self { machine, programs: programs.iter().filter(is_needed).collect() }
    }
}

impl Resource for Packages<'_> {
    fn probe(&self) -> Probe {
        let missing =
            Script::new(r#"for program do command -v "$program" >/dev/null || echo "$program"; done"#);
        Probe::default()
            .command("missing", missing.over(self.programs.iter().map(|program| &program.program)))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let facts = self.machine.facts;
        let manager = Manager::of(facts);
        let printed = seen.printed("missing")?;
        let missing =
            self.programs.iter().filter(|program| printed.lines().any(|line| line == program.program));
        let mut packages: indexmap::IndexSet<&str> = missing
            .map(|one| manager.map_or(&*one.program, |manager| manager.family.package_of(&one.program)))
            .collect();
        // Only a host that pulls its images needs to trust a registry.
        let pulls = self.machine.host.images.archives.is_empty() && self.machine.survey.bundle.is_none();
        if !facts.has.ca_certificates
            && (pulls || !self.machine.host.trusted_cas.is_empty())
            && manager.is_some()
        {
            packages.insert("ca-certificates");
        }
        if packages.is_empty() {
            return Ok(Need::Nothing);
        }
        let names = joined(&packages, ", ");
        let mut change = Change::new(format!("install the packages {names}"));
        change.then(Manager::needed(facts, &names)?.install(self.machine, packages)?);
        Ok(change.proven())
    }

    /// The node itself finds out which package manager it has, and what it lacks.
    fn at_boot(&self) -> Result<Need> {
        let mut change = Change::new("install the packages that are missing");
        for manager in Manager::all() {
            let programs = self
                .programs
                .iter()
                .map(|one| [one.program.as_str(), manager.family.package_of(&one.program)]);
            let notes = programs.chain([["curl", "curl"]]).map(|words| Script::new("note").args(words));
            let script = notes
                .fold(sh!("note_missing_packages"), Script::then)
                .then(r#"[ -z "$missing" ] || install $missing"#);
            change.then(manager.step(self.machine, "installing packages", script)?);
        }
        Ok(change.into())
    }
}
