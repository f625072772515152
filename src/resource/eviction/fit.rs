//! Whether another node would take an evicted pod. It errs towards yes: only the scheduler knows all its rules.

use std::collections::{HashMap, HashSet};

use crate::facts::Placement;
use crate::facts::node::Node;
use crate::facts::pod::{Pod, Toleration};
use crate::inventory::taint::Taint;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit {
    /// Selectors, taints, affinity or a volume rule every other node out.
    Rules,
    /// No node that they allow has the resources left.
    Room,
}

fn tolerates(Toleration { key, operator, value, effect }: &Toleration, taint: &Taint) -> bool {
    (key.is_empty() || *key == taint.key)
        && (operator == "Exists" || *value == taint.value)
        && (effect.is_empty() || *effect == taint.effect)
}

/// A controller lifts these taints some time after the node is back, and later still if it has just restarted.
fn is_lifting(node: Node, taint: &Taint) -> bool {
    match taint.key.strip_prefix("node.kubernetes.io/") {
        Some("unschedulable") => !node.is_cordoned(),
        Some("not-ready" | "unreachable") => node.why_not_ready().is_none(),
        _ => false,
    }
}

fn admits(placement: &Placement, node: Node, pod: &Pod) -> bool {
    let of_volumes =
        placement.volumes_of(pod).filter_map(|volume| volume.spec.node_affinity.required.as_ref());
    let is_tolerated = |taint: &Taint| {
        taint.effect == "PreferNoSchedule"
            || is_lifting(node, taint)
            || pod.spec.tolerations.iter().any(|one| tolerates(one, taint))
    };
    node.name() != pod.spec.node_name
        && !node.is_cordoned()
        && pod.spec.node_selector.iter().all(|(key, value)| node.label(key) == Some(value))
        && of_volumes.chain(pod.node_affinity()).all(|selector| selector.admits(node.name(), node.labels()))
        && node.taints().iter().all(is_tolerated)
}

/// The labels of the nodes, zones or racks from which the pod's own replicas keep it away.
fn shunned<'a>(placement: &'a Placement, pod: &'a Pod) -> HashSet<(&'a str, &'a str)> {
    let mut labels = HashSet::new();
    for term in pod.anti_affinity() {
        let repels = |other: &&Pod| {
            other.spec.node_name != pod.spec.node_name
                && term.label_selector.as_ref().is_some_and(|one| one.matches(&other.metadata.labels))
        };
        let nodes = placement
            .replicas(&pod.workload())
            .filter(repels)
            .filter_map(|other| placement.node(&other.spec.node_name));
        labels.extend(nodes.filter_map(|node| Some((&*term.topology_key, node.label(&term.topology_key)?))));
    }
    labels
}

/// Places one node's pods on the others in turn. Returns those that found no node, by their UIDs.
pub fn misfits<'a>(placement: &'a Placement, pods: &[&'a Pod]) -> HashMap<&'a str, Misfit> {
    let (mut misfits, mut taken) = (HashMap::new(), HashMap::<(&str, &str), f64>::new());
    for pod in pods.iter().filter(|pod| pod.controller().is_some()) {
        let (shunned, mut requests) = (shunned(placement, pod), HashMap::<&str, f64>::new());
        pod.requests().for_each(|(name, amount)| *requests.entry(name).or_default() += amount);
        let is_open = |node: &Node| {
            admits(placement, *node, pod)
                && pod.anti_affinity().iter().all(|term| {
                    node.label(&term.topology_key)
                        .is_none_or(|value| !shunned.contains(&(&*term.topology_key, value)))
                })
        };
        let has_room = |node: &Node| {
            requests.iter().all(|(name, amount)| {
                placement.free(node.name(), name) - taken.get(&(node.name(), name)).unwrap_or(&0.0) >= *amount
            })
        };
        match placement.nodes().filter(has_room).find(is_open) {
            Some(node) => {
                requests
                    .iter()
                    .for_each(|(name, amount)| *taken.entry((node.name(), name)).or_default() += amount);
            }
            None => {
                let misfit =
                    if placement.nodes().any(|node| is_open(&node)) { Misfit::Room } else { Misfit::Rules };
                misfits.insert(pod.metadata.uid.as_str(), misfit);
            }
        }
    }
    misfits
}
