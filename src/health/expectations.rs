//! What can be expected to run, given the pod network, the taints and the nodes that are down.

use crate::facts::view::Node;
use crate::facts::{ClusterView, Machine};
use crate::inventory::Inventory;
use crate::inventory::network::Plugin;
use crate::kubeadm::phases::KubeadmAddOn;

pub const NO_NETWORK: &str = "no pod network is installed yet";

pub struct Expectations<'a> {
    inventory: &'a Inventory,
    view: &'a ClusterView,
    pub has_pod_network: bool,
    /// A node that is not being checked is down, so no DaemonSet can be complete.
    pub other_node_is_down: bool,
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
            KubeadmAddOn::Coredns if !self.view.nodes().any(Node::admits_coredns) => {
                Some("every node has a taint that CoreDNS does not tolerate")
            }
            KubeadmAddOn::Coredns => self.why_no_services(),
        }
    }
}
