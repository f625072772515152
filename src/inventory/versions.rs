//! The table of playbooks/versions.toml: which version of each program and add-on goes with which Kubernetes.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use indexmap::IndexMap;
use semver::VersionReq;
use serde::Deserialize;

use super::values::Version;
use crate::diagnostic::{Diagnostic, Findings};

/// The minors of Kubernetes that kprov knows.
pub const MINORS: RangeInclusive<u32> = 24..=37;

/// By the first minor that each entry holds for, such as `1.24`.
type ByMinor<T> = BTreeMap<String, T>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Component {
    #[serde(skip)]
    pub name: String,
    pub source: String,
    pub bundled_as: Option<String>,
    follows: bool,
    default: ByMinor<Version>,
    works: ByMinor<VersionReq>,
    why: String,
    supported: ByMinor<VersionReq>,
    end_of_life: ByMinor<String>,
}

static TABLE: LazyLock<Vec<Component>> = LazyLock::new(|| {
    let table: IndexMap<String, Component> =
        toml::from_str(include_str!("../../playbooks/versions.toml")).unwrap_or_default();
    table.into_iter().map(|(name, component)| Component { name, ..component }).collect()
});

pub fn all() -> &'static [Component] {
    &TABLE
}

pub fn of(name: &str) -> &'static Component {
    static UNKNOWN: LazyLock<Component> = LazyLock::new(Component::default);
    all().iter().find(|component| component.name == name).unwrap_or(&UNKNOWN)
}

fn at<T>(entries: &ByMinor<T>, minor: u32) -> Option<&T> {
    let has_begun = |from: &str| from.strip_prefix("1.").and_then(|from| from.parse().ok()) <= Some(minor);
    entries.iter().rfind(|(from, _)| has_begun(from)).map(|(_, entry)| entry)
}

fn is_outside(range: &VersionReq, Version { major, minor, patch }: Version) -> bool {
    !range.matches(&semver::Version::new(major.into(), minor.into(), patch.into()))
}

impl Component {
    pub fn default_for(&self, minor: u32) -> Version {
        let listed = at(&self.default, minor.max(*MINORS.start())).copied().unwrap_or_default();
        if self.follows && listed.minor != minor { Version::new(1, minor, 0) } else { listed }
    }

    pub fn works_with(&self, minor: u32) -> Option<&VersionReq> {
        at(&self.works, minor).filter(|range| **range != VersionReq::STAR)
    }

    pub fn supported_with(&self, minor: u32) -> Option<&VersionReq> {
        at(&self.supported, minor).filter(|range| **range != VersionReq::STAR)
    }

    /// The day on which the minor gets its last patch, as `YYYY-MM-DD`.
    pub fn end_of_life(&self, minor: u32) -> Option<&str> {
        self.end_of_life.get(&format!("1.{minor}")).map(String::as_str)
    }

    pub fn is_supported(&self, version: Version, minor: u32) -> bool {
        self.can_work(version, minor)
            && self.supported_with(minor).is_none_or(|range| !is_outside(range, version))
    }

    pub fn can_work(&self, version: Version, minor: u32) -> bool {
        self.works_with(minor).is_none_or(|range| !is_outside(range, version))
    }

    /// Reports a pair that is known not to work, or that upstream does not support. `key` sets the version.
    pub fn judge(
        &self,
        version: Version,
        minor: u32,
        key: &str,
        place: impl Fn(Diagnostic) -> Diagnostic,
        findings: &mut Findings,
    ) {
        let (name, default) = (&self.name, self.default_for(minor));
        let hint = match self.can_work(default, minor) {
            true => format!("set {key} = \"{default}\"; `kprov versions` lists what fits"),
            false => "use a newer Kubernetes; `kprov versions` lists what fits".into(),
        };
        if !self.can_work(version, minor) {
            let error = Diagnostic::new(format!("{name} {version} does not work with Kubernetes 1.{minor}"));
            findings.error(place(error.caused_by(&self.why).hint(hint)));
        } else if !self.is_supported(version, minor) {
            let warning = format!("upstream does not support {name} {version} with Kubernetes 1.{minor}");
            findings.warn(place(Diagnostic::new(warning).hint(hint)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_is_inside_its_own_ranges_and_never_goes_down() {
        assert!(all().len() > 15);
        for (component, minor) in all().iter().flat_map(|one| MINORS.map(move |minor| (one, minor))) {
            let (default, mut findings) = (component.default_for(minor), Findings::default());

            component.judge(default, minor, "version", |found| found, &mut findings);

            let has_no_release = component.name == "kube-ovn" && minor < 29;
            assert_eq!(findings.errors.len() + findings.warnings.len(), usize::from(has_no_release));
            assert!(default > Version::default() && default <= component.default_for(minor + 1));
            assert!(!component.source.is_empty() && component.works.is_empty() == component.why.is_empty());
        }
    }
}
