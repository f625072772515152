//! A pod, as far as a drain goes. A cluster may have tens of thousands, so no other field is kept.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::inventory::selector::{LabelSelector, Labels, Requirement};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Metadata,
    pub spec: Spec,
    status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub labels: Labels,
    pub creation_timestamp: Option<String>,
    deletion_timestamp: Option<IgnoredAny>,
    pub owner_references: Vec<Owner>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Owner {
    kind: String,
    name: String,
    controller: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub node_name: String,
    pub priority: i64,
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
    pub volumes: Vec<Volume>,
    affinity: Affinity,
    containers: Vec<Container>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: String,
    pub operator: String,
    pub value: String,
    pub effect: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub empty_dir: Option<IgnoredAny>,
    pub host_path: Option<IgnoredAny>,
    pub persistent_volume_claim: Option<Claim>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    pub claim_name: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: Required<Option<NodeSelector>>,
    pod_anti_affinity: Required<Vec<AntiAffinity>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Required<T: Default> {
    #[serde(alias = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: T,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector {
    node_selector_terms: Vec<NodeTerm>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeTerm {
    match_expressions: Vec<Requirement>,
    match_fields: Vec<Requirement>,
}

impl NodeSelector {
    pub fn admits(&self, name: &str, labels: &Labels) -> bool {
        self.node_selector_terms.iter().any(|term| {
            term.match_expressions.iter().all(|one| one.holds(labels))
                && term
                    .match_fields
                    .iter()
                    .all(|one| one.holds(&[("metadata.name".into(), name.into())].into()))
        })
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AntiAffinity {
    pub label_selector: Option<LabelSelector>,
    pub topology_key: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Container {
    resources: Resources,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: Labels,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: Phase,
    conditions: Vec<Condition>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    state: ContainerState,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    running: Option<IgnoredAny>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
enum Phase {
    #[default]
    Pending,
    Succeeded,
    Failed,
    #[serde(other)]
    Running,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
}

/// A quantity such as `250m` or `4Gi`.
pub fn quantity(text: &str) -> f64 {
    let (number, suffix) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let power = suffix.chars().next().and_then(|first| "kMGTPE".find(if first == 'K' { 'k' } else { first }));
    let base: f64 = if suffix.ends_with('i') { 1024.0 } else { 1000.0 };
    let factor = power.map_or(if suffix == "m" { 0.001 } else { 1.0 }, |power| base.powi(power as i32 + 1));
    number.parse::<f64>().unwrap_or_default() * factor
}

impl Pod {
    /// As `NAMESPACE/NAME`.
    pub fn id(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }

    fn owner(&self) -> Option<&Owner> {
        self.metadata.owner_references.iter().find(|owner| owner.controller)
    }

    /// The kind of the object that controls the pod.
    pub fn controller(&self) -> Option<&str> {
        self.owner().map(|owner| owner.kind.as_str())
    }

    pub fn has_controller_of(&self, other: &Self) -> bool {
        self.owner().map(|owner| &owner.name) == other.owner().map(|owner| &owner.name)
    }

    /// Such as `Deployment shop/web`. A pod with no controller is a workload of its own.
    pub fn workload(&self) -> String {
        let Some(Owner { kind, name, .. }) = self.owner() else { return format!("Pod {}", self.id()) };
        let hash = self.metadata.labels.get("pod-template-hash").filter(|_| kind == "ReplicaSet");
        let deployment = hash.and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-'));
        let (kind, name) = deployment.map_or((&**kind, &**name), |name| ("Deployment", name));
        format!("{kind} {}/{name}", self.metadata.namespace)
    }

    /// Whether it is a static pod or a DaemonSet's, which no drain evicts.
    pub fn belongs_to_its_node(&self) -> bool {
        matches!(self.controller(), Some("DaemonSet" | "Node"))
    }

    pub fn is_pending(&self) -> bool {
        self.status.phase == Phase::Pending
    }

    /// Whether a container has yet to start, or to start again. A standby runs, though it is not Ready.
    pub fn is_starting(&self) -> bool {
        let is_down = self.status.container_statuses.iter().any(|one| one.state.running.is_none());
        !self.is_terminating() && (self.is_pending() || is_down)
    }

    pub fn is_unschedulable(&self) -> bool {
        self.status.conditions.iter().any(|one| one.kind == "PodScheduled" && one.status == "False")
    }

    pub fn has_empty_dir(&self) -> bool {
        self.spec.volumes.iter().any(|volume| volume.empty_dir.is_some())
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.status.phase, Phase::Succeeded | Phase::Failed)
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn is_ready(&self) -> bool {
        !self.is_terminating()
            && self.status.conditions.iter().any(|one| one.kind == "Ready" && one.status == "True")
    }

    /// What it takes of a node's allocatable resources, by their names.
    pub fn requests(&self) -> impl Iterator<Item = (&str, f64)> {
        let requests = self.spec.containers.iter().flat_map(|container| &container.resources.requests);
        requests.map(|(name, amount)| (name.as_str(), quantity(amount))).chain([("pods", 1.0)])
    }

    pub fn node_affinity(&self) -> Option<&NodeSelector> {
        self.spec.affinity.node_affinity.required.as_ref()
    }

    pub fn anti_affinity(&self) -> &[AntiAffinity] {
        &self.spec.affinity.pod_anti_affinity.required
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_with_decimal_and_binary_suffixes() {
        let read = ["250m", "2", "1k", "4Ki", "1.5Gi", "3M", "1e3", ""].map(quantity);

        assert_eq!(read, [0.25, 2.0, 1e3, 4096.0, 1_610_612_736.0, 3e6, 1e3, 0.0]);
    }
}
