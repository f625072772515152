//! Which version of etcd a member runs, which it is to run, and whether etcd allows that step.

use crate::diagnostic::{Diagnostic, Findings, Result};
use crate::facts::static_pod::StaticPod;
use crate::facts::{Machine, Survey};
use crate::inventory::{Target, Version};
use crate::kubeadm::{config, route};
use crate::resource::release::Program;

/// For each minor, the oldest patch from which etcd's upgrade guide allows the next minor, and the one it advises.
/// Before 3.5.26, members that were removed can come back as zombies. 3.5.32 also finds leftovers in the v2 store.
const WAYS_UP: [(Version, Version); 2] =
    [(Version::new(3, 5, 26), Version::new(3, 5, 32)), (Version::new(3, 6, 11), Version::new(3, 6, 11))];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    Exactly(Version),
    /// kubeadm's own choice, whose patch only that kubeadm knows.
    Minor(u32),
}

pub fn of_image(image: &str) -> Option<Version> {
    Version::find_in(image.split('@').next()?.rsplit('/').next()?.split_once(':')?.1)
}

/// `None` on a host with no member, or if its image's tag is no version.
pub fn running(machine: Machine) -> Option<Version> {
    if machine.facts.runs_etcd_service() {
        return Some(machine.facts.installed.get(Program::Etcd.name())?.version);
    }
    of_image(&StaticPod::on_host(Target::Etcd, &machine.facts.seen).image).filter(|_| machine.facts.is_node())
}

pub fn wanted(machine: Machine) -> Result<Wanted> {
    if machine.inventory.cluster.etcd.is_service() {
        return Ok(Wanted::Exactly(Program::Etcd.version(machine)));
    }
    let patched = of_image(&StaticPod::of(&config::patched(machine, Target::Etcd)?.document).image);
    let cluster = config::cluster_with_local_etcd(machine.inventory, &[])?;
    let tagged = cluster["etcd"]["local"]["imageTag"].as_str().and_then(Version::find_in);
    let kubeadms = kubeadms_minor(machine.inventory.cluster.minor());
    // A run across several minors of Kubernetes plans each step of etcd's when it gets there.
    let next = running(machine)
        .map(|own| own.minor + 1)
        .filter(|next| *next < kubeadms && !route::minors(machine.survey).is_empty());
    Ok(patched.or(tagged).map_or(Wanted::Minor(next.unwrap_or(kubeadms)), Wanted::Exactly))
}

pub fn kubeadms_minor(kubernetes: u32) -> u32 {
    match kubernetes {
        ..=33 => 5,
        34..=36 => 6,
        _ => 7,
    }
}

/// The patch of this minor that etcd advises before the next.
pub fn advised(minor: u32) -> Option<Version> {
    WAYS_UP.iter().map(|(_, advised)| *advised).find(|advised| advised.minor == minor)
}

/// The patch that the member must run before the minor that it is to get. One that is at hand offline will do.
pub fn patch_first(machine: Machine) -> Result<Option<Version>> {
    let Some(from) = running(machine).filter(|_| machine.holds_etcd() && !machine.is_leaving_etcd()) else {
        return Ok(None);
    };
    let (Wanted::Minor(minor) | Wanted::Exactly(Version { minor, .. })) = wanted(machine)?;
    let way = WAYS_UP
        .iter()
        .find(|(oldest, _)| oldest.minor == from.minor && from < *oldest && minor == from.minor + 1);
    Ok(way.map(|(oldest, advised)| {
        let images =
            machine.survey.local_images().filter(|image| image.contains("/etcd:") && machine.runs_etcd_pod());
        let fit =
            images.filter_map(|image| of_image(image)).filter(|one| one.minor == from.minor && one >= oldest);
        fit.max().unwrap_or(*advised)
    }))
}

/// The version from which the member goes to the wanted one.
pub fn start(machine: Machine) -> Result<Option<Version>> {
    Ok(patch_first(machine)?.or(running(machine)))
}

/// Whether the host's member is known to get another version.
pub fn changes(machine: Machine) -> Result<bool> {
    let Some(running) = running(machine).filter(|_| machine.holds_etcd()) else { return Ok(false) };
    Ok(match wanted(machine)? {
        Wanted::Exactly(version) => version != running,
        Wanted::Minor(minor) => minor != running.minor,
    })
}

/// Returns a warning, if etcd allows the step but advises another.
pub fn check_step(from: Version, to: Wanted) -> Result<Option<Diagnostic>> {
    const SETTING: &str = "cluster.etcd.image_tag (for a service, cluster.etcd.version)";
    let (minor, text, is_lower) = match to {
        Wanted::Exactly(to) => (to.minor, to.to_string(), to < from),
        Wanted::Minor(minor) => (minor, format!("3.{minor}"), minor < from.minor),
    };
    if is_lower {
        return Err(Diagnostic::new(format!("etcd runs {from}, and cannot be downgraded to {text}"))
            .hint(format!("set {SETTING} to {from} or later")));
    }
    if minor > from.minor + 1 {
        return Err(Diagnostic::new(format!(
            "etcd goes up one minor at a time, and not from {from} to {text}"
        ))
        .hint(format!("first apply the newest 3.{} through {SETTING}", from.minor + 1)));
    }
    let way = WAYS_UP.iter().find(|(oldest, _)| oldest.minor == from.minor && minor > from.minor);
    let Some((oldest, advised)) = way.filter(|(_, advised)| from < *advised) else { return Ok(None) };
    let hint = format!(
        "first apply cluster.etcd.image_tag = \"{advised}-0\" (for a service, cluster.etcd.version = \"{advised}\"), with Kubernetes' version as it is"
    );
    match from < *oldest {
        true => Err(Diagnostic::new(format!(
            "etcd {from} cannot safely go to {text}; that takes {oldest} or later"
        ))
        .hint(hint)),
        false => Ok(Some(
            Diagnostic::new(format!("etcd advises {advised} or later before {text}, and {from} is running"))
                .hint(hint),
        )),
    }
}

/// The last word, from the manifest that is about to be written.
pub fn check_images(from: &str, to: &str) -> Result<()> {
    match (of_image(from), of_image(to)) {
        (Some(from), Some(to)) => check_step(from, Wanted::Exactly(to)).map(drop),
        _ if from.is_empty() || from.rsplit('/').next() == to.rsplit('/').next() => Ok(()),
        _ => Err(Diagnostic::new(format!("cannot tell whether etcd may go from {from} to {to}"))
            .hint("give both images a tag that holds their version")),
    }
}

pub fn check(survey: &Survey, findings: &mut Findings) {
    let at = survey.inventory.locate(&["cluster", "etcd"]);
    for machine in survey.etcd_machines() {
        let step = |from: Option<Version>| from.map_or(Ok(None), |from| check_step(from, wanted(machine)?));
        match start(machine).and_then(step) {
            Ok(warning) => warning.into_iter().for_each(|warning| findings.warn(warning.at(at.clone()))),
            Err(error) => findings.error(error.at(at.clone())),
        }
    }
    let needs_patch = |machine: &Machine| patch_first(*machine).is_ok_and(|patch| patch.is_some());
    let (due, left_out): (Vec<Machine>, _) =
        survey.etcd_machines().filter(needs_patch).partition(Machine::is_selected);
    if let Some(member) = left_out.first().filter(|_| !due.is_empty()) {
        let message = format!(
            "every member of etcd needs a newer patch first, and --limit leaves out {}",
            member.name()
        );
        findings.error(Diagnostic::new(message).hint("add it to --limit"));
    }
    let is_due = |machine: Machine| machine.is_selected() && changes(machine) == Ok(true);
    if !survey.selected.contains(survey.lead.name.as_str()) && survey.etcd_machines().any(is_due) {
        let lead = &survey.lead.name;
        let message = format!(
            "a backup comes before etcd's version changes, and --limit leaves out {lead}, which takes it"
        );
        findings.error(Diagnostic::new(message).hint("add it to --limit"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn etcd_goes_up_one_minor_at_a_time_from_a_patch_that_is_safe_for_it() {
        let exactly = |text| Wanted::Exactly(Version::parse(text).unwrap());
        for (from, to, verdict) in [
            ("3.5.16", exactly("3.5.16"), "allowed"),
            ("3.5.16", exactly("3.5.32"), "allowed"),
            ("3.5.16", Wanted::Minor(5), "allowed"),
            ("3.5.16", exactly("3.5.15"), "refused"),
            ("3.6.5", Wanted::Minor(5), "refused"),
            ("3.5.25", Wanted::Minor(6), "refused"),
            ("3.5.26", exactly("3.6.5"), "warned"),
            ("3.5.32", Wanted::Minor(6), "allowed"),
            ("3.5.32", exactly("3.7.0"), "refused"),
            ("3.6.8", Wanted::Minor(7), "refused"),
            ("3.6.11", Wanted::Minor(7), "allowed"),
        ] {
            let judged = check_step(Version::parse(from).unwrap(), to);

            let judged = judged.map_or("refused", |warning| warning.map_or("allowed", |_| "warned"));
            assert_eq!(judged, verdict, "{from} to {to:?}");
        }
    }

    #[test]
    fn an_images_version_is_read_from_its_tag_alone() {
        assert_eq!(of_image("10.0.0:5000/k8s/etcd:3.5.21-0@sha256:12"), Some(Version::new(3, 5, 21)));
        assert_eq!(of_image("1.2.3/etcd:latest"), None);
    }
}
