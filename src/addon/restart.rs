//! Restarting the cluster's own workloads, which read their CA or their token only when they start.

use std::time::Duration;

use serde_json::{Value, json};

use super::object::Id;
use super::record::AddOnRecord;
use super::scripts::{self, Inspection, Workspace};
use crate::diagnostic::Result;
use crate::facts::view::Node;
use crate::facts::workload::Workload;
use crate::facts::{Machine, Observation, Probe};
use crate::kubeadm::leaders;
use crate::kubeadm::phases::KubeadmAddOn;
use crate::resource::{Change, Need, Resource, Restart};
use crate::shell::Script;

const SUMMARY: &str = "restart the pod network, kube-proxy and CoreDNS";
const NAMESPACE: &str = "kube-system";
/// The add-ons that are part of the pod network, beside its plugin.
const OF_NETWORK: [&str; 2] = ["multus", "kube-network-policies"];
/// A DaemonSet goes node by node.
const PER_NODE: Duration = Duration::from_secs(30);

pub struct RestartSystemPods<'a> {
    lead: Machine<'a>,
    workloads: Vec<Id>,
    /// Set on the pods, it restarts them, and shows a later run that this was done.
    annotation: (&'static str, String),
}

impl<'a> RestartSystemPods<'a> {
    /// The workloads go one after the other, since CoreDNS's pods can move only while Services follow them.
    pub fn new(lead: Machine<'a>, annotation: (&'static str, String)) -> Result<Self> {
        let mut workloads = indexmap::IndexSet::new();
        for name in lead.inventory.network.plugin.add_on().into_iter().chain(OF_NETWORK) {
            let record = AddOnRecord::read(lead.survey.view.as_deref(), name)?;
            workloads.extend(record.objects.into_iter().chain(record.awaits).filter(Id::runs_pods));
        }
        // Also where it is not kprov's: the token that it gives the CNI plugin is renewed only after hours.
        workloads.extend([NAMESPACE, "calico-system"].map(|namespace| Id {
            api_version: "apps/v1".into(),
            kind: "DaemonSet".into(),
            namespace: namespace.into(),
            name: "calico-node".into(),
        }));
        let of_kubeadm = [KubeadmAddOn::KubeProxy, KubeadmAddOn::Coredns];
        workloads.extend(of_kubeadm.into_iter().filter(|one| one.is_wanted(lead.inventory)).map(|one| Id {
            api_version: "apps/v1".into(),
            kind: one.kind().into(),
            namespace: NAMESPACE.into(),
            name: one.name().into(),
        }));
        Ok(Self { lead, workloads: workloads.into_iter().collect(), annotation })
    }

    fn workspace(&self) -> Workspace<'_> {
        Workspace { machine: self.lead, namespace: NAMESPACE }
    }

    fn restart(&self, id: &Id, live: &Value, nodes: &[Node], change: &mut Change) {
        let (key, value) = &self.annotation;
        let patch = json!({"spec": {"template": {"metadata": {"annotations": {*key: value}}}}});
        let kube = |words: &[&str]| Script::new("kube --namespace").arg(&id.namespace).args(words);
        change.then(self.lead.kubectl().then(kube(&["patch", &id.to_string(), "-p", &patch.to_string()])));
        if Workload::of(live).is_rolled_out() {
            let timeout = self.lead.timeout() + PER_NODE * u32::try_from(nodes.len()).unwrap_or(u32::MAX);
            change.then(self.workspace().await_rollout(id, timeout));
        } else if id.kind == "DaemonSet" && nodes.iter().any(|node| node.is_silent()) {
            // Its rollout would wait for the dead node for ever.
            let selector = Workload::of(live).selector();
            let delete = self.lead.kubectl().then(kube(&["delete", "pods", "--wait=false", "-l", &selector]));
            change.steps.extend((!selector.is_empty()).then(|| delete.into()));
        }
        change.restarts.push(Restart::Workload(id.to_string()));
    }
}

impl Resource for RestartSystemPods<'_> {
    fn probe(&self) -> Probe {
        let stubs: Vec<Value> = self.workloads.iter().map(Id::stub).collect();
        self.workspace().probe(scripts::put(&stubs).then("look objects live"))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let Some(view) = &seen.cluster else { return Ok(Need::once_api_answers(SUMMARY)) };
        let (all, nodes) = (Inspection::of(seen)?.objects("live")?, Vec::from_iter(view.nodes()));
        let (key, value) = &self.annotation;
        let mut change = Change::new(SUMMARY);
        for (id, live) in self.workloads.iter().filter_map(|id| Some((id, id.find_in(&all)?))) {
            if live["spec"]["template"]["metadata"]["annotations"][*key] != **value {
                self.restart(id, live, &nodes, &mut change);
            }
        }
        if !change.steps.is_empty() {
            change.steps.insert(0, leaders::await_work(self.lead.survey));
        }
        self.workspace().quote_events(&mut change);
        Ok(change.proven())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::fixture::Fixture;

    #[test]
    fn calico_is_restarted_before_kube_proxy_also_where_kprov_did_not_install_it() {
        let cluster = Fixture::with(&["cp1"], "network.plugin = 'none'");
        let survey = cluster.survey(&[]);

        let restart =
            RestartSystemPods::new(survey.machines().next().unwrap(), ("key", String::new())).unwrap();

        let names =
            Vec::from_iter(restart.workloads.iter().map(|id| format!("{}/{}", id.namespace, id.name)));
        assert_eq!(
            names[..3],
            ["kube-system/calico-node", "calico-system/calico-node", "kube-system/kube-proxy"]
        );
    }
}
