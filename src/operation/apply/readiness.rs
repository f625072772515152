//! What would block or break an upgrade of Kubernetes. `upgrade-check`, `plan` and `apply` all ask here.

use futures_util::future::join_all;
use serde_json::Value;

use crate::addon::AddOn;
use crate::diagnostic::{Diagnostic, Findings, Result};
use crate::document::items;
use crate::engine::Fleet;
use crate::facts::{ClusterView, Machine, Survey};
use crate::inventory::host::{Check, ContainerRuntime};
use crate::inventory::{Target, versions};
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::removed_apis::{self, RemovedApis};
use crate::kubeadm::tasks::stored::{self, StoredDocument};
use crate::kubeadm::validation::removed;
use crate::kubeadm::{config, version};
use crate::playbook;
use crate::resource::release::Program;

/// Errors are blockers. A cluster that is not to be upgraded has no findings, and costs no request.
pub async fn check(fleet: &Fleet<'_>, survey: &Survey<'_>, add_ons: &[AddOn]) -> Findings {
    let (mut findings, target) = (Findings::default(), survey.inventory.cluster.minor());
    if !survey.machines().any(version::is_behind) {
        return findings;
    }
    // What is installed stays through an upgrade. `check` has judged what the inventory names.
    let kept = add_ons.iter().filter(|add_on| add_on.settings.version.is_none());
    playbook::add_ons::check_versions(survey.inventory, kept, &mut findings);
    survey.selected_machines().for_each(|machine| check_runtime(machine, &mut findings));
    let Some(next) =
        version::of_cluster(survey).map(|running| running.minor + 1).filter(|next| *next <= target)
    else {
        return findings;
    };
    if let Some(Err(error)) =
        survey.view.as_ref().map(|view| check_settings(survey, view, next, &mut findings))
    {
        findings.error(error);
    }
    check_apis(fleet, survey, &RemovedApis::in_minors(next..=target), add_ons, &mut findings).await;
    findings
}

fn check_runtime(machine: Machine, findings: &mut Findings) {
    if machine.runtime() == Some(ContainerRuntime::Containerd) && machine.host.containerd.version.is_none() {
        let (inventory, installed) = (machine.inventory, Program::Containerd.version(machine));
        let place = |found: Diagnostic| found.at(inventory.locate(&["cluster", "kubernetes"]));
        versions::of("containerd").judge(
            installed,
            inventory.cluster.minor(),
            "containerd.version",
            place,
            findings,
        );
    }
}

/// Each flag, feature gate and admission plugin of a stored document that some minor removes, with that minor.
fn removals(document: &Value) -> Vec<(String, u32)> {
    let gate = |name: &str| Some((format!("the feature gate {name}"), removed::gate(name)?));
    let is_kubeadms = document["kind"] == "ClusterConfiguration";
    let own_gates = document["featureGates"].as_object().filter(|_| !is_kubeadms).into_iter().flatten();
    let mut found = Vec::from_iter(own_gates.filter_map(|(name, _)| gate(name)));
    for (field, pod) in [
        ("apiServer", Target::KubeApiserver),
        ("controllerManager", Target::KubeControllerManager),
        ("scheduler", Target::KubeScheduler),
    ] {
        let listed = &document[field]["extraArgs"];
        let of_list = items(listed).filter_map(|item| item["name"].as_str().zip(item["value"].as_str()));
        let of_table = listed
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(name, value)| Some((&**name, value.as_str()?)));
        for (name, value) in of_list.chain(of_table) {
            found.extend(removed::flag(pod, name).map(|minor| (format!("{}'s --{name}", pod.name()), minor)));
            let words = value.split(',').filter_map(|word| word.split('=').next()).map(str::trim);
            match name {
                "feature-gates" => found.extend(words.filter_map(gate)),
                "enable-admission-plugins" | "disable-admission-plugins" => {
                    found.extend(words.filter_map(|plugin| {
                        Some((
                            format!("the admission plugin {plugin}"),
                            crate::kubeadm::validation::removal_of_plugin(plugin)?,
                        ))
                    }))
                }
                _ => {}
            }
        }
    }
    found
}

/// kubeadm upgrades to the `next` minor with what the cluster has stored. The inventory's edits come only after that.
fn check_settings(survey: &Survey, view: &ClusterView, next: u32, findings: &mut Findings) -> Result<()> {
    let inventory = survey.inventory;
    for (place, wanted) in [
        (stored::CLUSTER, config::cluster(inventory, Stage::goal(survey))?.document),
        (stored::KUBE_PROXY, config::kube_proxy(inventory)?.document),
        (stored::KUBELET, config::kubelet::shared(inventory)?),
    ] {
        let stored = StoredDocument::read(view, place, wanted)?;
        let staying = removals(&stored.next);
        for (what, minor) in removals(&stored.live) {
            let hint = match staying.contains(&(what.clone(), minor)) {
                true if minor <= inventory.cluster.minor() => {
                    "take it out of that ConfigMap, or of the inventory"
                }
                // A kubelet gets its new settings before it restarts.
                false if minor <= next && place != stored::KUBELET => {
                    "apply its removal first, with Kubernetes' version as it is"
                }
                _ => continue,
            };
            let message = format!("the ConfigMap {} has {what}, which Kubernetes 1.{minor} removes", place.0);
            findings
                .error(Diagnostic::new(message).hint(hint).at(inventory.locate(&["cluster", "kubernetes"])));
        }
    }
    Ok(())
}

async fn check_apis(
    fleet: &Fleet<'_>,
    survey: &Survey<'_>,
    removed: &RemovedApis,
    add_ons: &[AddOn],
    findings: &mut Findings,
) {
    let ask = async |plane: Machine<'_>| {
        let asked =
            async { fleet.session(plane.name())?.run(plane.kubectl().then(removed_apis::metric())).await };
        let output = asked.await.and_then(|output| output.or_fail("cannot tell who uses deprecated APIs"));
        output.map(|output| removed.clients(&output.text())).map_err(|error| error.on(plane.name()))
    };
    let of_helm = async {
        let lead = fleet.session(&survey.lead.name)?;
        match removed.has_kinds() {
            true => removed.in_releases(lead.run(survey.kubectl().then(removed_apis::releases())).await?),
            false => Ok(Vec::new()),
        }
    };
    let of_planes = join_all(survey.control_plane_machines().filter(|plane| plane.facts.is_node()).map(ask));
    let (of_planes, of_helm) = tokio::join!(of_planes, of_helm);
    let of_add_ons = add_ons
        .iter()
        .map(|add_on| Ok(removed.objects(&format!("the add-on {}", add_on.name), add_on.objects())));
    let is_overruled = survey.lead.preflight.ignore.contains(&Check::RemovedApis);
    for answer in of_planes.into_iter().chain([of_helm]).chain(of_add_ons) {
        // An API server that is down has lost its metrics, and the run may be what brings it back.
        let found = answer.map_err(|error| findings.warn(error)).unwrap_or_default();
        for one in found.into_iter().map(|one| one.at(survey.inventory.locate(&["cluster", "kubernetes"]))) {
            if is_overruled { findings.warn(one) } else { findings.error(one) }
        }
    }
}
