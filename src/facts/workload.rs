//! A Deployment, DaemonSet or StatefulSet, as far as its rollout goes, and lists of pods.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::diagnostic::{Context, Result};
use crate::text::joined;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Workload {
    metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    replicas: Option<u64>,
    selector: LabelSelector,
}

/// A DaemonSet has other names for its counts.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: Option<i64>,
    desired_number_scheduled: Option<u64>,
    #[serde(alias = "updatedNumberScheduled")]
    updated_replicas: u64,
    #[serde(alias = "numberAvailable")]
    available_replicas: u64,
}

impl Workload {
    /// An object that cannot be read as one is never rolled out.
    pub fn of(object: &Value) -> Self {
        Self::deserialize(object).unwrap_or_default()
    }

    pub fn wanted_pods(&self) -> Option<u64> {
        self.status.desired_number_scheduled.or(self.spec.replicas)
    }

    /// Whether every pod is current and available, and there is at least one.
    pub fn is_rolled_out(&self) -> bool {
        let Status { observed_generation, updated_replicas, available_replicas, .. } = self.status;
        observed_generation == self.metadata.generation
            && self
                .wanted_pods()
                .is_some_and(|count| count > 0 && [updated_replicas, available_replicas] == [count; 2])
    }

    /// Its pods' labels, as `kubectl -l` takes them.
    pub fn selector(&self) -> String {
        joined(
            self.spec.selector.match_labels.iter().flatten().map(|(key, value)| format!("{key}={value}")),
            ",",
        )
    }
}

/// Reads a list as the API or kubectl prints it. Any other answer is an error, and no empty list.
fn items_in<T: DeserializeOwned>(list: &str) -> serde_json::Result<Vec<T>> {
    #[derive(Deserialize)]
    struct List<T> {
        items: Vec<T>,
    }
    serde_json::from_str(list).map(|list: List<T>| list.items)
}

pub fn pods_in(list: &str) -> Result<Vec<Pod>> {
    items_in(list).context("cannot read the list of pods")
}
