//! The families of distributions, from playbooks/distributions.toml.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::Facts;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Family {
    ids: Vec<String>,
    pub managers: Vec<String>,
    pub package_suffix: String,
    pub ca_bundles: Vec<String>,
    pub time_daemon: String,
    /// By one of the ids, since not every member of a family has such a package.
    #[serde(default)]
    extra_modules: BTreeMap<String, String>,
    pub selinux_policy: Option<String>,
    packages: BTreeMap<String, String>,
}

static FAMILIES: LazyLock<BTreeMap<String, Vec<Family>>> =
    LazyLock::new(|| toml::from_str(include_str!("../../playbooks/distributions.toml")).unwrap_or_default());

impl Family {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        FAMILIES.values().flatten()
    }

    /// Whether the host's os-release names this family.
    pub fn includes(&self, facts: &Facts) -> bool {
        facts.distribution().iter().any(|id| self.ids.contains(id))
    }

    pub fn package_of<'a>(&'a self, program: &'a str) -> &'a str {
        self.packages.get(program).map_or(program, String::as_str)
    }

    /// Whether kprov installs this package by itself on some hosts.
    pub fn may_be_needed(&self, package: &str) -> bool {
        self.packages
            .values()
            .chain([&self.time_daemon])
            .chain(&self.selinux_policy)
            .any(|own| own == package)
    }

    /// The package for the running kernel. Its plain name would bring the modules of a newer one.
    pub fn extra_modules(&self, facts: &Facts) -> Option<String> {
        let prefix = facts.distribution().iter().find_map(|id| self.extra_modules.get(id))?;
        Some(format!("{prefix}{}", facts.kernel_release))
    }
}
