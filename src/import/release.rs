//! What each kubespray release reads, and its defaults. `tests/import/releases.py` makes the data.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use crate::diagnostic::{Diagnostic, Result};
use crate::inventory::Version;

#[derive(Debug, Default, Deserialize)]
struct History {
    releases: Vec<Summary>,
    variables: HashMap<String, Variable>,
}

#[derive(Debug, Deserialize)]
struct Summary {
    minor: u32,
    oldest_kubernetes: Version,
    /// The default of each patch release, which is also the newest that it installs.
    kubernetes: Vec<Version>,
}

/// Releases go by their minor, and a span includes both ends.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Variable {
    read: Vec<(u32, u32)>,
    sample: Vec<(u32, u32)>,
    /// Each holds until the next. Null stands for none, and for one that takes code to work out.
    default: BTreeMap<u32, Value>,
    /// What the templates fall back on in releases that give it no default.
    implied: Option<Value>,
}

static HISTORY: LazyLock<History> =
    LazyLock::new(|| serde_json::from_str(include_str!("releases.json")).unwrap_or_default());

#[derive(Clone, Copy, Debug)]
pub struct Release {
    summary: &'static Summary,
    patch: Option<usize>,
}

impl Release {
    /// Oldest first. The last is the development branch.
    pub fn all() -> impl DoubleEndedIterator<Item = Self> {
        HISTORY.releases.iter().map(|summary| Self { summary, patch: None })
    }

    pub fn newest() -> Result<Self> {
        Self::all().next_back().ok_or_else(|| Diagnostic::new("the list of kubespray's releases is broken"))
    }

    /// Takes a version, a tag or a branch: `2.24`, `v2.24.1`, `release-2.24` or `master`.
    pub fn named(name: &str) -> Result<Self> {
        if name == "master" {
            return Self::newest();
        }
        let numbers = name.trim_start_matches("release-").trim_start_matches('v').split('.');
        let (minor, patch) = match numbers.map(|part| part.parse().ok()).collect::<Vec<Option<u32>>>()[..] {
            [Some(2), minor] => (minor, None),
            [Some(2), minor, Some(patch)] => (minor, Some(patch as usize)),
            _ => (None, None),
        };
        let (oldest, newest) = (crate::text::joined(Self::all().next(), ""), Self::newest()?);
        let found = Self::all().find(|release| Some(release.minor()) == minor);
        found.map(|release| Self { patch, ..release }).ok_or_else(|| {
            Diagnostic::new(format!("kprov knows no kubespray release `{name}`"))
                .hint(format!("give the nearest one from {oldest} to {newest}"))
        })
    }

    pub fn minor(self) -> u32 {
        self.summary.minor
    }

    /// Its default version.
    pub fn kubernetes(self) -> Version {
        let all = &self.summary.kubernetes;
        self.patch.and_then(|patch| all.get(patch)).or(all.last()).copied().unwrap_or_default()
    }

    pub fn installs(self, kubernetes: Version) -> bool {
        (self.summary.oldest_kubernetes.minor..=self.kubernetes().minor).contains(&kubernetes.minor)
    }

    fn is_in(self, spans: &[(u32, u32)]) -> bool {
        spans.iter().any(|(first, last)| (*first..=*last).contains(&self.minor()))
    }

    /// Ansible reads its own variables in any release.
    pub fn reads(self, name: &str) -> bool {
        name.starts_with("ansible_") || HISTORY.variables.get(name).is_some_and(|it| self.is_in(&it.read))
    }

    pub fn has_in_sample(self, name: &str) -> bool {
        HISTORY.variables.get(name).is_some_and(|variable| self.is_in(&variable.sample))
    }

    /// The variables that its sample inventory sets.
    pub fn sample(self) -> impl Iterator<Item = &'static str> {
        HISTORY.variables.keys().map(String::as_str).filter(move |name| self.has_in_sample(name))
    }

    pub fn default(self, name: &str) -> Option<&'static Value> {
        let variable = HISTORY.variables.get(name).filter(|variable| self.is_in(&variable.read))?;
        variable.default.range(..=self.minor()).next_back().map(|(_, value)| value).filter(|it| !it.is_null())
    }

    /// The value that it acts on when the variable is not set, though that may then be undefined.
    pub fn usual(self, name: &str) -> Option<&'static Value> {
        self.default(name).or_else(|| HISTORY.variables.get(name)?.implied.as_ref())
    }

    pub fn defaults(self) -> impl Iterator<Item = (&'static str, Value)> {
        let known = HISTORY.variables.keys().filter(|name| *name != "kube_version");
        let known = known.filter_map(move |name| Some((name.as_str(), self.default(name)?.clone())));
        // Up to 2.27 an inventory's Jinja finds a `v` in front.
        let prefix = if self.writes_v() { "v" } else { "" };
        known.chain([("kube_version", format!("{prefix}{}", self.kubernetes()).into())])
    }

    /// Whether its versions start with `v`. Later releases refuse that.
    pub fn writes_v(self) -> bool {
        self.minor() < 28
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "2.{}", self.minor())?;
        self.patch.iter().try_for_each(|patch| write!(f, ".{patch}"))
    }
}
