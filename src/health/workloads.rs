//! Whether CoreDNS, kube-proxy and the add-ons' workloads are rolled out, and why a pod of theirs is not.

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::commands;
use super::finding::{Finding, Part};
use crate::addon::object::{self, Id};
use crate::addon::record::{self, AddOnRecord};
use crate::diagnostic::{Context, Result};
use crate::engine::Fleet;
use crate::facts::workload::Workload;
use crate::facts::workload::pods_in;
use crate::facts::{ClusterView, Survey};
use crate::inventory::Inventory;
use crate::kubeadm::phases::KubeadmAddOn;
use crate::shell::Script;
use crate::text::joined;
use crate::transport::SHORT;

/// Unlike kubeadm's own, such a workload may be meant for no node, or be scaled to nothing.
fn is_ready(workload: &Value) -> bool {
    let workload = Workload::of(workload);
    workload.wanted_pods() == Some(0) || workload.is_rolled_out()
}

fn why_not_ready(Pod { metadata, spec, status }: Pod) -> Option<String> {
    // A pod that is going, as one of a removed node is, explains nothing.
    let status = status.filter(|_| metadata.deletion_timestamp.is_none())?;
    let mut containers =
        [status.init_container_statuses, status.container_statuses].into_iter().flatten().flatten();
    let waiting =
        containers.find_map(|container| container.state?.waiting).map(|state| [state.reason, state.message]);
    let unmet = status.conditions.into_iter().flatten().find(|condition| condition.status == "False");
    let said =
        joined(waiting.or(unmet.map(|unmet| [unmet.reason, unmet.message]))?.into_iter().flatten(), ": ");
    let place = spec.and_then(|spec| spec.node_name).map(|node| format!(" on {node}")).unwrap_or_default();
    let said = if said.is_empty() { "it is not Ready" } else { &said };
    Some(format!("pod {}{place}: {said}", metadata.name?))
}

fn quote_pods(finding: &mut Finding, printed: &str) {
    finding.add_evidence(pods_in(printed).into_iter().flatten().filter_map(why_not_ready).take(3));
}

/// `owner` is the add-on's name.
pub fn not_rolled_out(survey: &Survey, owner: &str, workload: &Value) -> Finding {
    let (id, workload) = (Id::of(workload), Workload::of(workload));
    if workload.wanted_pods() == Some(0) && id.kind != "DaemonSet" {
        let scale = ["-n", &id.namespace, "scale", &id.kind, &id.name, "--replicas", "2"];
        let finding = Finding::error(Part::Workloads, format!("{owner}'s {id} is scaled to no pod"));
        return finding.command(commands::kubectl(survey, &scale));
    }
    let selector = workload.selector();
    let pods = Script::new("kube get pods -o json --namespace").args([&id.namespace, "-l", &selector]);
    Finding::error(Part::Workloads, format!("{owner}'s {id} is not rolled out"))
        .may_follow()
        .advice(format!("see `kubectl -n {} describe pods -l {selector}`, and their logs", id.namespace))
        .follow_up(&survey.lead.name, survey.kubectl().then(pods).with("seconds", 20), quote_pods)
}

pub fn absent(survey: &Survey, problem: String) -> Finding {
    Finding::error(Part::Workloads, problem).command(commands::apply(survey.inventory))
}

/// The Deployment of a cluster DNS that kubeadm does not manage, such as kubespray's CoreDNS or a chart's.
pub fn other_dns<'a>(inventory: &Inventory, view: &'a ClusterView) -> Option<&'a Value> {
    let is_dns = |one: &&Value| {
        one["metadata"]["name"] == "coredns"
            || one["spec"]["template"]["metadata"]["labels"]["k8s-app"] == "kube-dns"
    };
    view.all("Deployment").find(is_dns).filter(|_| !KubeadmAddOn::Coredns.is_wanted(inventory))
}

/// Each workload that an add-on of the inventory waits for, with the add-on's name.
pub fn awaited<'a>(survey: &Survey, view: &'a ClusterView) -> Vec<(&'a str, Id)> {
    let wanted = crate::playbook::wanted_add_ons(survey).unwrap_or_default();
    let names = record::names(view).filter(|name| wanted.iter().any(|add_on| add_on.name == *name));
    let records = names.filter_map(|name| Some((name, AddOnRecord::read(Some(view), name).ok()?)));
    records.flat_map(|(name, record)| record.awaits.into_iter().map(move |id| (name, id))).collect()
}

/// A node that is down leaves every DaemonSet short.
pub async fn of_add_ons(
    fleet: &Fleet<'_>,
    survey: &Survey<'_>,
    workloads: &[(&str, Id)],
    skips_daemons: bool,
) -> Result<Vec<Finding>> {
    let stubs: Vec<Value> = workloads.iter().map(|(_, id)| id.stub()).collect();
    let get = Script::new(r#"printf %s "$list" | kube get --namespace '' --ignore-not-found -o json -f -"#)
        .with("list", json!({"apiVersion": "v1", "kind": "List", "items": stubs}));
    let output = fleet.session(&survey.lead.name)?.run_long(&survey.kubectl().then(get), SHORT).await?;
    let output = output.or_fail_quietly("cannot look at the add-ons")?;
    let lists =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().collect::<Result<Vec<Value>, _>>();
    let live: Vec<Value> =
        lists.context("cannot read what kubectl printed")?.into_iter().flat_map(object::flatten).collect();
    let judge = |(add_on, id): &(&str, Id)| match id.find_in(&live) {
        None => Some(absent(survey, format!("{add_on} has no {id}"))),
        Some(live) if is_ready(live) || skips_daemons && id.kind == "DaemonSet" => None,
        Some(live) => Some(not_rolled_out(survey, add_on, live)),
    };
    Ok(workloads.iter().filter_map(judge).collect())
}
