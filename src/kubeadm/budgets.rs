//! PodDisruptionBudgets that allow no eviction though all their pods are healthy. A drain that meets one must not
//! begin, or it would evict every other pod for nothing.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde_json::json;

use crate::diagnostic::{Context, Result};
use crate::facts::workload::{controller, items_in};
use crate::facts::{Observation, Probe, Survey};
use crate::resource::{Change, Step};
use crate::shell::Script;

const BUDGETS: &str = "PodDisruptionBudgets";
const UNLISTED: &str = "cannot list the PodDisruptionBudgets";
/// The budget of a pod that an operator owns, as Longhorn's, may open only once other pods have left the node.
const WORKLOADS: [&str; 4] = ["ReplicaSet", "StatefulSet", "Job", "ReplicationController"];

pub fn probe() -> Probe {
    let list = Script::new("kube get --request-timeout 20s --raw /apis/policy/v1/poddisruptionbudgets");
    Probe { on_lead: vec![(BUDGETS, list)], ..Probe::default() }
}

fn selects(selector: &LabelSelector, pod: &Pod) -> bool {
    let label = |key: &String| pod.metadata.labels.as_ref()?.get(key);
    let holds = |LabelSelectorRequirement { key, operator, values }: &LabelSelectorRequirement| {
        let is_listed = label(key).is_some_and(|own| values.iter().flatten().any(|value| value == own));
        match operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            _ => label(key).is_some() == (operator == "Exists"),
        }
    };
    selector.match_labels.iter().flatten().all(|(key, value)| label(key) == Some(value))
        && selector.match_expressions.iter().flatten().all(holds)
}

fn blocks(budget: &PodDisruptionBudget, pod: &Pod) -> bool {
    let is_closed = budget.status.as_ref().is_some_and(|status| {
        status.disruptions_allowed == Some(0) && status.current_healthy >= status.expected_pods
    });
    let selector = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref());
    is_closed
        && budget.metadata.namespace == pod.metadata.namespace
        && selector.is_some_and(|one| selects(one, pod))
}

/// Warns of each budget that holds one of `pods` on the node, and waits for it. The node is cordoned first, at which
/// a database's operator moves its primary away. `seen` has `probe`.
pub fn await_open(
    survey: &Survey,
    node: &str,
    pods: &[Pod],
    seen: &Observation,
    change: &mut Change,
) -> Result<()> {
    let budgets: Vec<PodDisruptionBudget> =
        items_in(&seen.printed_or(BUDGETS, UNLISTED)?).context(UNLISTED)?;
    for pod in pods {
        let is_of_workload = controller(pod).is_none_or(|kind| WORKLOADS.contains(&kind));
        let Some(budget) = budgets.iter().find(|budget| is_of_workload && blocks(budget, pod)) else {
            continue;
        };
        let [namespace, name, budget] = [&pod.metadata.namespace, &pod.metadata.name, &budget.metadata.name]
            .map(|text| text.as_deref().unwrap_or_default());
        let budget = format!("the PodDisruptionBudget {namespace}/{budget}");
        change
            .warnings
            .push(format!("{budget} allows no eviction of {name}, and no pod is evicted until it does"));
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        let check = sh!("may_evict")
            .with("node", node)
            .with("namespace", namespace)
            .with("pod", name)
            .with("eviction", eviction);
        let (doing, timeout) = (format!("waiting for {budget}"), survey.inventory.cluster.rollout.timeout());
        change.then(Step::on_lead(survey, Script::new("kube cordon").arg(node)));
        change.then(Step::wait(doing, timeout, survey.kubectl().then(check)).on(&survey.lead.name));
    }
    Ok(())
}
