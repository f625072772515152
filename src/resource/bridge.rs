//! The built-in pod network: a bridge on each node, and a route to each peer's pod range.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::change::{Action, Change};
use super::unit::Unit;
use super::{Need, OWNED_HEADER, Resource};
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Machine;
use crate::facts::view::ClusterView;
use crate::shell::Script;

const CNI_FOLDER: &str = "/etc/cni/net.d/";
const CNI_FILE: &str = "/etc/cni/net.d/10-kprov.conflist";
const PEERS_FILE: &str = "/etc/kubernetes/kprov/network/peers";
pub const ROUTES_SCRIPT: &str = "/etc/kubernetes/kprov/network/routes.sh";

const ROUTES: &str = "route to the other nodes' pods, and masquerade what leaves the cluster";

pub struct Bridge<'a>(pub Machine<'a>);

impl Resource for Bridge<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([CNI_FOLDER]).cluster()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let is_config = |path: &&str| [".conf", ".conflist", ".json"].iter().any(|end| path.ends_with(end));
        // On a live node that is a plugin such as Multus, which wraps this one.
        if let Some(first) =
            seen.files_below(CNI_FOLDER).filter(is_config).find(|path| *path < CNI_FILE && !self.0.is_live())
        {
            return Err(Diagnostic::new(format!("{first} would be used instead of the `bridge` network"))
                .hint("remove that file, or set network.plugin = \"none\" to keep its network"));
        }
        let summary = "give pods a bridge in the node's range";
        let node = seen.cluster.as_ref().and_then(|view| view.node(self.0.name()));
        let Some(ranges) = node.map(|node| node.pod_ranges()).filter(|ranges| !ranges.is_empty()) else {
            return Ok(Need::later(summary, "the node to be given a pod range"));
        };
        let ranges: Vec<Value> = ranges.iter().map(|range| json!([{"subnet": range}])).collect();
        let config = json!({"cniVersion": "1.0.0", "name": "kprov", "plugins": [
            {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true, "ipMasq": false,
             "mtu": self.0.facts.mtu_at(self.0.address()), "ipam": {"type": "host-local", "ranges": ranges}},
            {"type": "portmap", "capabilities": {"portMappings": true}},
        ]});
        let mut change = Change::new(summary);
        change.write(
            seen,
            CNI_FILE,
            serde_json::to_string_pretty(&config).context("cannot write JSON")? + "\n",
            0o644,
        );
        // A restore may bring the node another range.
        change.follows_membership = true;
        change.proves_itself = true;
        Ok(change.into())
    }

    /// The first node has no range until the controller manager has started, which needs the processor.
    fn watch(&self) -> Option<Script> {
        self.0.is_lead().then(|| ClusterView::watch("nodes", self.0.name(), r#""podCIDR":""#))
    }
}

pub struct Routes<'a> {
    pub machine: Machine<'a>,
    pub unit: Unit,
}

impl Routes<'_> {
    /// Lines for routes.sh: `pods RANGE`, `node ADDRESS` and `route RANGE VIA`.
    fn peers(&self, view: &ClusterView) -> String {
        let mut lines: String =
            self.machine.inventory.network.pod_ranges().map(|range| format!("pods {range}\n")).collect();
        for node in view.nodes() {
            let addresses = node.addresses();
            lines.extend(addresses.iter().map(|address| format!("node {address}\n")));
            let via = |range: &IpNet| {
                addresses.iter().find(|address: &&IpAddr| address.is_ipv6() == range.addr().is_ipv6())
            };
            if node.name() != self.machine.name() {
                lines.extend(
                    node.pod_ranges()
                        .iter()
                        .filter_map(|range| Some(format!("route {range} {}\n", via(range)?))),
                );
            }
        }
        format!("{OWNED_HEADER}{lines}")
    }
}

impl Resource for Routes<'_> {
    fn probe(&self) -> Probe {
        self.unit
            .probe()
            .path(PEERS_FILE)
            .cluster()
            .command("in effect", Script::new("sh").args([ROUTES_SCRIPT, "check"]))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let Some(view) = seen.cluster.as_ref().filter(|view| {
            view.node(self.machine.name()).is_some() && view.nodes().all(|node| !node.pod_ranges().is_empty())
        }) else {
            return Ok(Need::later(ROUTES, "every node to be given a pod range"));
        };
        let mut change = Change::new(ROUTES);
        let files_changed = self.unit.write_files(&mut change, seen);
        let peers_changed = change.write(seen, PEERS_FILE, self.peers(view), 0o644);
        self.unit.enable(&mut change, seen);
        if files_changed || peers_changed || self.unit.is_due(seen) || !seen.succeeded("in effect") {
            let check = Script::new("sh").args([ROUTES_SCRIPT, "check"]);
            self.unit.restart(&mut change, seen, std::time::Duration::from_secs(60), check);
            change.then(Action::FreshLogin);
            change.recovery.get_or_insert_default().insert(0, Script::new(FORGET_ROUTES).into());
        }
        change.is_routine = !files_changed && peers_changed;
        change.proves_itself = true;
        Ok(change.into())
    }

    fn plan(&self, seen: &Observation) -> Result<Need> {
        match self.machine.survey.is_growing {
            true => Ok(Need::later(ROUTES, "the new nodes to be given pod ranges")),
            false => self.need(seen),
        }
    }
}

/// Routes are the only part that could cut SSH off. Their protocol number is that of routes.sh.
const FORGET_ROUTES: &str = "ip route flush proto 211; ip -6 route flush proto 211 || true";
