//! `--multi-minor`: an `apply` of the inventory at each minor on the way, and then one as it stands.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use super::{Apply, Selection};
use crate::addon::record::AddOnRecord;
use crate::diagnostic::{Diagnostic, Findings};
use crate::engine::{self, Scope};
use crate::facts::{Machine, Survey};
use crate::health::Check;
use crate::inventory::versions::{self, Component};
use crate::inventory::{Host, Inventory, Version};
use crate::kubeadm::{images, route, version};
use crate::operation::{Pipeline, Report, Result};
use crate::plan::review::Waypoint;
use crate::playbook;
use crate::resource::release::{Program, Release};

/// One stop on the way.
pub struct Leg {
    pub inventory: Inventory,
    pub waypoint: Waypoint,
    /// Blank hosts wait for the end of the route.
    members: BTreeSet<String>,
}

/// The inventory at a stop on the way, with its mistakes for that version in `findings`.
pub fn inventory_at(
    inventory: &Inventory,
    kubernetes: Version,
    add_ons: &BTreeMap<String, Version>,
    findings: &mut Findings,
) -> Option<Inventory> {
    let edit = |stop: &mut Inventory| {
        (stop.cluster.kubernetes, stop.is_waypoint) = (kubernetes, true);
        add_ons.iter().for_each(|(name, version)| stop.pin_add_on(name, *version));
    };
    let mut found = Findings::default();
    let stop = inventory.edited(edit, &mut found);
    stop.iter().for_each(|stop| playbook::check(stop, &mut found));
    for error in found.errors {
        let hint = "each stop applies the whole inventory: make this edit after the upgrade, or upgrade a minor at a time";
        findings.error(error.within(&format!("at {kubernetes}, on the way")).hint(hint));
    }
    stop
}

/// The catalogue's add-ons that the inventory gives a version.
pub fn pinned_add_ons(survey: &Survey) -> BTreeMap<String, Version> {
    let add_ons = playbook::wanted_add_ons(survey).unwrap_or_default().into_iter();
    let pinned = add_ons.filter(|one| one.settings.is_from_catalogue() && one.settings.version.is_some());
    let known = pinned.filter(|one| !versions::of(&one.name).name.is_empty());
    known.filter_map(|one| Some((one.name, Version::parse(&one.version)?))).collect()
}

/// The version to have at `minor`, from which the cluster goes on to the next. Staying is best, if upstream supports it.
fn add_on_step(component: &Component, [running, wanted]: [Version; 2], minor: u32) -> Option<Version> {
    let between = |version: &Version| (running..=wanted).contains(version);
    let choices = || [running, component.default_for(minor), wanted].into_iter().filter(between);
    let is_supported =
        |version: &Version| (minor..=minor + 1).all(|one| component.is_supported(*version, one));
    let works = |version: &Version| (minor..=minor + 1).all(|one| component.can_work(*version, one));
    let is_supported_here = |version: &Version| works(version) && component.is_supported(*version, minor);
    choices().find(is_supported).or(choices().rfind(is_supported_here)).or(choices().find(works))
}

/// Names what a stop needs and the bundle or `sources.folder` lacks.
fn check_files(survey: &Survey, stop: &Inventory, jumpers: &[String], findings: &mut Findings) {
    let kubernetes = stop.cluster.kubernetes;
    for machine in survey.selected_machines().filter(|machine| machine.facts.is_node()) {
        let is_upgraded = !machine.host.is_worker() || jumpers.contains(&machine.host.name);
        let programs = [Program::Kubeadm]
            .into_iter()
            .chain([Program::Kubelet, Program::Kubectl].into_iter().filter(|_| is_upgraded));
        let origins =
            programs.filter_map(|program| Release::new(machine, program)?.at(Some(kubernetes)).origin().ok());
        for error in origins.filter_map(|origin| engine::missing_file(&origin)) {
            let hint = format!(
                "the route goes through {kubernetes}; cluster.rollout.via names another release, and `kprov bundle --upgrade-from` bundles a route"
            );
            findings.error(error.hint(hint).at(stop.locate(&["cluster", "kubernetes"])));
        }
    }
    let has_images = |bundle: &&std::rc::Rc<crate::facts::bundle::Bundle>| {
        images::settings(stop).is_ok_and(|settings| bundle.index.has_images_for(&settings))
    };
    if let Some(bundle) = survey.bundle.as_ref().filter(|bundle| !has_images(bundle)) {
        findings.error(bundle.lacks(&format!("kubeadm's images for {kubernetes}")));
    }
}

/// The stops between the cluster's version and the inventory's. What would fail at one goes into `findings`.
pub fn legs(survey: &Survey, findings: &mut Findings) -> Vec<Leg> {
    let minors = route::minors(survey);
    if minors.is_empty() {
        return Vec::new();
    }
    let members = || survey.selected_machines().filter(|machine| machine.facts.is_node());
    let kubelet_of = |machine: Machine| Some((machine.name().to_owned(), version::of_node(machine)?.minor));
    let mut kubelets = Vec::from_iter(members().filter(|one| one.host.is_worker()).filter_map(kubelet_of));
    let installed =
        |name: &str| Version::parse(&AddOnRecord::read(survey.view.as_deref(), name).ok()?.version);
    let raised = pinned_add_ons(survey).into_iter().filter_map(|(name, wanted)| {
        let running = installed(&name).filter(|running| *running < wanted)?;
        Some((name, [running, wanted]))
    });
    let (mut raised, mut legs) = (Vec::from_iter(raised), Vec::new());
    for minor in minors {
        let (kubernetes, mut add_ons) = (route::release(survey, minor), BTreeMap::new());
        let jumping = kubelets.iter_mut().filter(|(_, own)| !version::may_stay(*own, minor));
        let workers = Vec::from_iter(jumping.map(|(name, own)| {
            *own = minor;
            name.clone()
        }));
        for (name, way) in &mut raised {
            match add_on_step(versions::of(name), *way, minor) {
                Some(step) if step == way[0] => {}
                Some(step) => (way[0], _) = (step, add_ons.insert(name.clone(), step)),
                None => findings.error(
                    Diagnostic::new(format!(
                        "kprov knows no {name} that works with Kubernetes 1.{minor} and the next"
                    ))
                    .hint("upgrade a minor at a time, and give it a version for each"),
                ),
            }
        }
        let versions = raised.iter().map(|(name, [version, _])| (name.clone(), *version)).collect();
        let Some(inventory) = inventory_at(survey.inventory, kubernetes, &versions, findings) else { break };
        check_files(survey, &inventory, &workers, findings);
        let members = members().map(|machine| machine.name().into()).collect();
        legs.push(Leg { inventory, waypoint: Waypoint { kubernetes, workers, add_ons }, members });
    }
    legs
}

/// The whole `apply`. With stops on the way, each is verified before the next begins.
pub async fn run(pipeline: &Pipeline<'_>, mut apply: Apply<'_>) -> Result<Report> {
    let mut report = pipeline.run(&apply).await?;
    let legs = apply.legs.take();
    if legs.is_empty() {
        return Ok(report);
    }
    let mut stops = Vec::new();
    for Leg { inventory, waypoint, members } in &legs {
        let selected = inventory.hosts.values().filter(|host: &&Host| members.contains(&host.name)).collect();
        let scope = Scope { inventory, selected, may_create_cluster: false, ..apply.scope.clone() };
        let only_add_ons = Some(Vec::from_iter(waypoint.add_ons.keys().cloned()));
        let has_add_ons = !waypoint.add_ons.is_empty();
        stops.push(Apply {
            is_on_route: true,
            only_add_ons,
            has_add_ons,
            ..Apply::new(scope, Selection::default())?
        });
    }
    (apply.is_on_route, apply.crosses_minors) = (true, false);
    for stop in stops.iter().chain([&apply]) {
        report.outcome.braked |= pipeline.deadline.is_some_and(|deadline| SystemTime::now() >= deadline);
        if !pipeline.has_succeeded(&report)
            || report.outcome.braked
            || report.checks.iter().any(Check::has_failed)
        {
            break;
        }
        let doing = &format!("going to Kubernetes {}", stop.scope.inventory.cluster.kubernetes);
        pipeline.tell(engine::Event::Step { doing });
        report = pipeline.then(report, stop).await;
    }
    Ok(report)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_add_on_stays_while_upstream_supports_it_and_otherwise_gets_a_version_in_between() {
        let step = |name, way: [&str; 2], minor| {
            add_on_step(versions::of(name), way.map(|text| Version::parse(text).unwrap()), minor)
                .map(String::from)
        };

        assert_eq!(step("calico", ["3.29.7", "3.31.7"], 32).unwrap(), "3.29.7");
        assert_eq!(step("calico", ["3.29.7", "3.31.7"], 33).unwrap(), "3.31.7");
        assert_eq!(step("calico", ["3.27.0", "3.31.7"], 30).unwrap(), "3.29.7");
        assert_eq!(step("kube-ovn", ["1.12.0", "1.16.2"], 27), None);
    }
}
