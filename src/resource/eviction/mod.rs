//! One node's drain: which pods it evicts, and what it must wait for first. `engine::drain` carries it out.

mod fit;
mod handover;
mod impact;
#[cfg(test)]
pub mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use self::fit::Misfit;
pub use self::impact::Concern;
use crate::facts::placement::Budget;
use crate::facts::pod::Pod;
use crate::facts::survey::Losses;
use crate::facts::{Placement, Survey};
use crate::inventory::selector::Selector;
use crate::inventory::values::GoDuration;
use crate::shell::Script;

/// The budget of a pod that an operator owns, as Longhorn's, may open only once other pods have left the node.
const WORKLOADS: [&str; 4] = ["ReplicaSet", "StatefulSet", "Job", "ReplicationController"];

#[derive(Clone, Debug, Default)]
pub struct Eviction {
    pub node: String,
    pub timeout: Duration,
    grace_period: Option<Duration>,
    pub waits_for_jobs: bool,
    skip: Option<Selector>,
    losses: Losses,
    /// The node leaves the cluster, so no pod comes back to it or outlasts it.
    pub is_leaving: bool,
}

/// A budget that would stop the drain part of the way.
pub struct Hold {
    pub text: String,
    /// Nothing that the cluster does by itself will end it.
    pub is_lasting: bool,
}

/// The Ready pods that a drain takes from one workload.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moved {
    workload: String,
    pods: usize,
    /// When its newest pod was made, by the API's clock. Any later one is a successor.
    newest: Option<String>,
}

impl Eviction {
    /// A node that the inventory does not list has the settings of `[all]`.
    pub fn of(survey: &Survey, node: &str) -> Self {
        let inventory = survey.inventory;
        let policy = &inventory.hosts.get(node).unwrap_or(&inventory.shared).drain;
        let delete_local_data = survey.losses.delete_local_data || policy.delete_local_data;
        Self {
            node: node.into(),
            timeout: policy.timeout.as_ref().map_or(inventory.cluster.rollout.timeout(), GoDuration::get),
            grace_period: policy.grace_period.as_ref().map(GoDuration::get),
            waits_for_jobs: policy.wait_for_jobs,
            skip: policy.skip.clone(),
            losses: Losses { delete_local_data, ..survey.losses },
            is_leaving: false,
        }
    }

    pub fn leaving(self) -> Self {
        Self { is_leaving: true, ..self }
    }

    fn skips(&self, pod: &Pod) -> bool {
        self.skip.as_ref().is_some_and(|skip| skip.matches(&pod.metadata.labels))
    }

    pub fn takes(&self, pod: &Pod) -> bool {
        !pod.belongs_to_its_node() && !pod.has_ended() && !self.skips(pod)
    }

    fn awaits(&self, pod: &Pod) -> bool {
        self.waits_for_jobs && pod.controller() == Some("Job") && !pod.is_terminating() && self.takes(pod)
    }

    pub fn awaited_jobs<'a>(&'a self, placement: &'a Placement) -> impl Iterator<Item = &'a Pod> {
        placement.pods_on(&self.node).filter(|pod| self.awaits(pod))
    }

    /// The pods that it would evict now.
    fn evicted<'a>(&self, placement: &'a Placement) -> Vec<&'a Pod> {
        let pods = placement.pods_on(&self.node);
        pods.filter(|pod| self.takes(pod) && !self.awaits(pod) && !pod.is_terminating()).collect()
    }

    pub fn holds(&self, placement: &Placement) -> Vec<Hold> {
        let mut pods = self.evicted(placement);
        let misfits = fit::misfits(placement, &pods);
        pods.retain(|pod| pod.controller().is_none_or(|kind| WORKLOADS.contains(&kind)));
        let (mut holds, mut covered) = (Vec::new(), IndexMap::<String, (&Budget, Vec<&Pod>)>::new());
        for pod in pods {
            match placement.budgets_of(pod).collect::<Vec<_>>()[..] {
                [] => {}
                [budget] => covered.entry(budget.title()).or_insert((budget, Vec::new())).1.push(pod),
                [one, other, ..] => holds.push(Hold {
                    text: format!(
                        "{} and {} both cover {}, so the API refuses its eviction",
                        one.title(),
                        other.title(),
                        pod.metadata.name
                    ),
                    is_lasting: true,
                }),
            }
        }
        for (title, (budget, pods)) in covered {
            // A pod with a priority may preempt others.
            let is_stranded = |pod: &&&Pod| match misfits.get(&*pod.metadata.uid) {
                Some(Misfit::Room) => pod.is_ready() && pod.spec.priority <= 0,
                misfit => pod.is_ready() && misfit.is_some(),
            };
            let (allowed, stranded) =
                (budget.status.disruptions_allowed, pods.iter().filter(is_stranded).count());
            if let Some(pod) = pods.iter().find(|pod| budget.holds(pod)) {
                // An operator's budget, or one for a database's primary alone, may open once the node is cordoned.
                let is_fixed = budget.metadata.owner_references.is_empty()
                    && placement.replicas(&pod.workload()).all(|replica| budget.covers(replica));
                let text = format!("{title} allows no eviction of {}", pod.metadata.name);
                holds.push(Hold { text, is_lasting: is_fixed && budget.never_opens() });
            } else if stranded > allowed {
                let text = format!(
                    "{title} lets {allowed} go, and {stranded} of its pods would fit on no other node"
                );
                holds.push(Hold { text, is_lasting: false });
            }
        }
        holds
    }

    /// Without `returns`, the node stays cordoned, so a pod that fits nowhere else gets no successor.
    pub fn moved(&self, placement: &Placement, returns: bool) -> Vec<Moved> {
        let mut pods = self.evicted(placement);
        let misfits = fit::misfits(placement, &pods);
        pods.retain(|pod| {
            let is_replaced = pod.controller().is_some_and(|kind| kind != "Job");
            pod.is_ready() && is_replaced && (returns || !misfits.contains_key(&*pod.metadata.uid))
        });
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        pods.iter().for_each(|pod| *counts.entry(pod.workload()).or_default() += 1);
        let moved = |(workload, pods): (String, usize)| {
            let newest = placement.replicas(&workload).map(|pod| &pod.metadata.creation_timestamp).max();
            Moved { newest: newest.cloned().flatten(), workload, pods }
        };
        counts.into_iter().map(moved).collect()
    }

    /// The successors that are still to become Ready. A workload that was scaled down or deleted has none.
    pub fn starting<'a>(&self, moved: &[Moved], placement: &'a Placement) -> Vec<&'a Pod> {
        let of = |moved: &Moved| {
            let successors = placement.replicas(&moved.workload).filter(|pod| {
                pod.metadata.creation_timestamp > moved.newest && !pod.is_terminating() && !self.skips(pod)
            });
            let (ready, starting): (Vec<&Pod>, _) = successors.partition(|pod| pod.is_ready());
            if ready.len() < moved.pods { starting } else { Vec::new() }
        };
        moved.iter().flat_map(of).collect()
    }

    /// No time at all would free a StatefulSet's name while its pod still runs.
    fn grace_seconds(&self) -> Option<u64> {
        self.grace_period.map(|period| period.as_secs().max(1))
    }

    /// Asks for each pod's eviction, and gives kubectl so many seconds. The script needs `kube`.
    pub fn script(&self, seconds: u64) -> Script {
        let Losses { delete_unmanaged_pods, delete_local_data } = self.losses;
        let flags = [
            delete_unmanaged_pods.then(|| "--force".into()),
            delete_local_data.then(|| "--delete-emptydir-data".into()),
            self.grace_seconds().map(|seconds| format!("--grace-period={seconds}")),
        ];
        let drain = Script::new("kube drain --ignore-daemonsets")
            .args([self.node.clone(), format!("--timeout={seconds}s")])
            .args(flags.into_iter().flatten());
        let Some(skip) = &self.skip else { return drain };
        let each = skip.opposites().map(|selector| drain.clone().arg(format!("--pod-selector={selector}")));
        each.fold(Script::new("set +e"), Script::then)
    }

    /// Deletes the node's pods without waiting for its kubelet. The script needs `kube`.
    pub fn release_pods(node: &str) -> Script {
        // With the namespace that `kube` sets, kubectl would refuse the pods of every other.
        Script::new("kube delete pods --namespace= --all-namespaces --force --wait=false --field-selector")
            .arg(format!("spec.nodeName={node}"))
    }
}
