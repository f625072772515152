//! Whether the workloads of the add-ons are rolled out.

use serde_json::{Value, json};

use super::{Check, Verifier};
use crate::addon::object::{self, Id};
use crate::addon::record::{self, AddOnRecord};
use crate::diagnostic::{Context, Result};
use crate::facts::view::{ClusterView, is_rolled_out};
use crate::shell::Script;
use crate::text::counted;
use crate::transport::SHORT;

const NAME: &str = "add-ons";

/// Unlike kubeadm's own, such a workload may be meant for no node, or be scaled to nothing.
fn is_ready(workload: &Value) -> bool {
    let is_idle = workload["status"]["desiredNumberScheduled"] == 0 || workload["spec"]["replicas"] == 0;
    is_idle || is_rolled_out(workload)
}

async fn faults(
    verifier: &Verifier<'_>,
    workloads: &[(&str, Id)],
    skips_daemons: bool,
) -> Result<Vec<String>> {
    let stubs: Vec<Value> = workloads.iter().map(|(_, id)| id.stub()).collect();
    let get = Script::new(r#"printf %s "$list" | kube get --namespace '' --ignore-not-found -o json -f -"#)
        .with("list", json!({"apiVersion": "v1", "kind": "List", "items": stubs}));
    let output = verifier.kubectl(get, SHORT).await?.or_fail_quietly("cannot look at the add-ons")?;
    let lists =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().collect::<Result<Vec<Value>, _>>();
    let live: Vec<Value> =
        lists.context("cannot read what kubectl printed")?.into_iter().flat_map(object::flatten).collect();
    let fault = |(add_on, id): &(&str, Id)| match id.find_in(&live) {
        None => Some(format!("{add_on} has no {id}")),
        Some(live) if is_ready(live) || skips_daemons && id.kind == "DaemonSet" => None,
        Some(_) => Some(format!("{add_on}'s {id} is not rolled out")),
    };
    Ok(workloads.iter().filter_map(fault).collect())
}

/// `None` when no add-on of the inventory has a workload to wait for. A node that is down leaves every DaemonSet short.
pub async fn check(verifier: &Verifier<'_>, view: &ClusterView, skips_daemons: bool) -> Option<Check> {
    let wanted = crate::playbook::wanted_add_ons(verifier.survey).unwrap_or_default();
    let names = record::names(view).filter(|name| wanted.iter().any(|add_on| add_on.name == *name));
    let records = names.filter_map(|name| Some((name, AddOnRecord::read(Some(view), name).ok()?)));
    let workloads: Vec<(&str, Id)> =
        records.flat_map(|(name, record)| record.awaits.into_iter().map(move |id| (name, id))).collect();
    if workloads.is_empty() {
        return None;
    }
    Some(match faults(verifier, &workloads, skips_daemons).await {
        Ok(faults) => Check::of(NAME, faults, format!("{} rolled out", counted(workloads.len(), "workload"))),
        Err(error) => Check::from_error(NAME, &error),
    })
}
