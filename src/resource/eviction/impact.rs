//! What a drain will do to the node's workloads, for the plan, and what it may not do unasked.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Eviction;
use super::fit::{self, Misfit};
use crate::diagnostic::Diagnostic;
use crate::facts::Placement;
use crate::facts::placement::Budget;
use crate::facts::pod::Pod;
use crate::text::{counted, joined};

/// One workload on a node that is drained.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Concern {
    pub workload: String,
    /// How many of its pods the node has.
    pub pods: usize,
    pub flags: Vec<String>,
}

impl Eviction {
    pub fn impact(&self, placement: &Placement) -> Vec<Concern> {
        let misfits = fit::misfits(placement, &self.evicted(placement));
        let mut workloads: IndexMap<String, Vec<&Pod>> = IndexMap::new();
        for pod in placement.pods_on(&self.node).filter(|pod| !pod.is_terminating()) {
            workloads.entry(pod.workload()).or_default().push(pod);
        }
        let handovers = self.handovers(placement);
        let concern = |(workload, pods): (String, Vec<&Pod>)| {
            let mut flags = indexmap::IndexSet::new();
            for pod in &pods {
                flags.extend(self.flags(placement, pod, misfits.get(&*pod.metadata.uid)));
            }
            let is_handed_over = handovers.iter().any(|handover| handover.workload == workload);
            flags.extend(is_handed_over.then(|| "the drain waits until one is Ready elsewhere".into()));
            Concern { workload, pods: pods.len(), flags: flags.into_iter().collect() }
        };
        workloads.into_iter().map(concern).collect()
    }

    fn flags(&self, placement: &Placement, pod: &Pod, misfit: Option<&Misfit>) -> Vec<String> {
        if self.skips(pod) {
            return vec!["not evicted, as drain.skip selects it".into()];
        } else if self.awaits(pod) {
            return vec!["a running Job, which the drain waits for".into()];
        }
        let workload = pod.workload();
        let is_only_here =
            || placement.replicas(&workload).all(|one| one.spec.node_name == self.node || !one.is_ready());
        let of_replicas = match pod.controller() {
            None => Some("no controller makes it again"),
            Some("Job") => Some("a running Job, which loses its progress (see drain.wait_for_jobs)"),
            _ if placement.replicas(&workload).nth(1).is_none() => Some("a single replica"),
            _ => (pod.is_ready() && is_only_here()).then_some("all its Ready replicas are here"),
        };
        let fixed = [
            of_replicas,
            pod.has_empty_dir().then_some("its emptyDir data is lost"),
            pod.spec
                .volumes
                .iter()
                .any(|volume| volume.host_path.is_some())
                .then_some("has a hostPath volume"),
            misfit.map(|misfit| match misfit {
                Misfit::Rules => "fits on no other node",
                Misfit::Room => "no other node has room for it",
            }),
        ];
        let local = placement.volumes_of(pod).filter(|volume| volume.spec.local.is_some());
        let is_in_the_way = |budget: &&Budget| budget.holds(pod) || misfit.is_some();
        let held = placement.budgets_of(pod).filter(is_in_the_way).map(|budget| match budget.holds(pod) {
            true => format!("{} allows no eviction now", budget.title()),
            false => format!("{} lets only {} go", budget.title(), budget.status.disruptions_allowed),
        });
        let named = local.map(|volume| format!("has the local volume {}", volume.metadata.name)).chain(held);
        fixed.into_iter().flatten().map(String::from).chain(named).collect()
    }

    /// The refusal to lose pods that nothing would bring back, or their data.
    pub fn loss(&self, placement: &Placement) -> Option<Diagnostic> {
        let listed = |is_lost: &dyn Fn(&Pod) -> bool| {
            let goes = |pod: &&Pod| {
                (self.is_leaving || self.takes(pod)) && !self.awaits(pod) && !pod.is_terminating()
            };
            joined(placement.pods_on(&self.node).filter(goes).filter(|pod| is_lost(pod)).map(Pod::id), "\n")
        };
        let unmanaged = listed(&|pod| pod.controller().is_none() && !self.losses.delete_unmanaged_pods);
        let local = listed(&|pod| pod.has_empty_dir() && !self.losses.delete_local_data);
        let flags = [(&unmanaged, "--delete-unmanaged-pods"), (&local, "--delete-local-data")];
        let needed = joined(flags.iter().filter(|(pods, _)| !pods.is_empty()).map(|(_, flag)| flag), " ");
        (!needed.is_empty()).then(|| {
            Diagnostic::new("draining the node would lose pods or their data")
                .quoting("no controller would make these again", &unmanaged)
                .quoting("these have emptyDir data", &local)
                .hint(format!("move them, or run again with {needed}"))
                .on(&self.node)
        })
    }

    /// The budgets that no wait would open.
    pub fn lasting_holds(&self, placement: &Placement) -> impl Iterator<Item = Diagnostic> {
        let hint = "add a replica or loosen the budget, or leave its pods where they are with drain.skip";
        let lasting = self.holds(placement).into_iter().filter(|hold| hold.is_lasting);
        lasting.map(move |hold| Diagnostic::new(hold.text).hint(hint).on(&self.node))
    }

    /// For a node that leaves the cluster with its pods on it.
    pub fn undrained(&self, placement: &Placement) -> Option<String> {
        let count = placement.pods_on(&self.node).count();
        (count > 0).then(|| {
            format!("{} goes with {} on it, whatever their budgets say", self.node, counted(count, "pod"))
        })
    }
}
