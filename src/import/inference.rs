//! Telling from an inventory which kubespray release it was used with.

use std::collections::HashSet;
use std::path::Path;

use super::release::Release;
use crate::inventory::{Version, read_text};

/// An inventory lies this deep in a checkout: `inventory/NAME`.
const CHECKOUT_DEPTH: usize = 2;

pub struct Choice {
    pub release: Release,
    /// The evidence for this release, as the report prints it.
    pub evidence: &'static str,
    /// The others that could have been used, oldest first.
    pub rivals: Vec<Release>,
}

/// `kube_version` is as the inventory writes it, and `names` are the variables that reach a host.
pub fn infer(folder: &Path, kube_version: Option<&str>, names: &HashSet<&str>) -> Option<Choice> {
    let kubernetes = kube_version.and_then(Version::parse);
    let mut fitting: Vec<Release> = Release::all().collect();
    if let Some(version) = kubernetes {
        let distance = |release: Release| release.kubernetes().minor.abs_diff(version.minor);
        keep_least(&mut fitting, |release| if release.installs(version) { 0 } else { distance(release) });
        keep_least(&mut fitting, |release| {
            Some(release.writes_v()) != kube_version.map(|it| it.starts_with('v'))
        });
    }
    let of_checkout =
        checkout_around(folder).filter(|found| fitting.iter().any(|it| it.minor() == found.minor()));
    if let Some(release) = of_checkout {
        return Some(Choice { release, evidence: "the galaxy.yml of its checkout", rivals: Vec::new() });
    }
    let (release, evidence) = match kubernetes {
        // Lines of older samples linger through upgrades, so only newer variables tell anything.
        Some(version) => {
            keep_least(&mut fitting, |release| names.iter().filter(|name| is_too_new(name, release)).count());
            let knowing = fitting.iter().find(|release| release.kubernetes() >= version);
            (*knowing.or(fitting.first())?, "kube_version and the variables")
        }
        None => {
            keep_least(&mut fitting, |release| misfits(names, release));
            (*fitting.last()?, "the variables")
        }
    };
    fitting.retain(|other| other.minor() != release.minor());
    Some(Choice { release, evidence, rivals: fitting })
}

fn keep_least<T: Ord>(releases: &mut Vec<Release>, measure: impl Fn(Release) -> T) {
    let least = releases.iter().map(|release| measure(*release)).min();
    releases.retain(|release| Some(measure(*release)) == least);
}

fn knows(release: Release, name: &str) -> bool {
    release.reads(name) || release.has_in_sample(name)
}

fn is_too_new(name: &str, release: Release) -> bool {
    Release::all().find(|other| knows(*other, name)).is_some_and(|first| first.minor() > release.minor())
}

/// The variables that only other releases know and, in a copy of the sample, the lines that it lacks.
fn misfits(names: &HashSet<&str>, release: Release) -> usize {
    let is_foreign = |name: &str| !knows(release, name) && Release::all().any(|other| knows(other, name));
    let (kept, lacking): (Vec<_>, Vec<_>) = release.sample().partition(|name| names.contains(name));
    let is_copy = kept.len() > lacking.len();
    names.iter().filter(|name| is_foreign(name)).count() + if is_copy { lacking.len() } else { 0 }
}

fn checkout_around(folder: &Path) -> Option<Release> {
    let folder = folder.join(".").canonicalize().ok()?;
    folder.ancestors().take(CHECKOUT_DEPTH + 1).find_map(|folder| {
        let text = read_text(&folder.join("galaxy.yml")).ok()?;
        let galaxy = crate::document::from_yaml(&text, "galaxy.yml").ok()?;
        Release::named(galaxy["version"].as_str().filter(|_| galaxy["name"] == "kubespray")?).ok()
    })
}
