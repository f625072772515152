//! Programs that come from the distribution. Only what is missing is installed.

use std::time::Duration;

use serde::Deserialize;

use super::change::{Change, Step};
use super::{Need, Resource};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Site;
use crate::shell::Script;
use crate::text::joined;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Program {
    program: String,
    /// The package's name with apt, and with the others unless they name it too.
    package: String,
    dnf: Option<String>,
    zypper: Option<String>,
    /// The last Kubernetes minor that needs it.
    until: Option<u32>,
    /// A feature of the host or the inventory without which it is not needed.
    with: Option<String>,
}

pub struct Packages<'a> {
    site: Site<'a>,
    programs: Vec<&'a Program>,
}

impl<'a> Packages<'a> {
    pub fn new(site: Site<'a>, programs: &'a [Program]) -> Self {
        let is_needed = |program: &&Program| {
            program.until.is_none_or(|minor| site.inventory.cluster.minor() <= minor)
                && program.with.as_ref().is_none_or(|feature| site.needs(feature))
        };
        Self { site, programs: programs.iter().filter(is_needed).collect() }
    }
}

const APT: &str = r#"export DEBIAN_FRONTEND=noninteractive
install() { apt-get -o DPkg::Lock::Timeout=300 install -qy --no-install-recommends "$@"; }
install "$@" || { apt-get -o DPkg::Lock::Timeout=300 update -q; install "$@"; }"#;

impl Resource for Packages<'_> {
    fn probe(&self) -> Probe {
        let missing =
            Script::new(r#"for program do command -v "$program" >/dev/null || echo "$program"; done"#);
        Probe::default()
            .command("missing", missing.over(self.programs.iter().map(|program| &program.program)))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let facts = self.site.facts;
        let manager = ["apt-get", "dnf", "yum", "zypper"].into_iter().find(|manager| facts.has(manager));
        let printed = seen.printed("missing");
        let missing =
            self.programs.iter().filter(|program| printed.lines().any(|line| line == program.program));
        let mut packages: indexmap::IndexSet<&str> = missing
            .map(|program| match manager {
                Some("dnf" | "yum") => program.dnf.as_deref().unwrap_or(&program.package),
                Some("zypper") => program.zypper.as_deref().unwrap_or(&program.package),
                _ => &program.package,
            })
            .collect();
        // Only a host that pulls its images needs to trust a registry.
        if !facts.has("ca-certificates") && self.site.host.images.archives.is_empty() && manager.is_some() {
            packages.insert("ca-certificates");
        }
        if packages.is_empty() {
            return Ok(Need::Nothing);
        }
        let names = joined(&packages, ", ");
        let install = match manager {
            Some("apt-get") => Script::new(APT).over(packages),
            Some("zypper") => Script::new("zypper --non-interactive install --no-recommends").args(packages),
            Some(manager) => Script::new("command").args([manager, "install", "-qy"]).args(packages),
            None => {
                let error = Diagnostic::new(format!(
                    "the host lacks {names}, and has no package manager that kprov knows"
                ));
                return Err(error.hint("install them, then run again"));
            }
        };
        let mut change = Change::new(format!("install the packages {names}"));
        let script = self.site.proxy_exports()?.then(install);
        change.then(Step::long("installing packages", Duration::from_secs(900), script));
        change.proves_itself = true;
        Ok(change.into())
    }
}
