//! Which pods run where, with the budgets and volumes that bind them. One listing serves every drain that asks.

use std::collections::{BTreeMap, HashMap};
use std::io::BufReader;

use k8s_openapi::api::core::v1;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::node::Node;
use super::pod::{Metadata, NodeSelector, Pod, Required, quantity};
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::inventory::selector::LabelSelector;
use crate::shell::{Output, Script};

const LISTS: [&str; 4] =
    ["/api/v1/nodes", "/api/v1/pods", "/apis/policy/v1/poddisruptionbudgets", "/api/v1/persistentvolumes"];

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Budget {
    pub metadata: Metadata,
    spec: BudgetSpec,
    pub status: BudgetStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BudgetSpec {
    selector: Option<LabelSelector>,
    unhealthy_pod_eviction_policy: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetStatus {
    pub disruptions_allowed: usize,
    current_healthy: usize,
    desired_healthy: usize,
    expected_pods: usize,
}

impl Budget {
    pub fn title(&self) -> String {
        format!("the PodDisruptionBudget {}/{}", self.metadata.namespace, self.metadata.name)
    }

    pub fn covers(&self, pod: &Pod) -> bool {
        self.spec.selector.as_ref().is_some_and(|selector| selector.matches(&pod.metadata.labels))
    }

    /// Whether it would allow no eviction even with all its pods healthy.
    pub fn never_opens(&self) -> bool {
        self.status.expected_pods > 0 && self.status.desired_healthy >= self.status.expected_pods
    }

    /// Whether the API server would refuse the pod's eviction now.
    pub fn holds(&self, pod: &Pod) -> bool {
        let BudgetStatus { disruptions_allowed, current_healthy, desired_healthy, .. } = self.status;
        let spares_unready = self.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
            || desired_healthy > 0 && current_healthy >= desired_healthy;
        disruptions_allowed == 0 && (pod.is_ready() || !spares_unready)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct PersistentVolume {
    pub metadata: Metadata,
    pub spec: VolumeSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeSpec {
    claim_ref: Option<Metadata>,
    #[serde(alias = "hostPath")]
    pub local: Option<IgnoredAny>,
    pub node_affinity: Required<Option<NodeSelector>>,
    access_modes: Vec<String>,
}

impl PersistentVolume {
    pub fn is_for_one_node(&self) -> bool {
        !self.spec.access_modes.iter().any(|mode| mode.ends_with("Many"))
    }
}

#[derive(Debug, Default)]
pub struct Placement {
    nodes: BTreeMap<String, v1::Node>,
    /// Without those that have ended. The tables below hold positions in it.
    pods: Vec<Pod>,
    by_node: HashMap<String, Vec<usize>>,
    by_workload: HashMap<String, Vec<usize>>,
    /// By namespace and one label that they ask for, so that no pod is compared with every budget.
    budgets: HashMap<String, Vec<Budget>>,
    /// By their claims, as `NAMESPACE/NAME`.
    volumes: HashMap<String, PersistentVolume>,
    /// What each node has left, by the resource's name.
    free: HashMap<String, HashMap<String, f64>>,
}

/// Prints a list of the API's, compressed. The script needs `kube`.
pub fn list(url: &str) -> Script {
    Script::new(r#"kube get --request-timeout 50s --raw "$url" | gzip -1"#).with("url", url)
}

/// Reads what `list` printed. Any answer but a list is an error, and no empty list.
pub fn listed<T: DeserializeOwned>(output: Output, what: &str) -> Result<Vec<T>> {
    #[derive(Deserialize)]
    struct List<T> {
        items: Vec<T>,
    }
    let read = serde_json::from_reader(BufReader::new(flate2::read::GzDecoder::new(&output.stdout[..])));
    let with_kubectls =
        |error: Diagnostic| error.quoting("kubectl", &String::from_utf8_lossy(&output.stderr));
    read.map(|list: List<T>| list.items).context(format!("cannot list the {what}")).map_err(with_kubectls)
}

fn budget_key(namespace: &str, label: Option<(&String, &String)>) -> String {
    label.map_or(namespace.into(), |(key, value)| format!("{namespace} {key}={value}"))
}

impl Placement {
    /// What a control plane runs for `parse`. `kubectl` is a script that defines `kube`.
    pub fn scripts(kubectl: &Script) -> [Script; 4] {
        LISTS.map(|url| kubectl.clone().then(list(url)))
    }

    pub fn parse([nodes, pods, budgets, volumes]: [Output; 4]) -> Result<Self> {
        let (budgets, volumes) =
            (listed(budgets, "PodDisruptionBudgets")?, listed(volumes, "PersistentVolumes")?);
        Ok(Self::new(listed(nodes, "nodes")?, listed(pods, "pods")?, budgets, volumes))
    }

    pub fn new(
        nodes: Vec<v1::Node>,
        mut pods: Vec<Pod>,
        budgets: Vec<Budget>,
        volumes: Vec<PersistentVolume>,
    ) -> Self {
        let mut placement = Self::default();
        for node in nodes {
            let allocatable = node.status.iter().flat_map(|status| status.allocatable.iter().flatten());
            let free = allocatable.map(|(name, amount)| (name.clone(), quantity(&amount.0))).collect();
            placement.free.insert(Node(&node).name().into(), free);
            placement.nodes.insert(Node(&node).name().into(), node);
        }
        pods.retain(|pod| !pod.has_ended());
        for (index, pod) in pods.iter().enumerate() {
            placement.by_node.entry(pod.spec.node_name.clone()).or_default().push(index);
            placement.by_workload.entry(pod.workload()).or_default().push(index);
            if let Some(free) = placement.free.get_mut(&pod.spec.node_name) {
                pod.requests().for_each(|(name, amount)| *free.entry(name.into()).or_default() -= amount);
            }
        }
        for budget in budgets {
            let label =
                budget.spec.selector.as_ref().and_then(|selector| selector.match_labels.last_key_value());
            placement.budgets.entry(budget_key(&budget.metadata.namespace, label)).or_default().push(budget);
        }
        let claimed = volumes.into_iter().filter_map(|volume| {
            let claim = volume.spec.claim_ref.as_ref()?;
            Some((format!("{}/{}", claim.namespace, claim.name), volume))
        });
        Self { pods, volumes: claimed.collect(), ..placement }
    }

    pub fn node(&self, name: &str) -> Option<Node<'_>> {
        self.nodes.get(name).map(Node)
    }

    pub fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        self.nodes.values().map(Node)
    }

    fn pods_at<'a>(&'a self, places: Option<&'a Vec<usize>>) -> impl Iterator<Item = &'a Pod> + use<'a> {
        places.into_iter().flatten().filter_map(|index| self.pods.get(*index))
    }

    /// Without those that belong to the node.
    pub fn pods_on<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.pods_at(self.by_node.get(node)).filter(|pod| !pod.belongs_to_its_node())
    }

    pub fn replicas<'a>(&'a self, workload: &str) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.pods_at(self.by_workload.get(workload))
    }

    /// The budgets that an eviction of the pod must pass.
    pub fn budgets_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Budget> {
        let labels = pod.metadata.labels.iter().map(Some).chain([None]);
        let near = labels.filter_map(|label| self.budgets.get(&budget_key(&pod.metadata.namespace, label)));
        near.flatten().filter(|budget| !pod.is_pending() && !pod.is_terminating() && budget.covers(pod))
    }

    pub fn volumes_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a PersistentVolume> {
        let claims = pod.spec.volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        claims
            .filter_map(|claim| self.volumes.get(&format!("{}/{}", pod.metadata.namespace, claim.claim_name)))
    }

    pub fn free(&self, node: &str, resource: &str) -> f64 {
        self.free.get(node).and_then(|free| free.get(resource)).copied().unwrap_or_default()
    }
}
