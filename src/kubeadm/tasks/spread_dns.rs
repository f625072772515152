//! CoreDNS on more than one node. Its pods start on the first node that is Ready, or gather on one during drains,
//! and the scheduler never moves them. It does prefer another node for a new one.

use k8s_openapi::api::core::v1::Pod;

use crate::diagnostic::{Context, Result};
use crate::facts::view::Node;
use crate::facts::workload::pods_in;
use crate::facts::{ClusterView, Machine, Observation, Probe};
use crate::inventory::network::Plugin;
use crate::kubeadm::phases::KubeadmAddOn;
use crate::resource::{Cause, Change, Need, Resource};
use crate::shell::Script;

const PODS: &str = "CoreDNS's pods";
const NOW: &str = "now";
const SUMMARY: &str = "move a pod of CoreDNS to another node, if all are on one";
/// A new node that is not Ready after this many seconds is verification's to report.
const PATIENCE: u64 = 90;

pub fn probe(lead: Machine) -> Probe {
    let list =
        Script::new("kube get --raw '/api/v1/namespaces/kube-system/pods?labelSelector=k8s-app=kube-dns'");
    Probe::default().command(PODS, lead.kubectl().then(list).with("seconds", 20))
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// The pod to delete, and the node that has them all, if another could take it. `seen` has `probe`.
pub fn crowded(view: &ClusterView, seen: &Observation) -> Result<Option<(String, String)>> {
    let mut pods = pods_in(&seen.printed_or(PODS, "cannot list CoreDNS's pods")?)?;
    pods.retain(|pod| pod.metadata.deletion_timestamp.is_none());
    pods.sort_by_key(is_ready);
    let node_of = |pod: &Pod| pod.spec.as_ref()?.node_name.clone();
    let [first, _, ..] = &pods[..] else { return Ok(None) };
    let node = node_of(first).filter(|_| pods.iter().all(|pod| node_of(pod) == node_of(first)));
    let selector = || first.spec.iter().flat_map(|spec| spec.node_selector.iter().flatten());
    let can_take = |other: Node| {
        let is_selected = selector().all(|(key, value)| other.label(key) == Some(value));
        Some(other.name()) != node.as_deref() && is_selected && other.admits_coredns() && !other.is_starting()
    };
    Ok(first.metadata.name.clone().zip(node.clone()).filter(|_| view.nodes().any(can_take)))
}

pub struct SpreadDns<'a>(Machine<'a>);

impl<'a> SpreadDns<'a> {
    pub fn new(lead: Machine<'a>) -> Option<Self> {
        let inventory = lead.inventory;
        let has_nodes = inventory.hosts.values().filter(|host| !host.is_dedicated_etcd()).count() > 1;
        let runs = KubeadmAddOn::Coredns.is_wanted(inventory) && inventory.network.plugin != Plugin::None;
        (runs && has_nodes).then_some(Self(lead))
    }
}

impl Resource for SpreadDns<'_> {
    fn probe(&self) -> Probe {
        probe(self.0).command(NOW, Script::new("date +%s")).cluster()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let Some(view) = &seen.cluster else { return Ok(Need::once_api_answers(SUMMARY)) };
        let Some((pod, node)) = crowded(view, seen)? else {
            let now: i64 = seen.printed(NOW)?.parse().context("cannot read the host's clock")?;
            let since = now.saturating_sub_unsigned(PATIENCE.min(self.0.timeout().as_secs() / 2));
            let is_awaited = |node: Node| node.is_starting() && node.created() > Some(since);
            let open = view.nodes().filter(|node| node.admits_coredns() && !node.is_starting()).count();
            let waits = open < 2 && view.nodes().count() > 1 && view.nodes().any(is_awaited);
            return Ok(if waits { Need::later(SUMMARY, "a second node to be Ready") } else { Need::Nothing });
        };
        let mut change = Change::new(format!("move a pod of CoreDNS away from {node}"));
        change.then(
            self.0.kubectl().then(Script::new("kube delete pod --ignore-not-found --wait=false").arg(pod)),
        );
        change.cause = Cause::Routine;
        Ok(change.proven())
    }

    fn plan(&self, _: &Observation) -> Result<Need> {
        Ok(Need::later(SUMMARY, "the nodes to be Ready"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Each pod is its node and whether it is Ready, and is named by its place in the list.
    fn moved(pods: &[(&str, bool)], taints_of_w1: Value) -> Option<String> {
        let conditions =
            |is_ready| json!([{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]);
        let node = |name, taints| json!({"kind": "Node", "metadata": {"name": name}, "spec": {"taints": taints}, "status": {"conditions": conditions(true)}});
        let nodes = json!({"items": [node("cp1", json!([])), node("w1", taints_of_w1)]}).to_string();
        let pod = |(place, (node, is_ready)): (usize, &(&str, bool))| json!({"metadata": {"name": place.to_string()}, "spec": {"nodeName": node, "containers": []}, "status": {"conditions": conditions(*is_ready)}});
        let list = json!({"items": Vec::from_iter(pods.iter().enumerate().map(pod))}).to_string();
        let view = ClusterView::parse(nodes.as_bytes(), String::new()).unwrap();
        crowded(&view, &Observation::default().with_output(PODS, &list)).unwrap().map(|(pod, _)| pod)
    }

    #[test]
    fn a_pod_moves_only_if_all_share_a_node_and_another_would_take_it_and_a_ready_one_stays() {
        assert_eq!(moved(&[("cp1", true), ("cp1", false)], json!([])).unwrap(), "1");
        assert_eq!(moved(&[("cp1", true), ("w1", true)], json!([])), None);
        assert_eq!(moved(&[("cp1", true)], json!([])), None);
        assert_eq!(
            moved(&[("cp1", true), ("cp1", true)], json!([{"key": "gpu", "effect": "NoSchedule"}])),
            None
        );
    }
}
