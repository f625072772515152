//! Checks of what the API shows: nodes, and kubeadm's add-ons.

use super::{Check, Verdict};
use crate::facts::survey::Machine;
use crate::facts::view::{ClusterView, Node, is_rolled_out};
use crate::inventory::Inventory;
use crate::inventory::network::Plugin;
use crate::inventory::taint::Taint;
use crate::kubeadm::phases::KubeadmAddOn;
use crate::text::joined;

pub const NO_NETWORK: &str = "no pod network is installed yet";

pub struct Expectations<'a> {
    inventory: &'a Inventory,
    view: &'a ClusterView,
    pub has_pod_network: bool,
    /// A node that is not being checked is down, so no DaemonSet can be complete.
    pub other_node_is_down: bool,
}

fn admits_coredns(node: Node) -> bool {
    let is_tolerated = |taint: &Taint| {
        taint.effect == "PreferNoSchedule"
            || *taint == Taint::control_plane()
            || ["CriticalAddonsOnly", "node.kubernetes.io/not-ready"].contains(&taint.key.as_str())
    };
    node.taints().iter().all(is_tolerated)
}

impl<'a> Expectations<'a> {
    pub fn new(inventory: &'a Inventory, view: &'a ClusterView, machines: &[Machine]) -> Self {
        let has_pod_network = inventory.network.plugin != Plugin::None
            || view.nodes().any(|node| node.why_not_ready().is_none());
        let checked: std::collections::HashSet<&str> = machines.iter().map(Machine::name).collect();
        let is_down =
            |node: Node| has_pod_network && node.why_not_ready().is_some() && !checked.contains(node.name());
        Self { inventory, view, has_pod_network, other_node_is_down: view.nodes().any(is_down) }
    }

    pub fn why_no_services(&self) -> Option<&'static str> {
        // Another network may stand in for kube-proxy. The bridge does not.
        let is_bridge = self.inventory.network.plugin == Plugin::Bridge;
        (is_bridge && !KubeadmAddOn::KubeProxy.is_wanted(self.inventory))
            .then_some("without kube-proxy, Services do not work on the bridge network")
    }

    pub fn why_not_running(&self, add_on: KubeadmAddOn) -> Option<&'static str> {
        match add_on {
            _ if !add_on.is_wanted(self.inventory) => Some("the add-on is skipped"),
            KubeadmAddOn::KubeProxy => {
                self.other_node_is_down.then_some("a node outside this run is not Ready")
            }
            KubeadmAddOn::Coredns if !self.has_pod_network => Some(NO_NETWORK),
            KubeadmAddOn::Coredns if !self.view.nodes().any(admits_coredns) => {
                Some("every node has a taint that CoreDNS does not tolerate")
            }
            KubeadmAddOn::Coredns => self.why_no_services(),
        }
    }

    pub fn check_add_on(&self, add_on: KubeadmAddOn) -> Check {
        let name = add_on.name();
        let workload = self.view.object(add_on.kind(), name);
        if !add_on.is_wanted(self.inventory) {
            // A chart's objects and kubespray's say who manages them, and kubeadm's do not.
            let is_kubeadms = |object: &&serde_json::Value| {
                ["app.kubernetes.io/managed-by", "addonmanager.kubernetes.io/mode"]
                    .iter()
                    .all(|label| object["metadata"]["labels"][label].is_null())
            };
            let left = workload
                .filter(is_kubeadms)
                .map(|_| format!("it is skipped, but the {} exists", add_on.kind()));
            return Check::of(name, Vec::from_iter(left), "absent, as it is skipped").of_settings();
        }
        match (workload, self.why_not_running(add_on)) {
            (None, _) => {
                Check::new(name, Verdict::Failed, format!("there is no {}", add_on.kind())).of_settings()
            }
            (Some(workload), _) if is_rolled_out(workload) => Check::new(name, Verdict::Passed, "rolled out"),
            (_, Some(reason)) => Check::new(name, Verdict::Skipped, reason),
            _ => Check::new(
                name,
                Verdict::Failed,
                "not all of its pods are available; see `kubectl -n kube-system get pods`",
            ),
        }
    }

    pub fn check_node(&self, machine: Machine) -> Vec<Check> {
        let Some(node) = self.view.node(machine.name()) else {
            return vec![Check::new("node", Verdict::Failed, "it is not in the cluster").on(machine)];
        };
        let (version, taints) = (self.inventory.cluster.kubernetes, machine.host.lasting_taints());
        let mut faults = Vec::new();
        if node.version() != Some(version) {
            faults.push(format!("its kubelet is not {version}"));
        }
        faults.extend(
            taints
                .iter()
                .filter(|taint| !node.taints().contains(taint))
                .map(|taint| format!("it lacks the taint {taint}")),
        );
        let missing = machine.host.labels.iter().filter(|(key, value)| node.label(key) != Some(value));
        faults.extend(missing.map(|(key, value)| format!("it lacks the label {key}={value}")));
        let marks =
            if taints.is_empty() { "no taints".into() } else { format!("tainted {}", joined(&taints, ", ")) };
        let ready = match node.why_not_ready() {
            None => Check::new("ready", Verdict::Passed, "Ready"),
            Some(_) if !self.has_pod_network => {
                Check::new("ready", Verdict::Skipped, format!("NotReady, since {NO_NETWORK}"))
            }
            Some(reason) => Check::new("ready", Verdict::Failed, format!("NotReady: {reason}")),
        };
        vec![
            Check::of("node", faults, format!("{version}, {marks}")).of_settings().on(machine),
            ready.on(machine),
        ]
    }
}
