//! A drain takes no workload's last Ready replicas before another one serves. Without a budget, as for CoreDNS, kubectl
//! would evict them all at once.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::json;

use super::{Eviction, WORKLOADS, fit};
use crate::facts::Placement;
use crate::facts::node::Node;
use crate::facts::pod::Pod;
use crate::shell::Script;

/// A workload whose Ready replicas are all on the drained node, and that can get one elsewhere.
pub struct Handover<'a> {
    pub workload: String,
    serving: HashSet<&'a str>,
    /// The pod that goes ahead of the others. There is none if a replica is starting elsewhere already.
    first: Option<&'a Pod>,
}

impl Eviction {
    pub fn handovers<'a>(&self, placement: &'a Placement) -> Vec<Handover<'a>> {
        if placement.node(&self.node).is_none_or(Node::is_silent) {
            return Vec::new();
        }
        let mut workloads: IndexMap<String, Vec<&Pod>> = IndexMap::new();
        for pod in self.evicted(placement).into_iter().filter(|pod| pod.is_ready()) {
            workloads.entry(pod.workload()).or_default().push(pod);
        }
        workloads.into_iter().filter_map(|(name, pods)| self.handover(placement, name, &pods)).collect()
    }

    fn handover<'a>(
        &self,
        placement: &'a Placement,
        workload: String,
        pods: &[&'a Pod],
    ) -> Option<Handover<'a>> {
        // A StatefulSet makes its pods again in order, so the lowest goes first.
        let pod = *pods.iter().min_by_key(|pod| (pod.metadata.name.len(), &pod.metadata.name))?;
        let is_replaced = pod.controller().is_some_and(|kind| kind != "Job" && WORKLOADS.contains(&kind));
        let is_last = placement.replicas(&workload).filter(|one| one.is_ready()).count() == pods.len();
        // A budget says by itself how many may go.
        if !is_replaced || !is_last || placement.budgets_of(pod).next().is_some() {
            return None;
        }
        // A volume that one node holds for several replicas frees none of them until all have left.
        let siblings = || placement.replicas(&workload).filter(|one| one.metadata.uid != pod.metadata.uid);
        let is_tied = placement.volumes_of(pod).filter(|volume| volume.is_for_one_node()).any(|volume| {
            siblings().flat_map(|one| placement.volumes_of(one)).any(|other| std::ptr::eq(other, volume))
        });
        // A replica of another revision may never start, while this one's successor would.
        let has_successor =
            siblings().filter(|one| one.is_starting() && one.has_controller_of(pod)).any(|one| {
                let node = placement.node(&one.spec.node_name);
                node.is_some_and(|node| node.name() != self.node && node.why_not_ready().is_none())
            });
        let can_move = pods.len() > 1
            && (self.losses.delete_local_data || !pod.has_empty_dir())
            && fit::misfits(placement, &[pod]).is_empty();
        (!is_tied && (has_successor || can_move)).then(|| Handover {
            serving: pods.iter().map(|pod| &*pod.metadata.uid).collect(),
            first: (!has_successor).then_some(pod),
            workload,
        })
    }
}

impl Handover<'_> {
    fn is_serving(&self, pod: &Pod) -> bool {
        self.serving.contains(&*pod.metadata.uid)
    }

    /// Whether the rest of the drain would still take all that is Ready.
    pub fn is_awaited(&self, now: &Placement) -> bool {
        let mut ready = now.replicas(&self.workload).filter(|pod| pod.is_ready()).peekable();
        ready.peek().is_some() && ready.all(|pod| self.is_serving(pod))
    }

    /// Whether the successor is left with no node, by a rule that `fit` does not know.
    pub fn is_unplaced(&self, now: &Placement) -> bool {
        let mut new = now.replicas(&self.workload).filter(|pod| !self.is_serving(pod)).peekable();
        new.peek().is_some() && new.all(Pod::is_unschedulable)
    }

    /// Asks for the first pod's eviction, unless it is on its way. The script needs `kube`.
    pub fn script(&self, eviction: &Eviction, now: &Placement) -> Option<Script> {
        let first = &self.first?.metadata;
        now.replicas(&self.workload).find(|pod| pod.metadata.uid == first.uid && !pod.is_terminating())?;
        let request = json!({
            "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": first.name},
            "deleteOptions": {"preconditions": {"uid": first.uid}, "gracePeriodSeconds": eviction.grace_seconds()},
        });
        let url = format!("/api/v1/namespaces/{}/pods/{}/eviction", first.namespace, first.name);
        let create = Script::new(r#"printf %s "$request" | kube create --raw "$url" -f -"#);
        Some(create.with("request", request).with("url", url))
    }
}
