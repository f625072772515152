//! The built-in pod network: a bridge on each node, and a route to each peer's pod range, direct or through a tunnel.

mod peers;
pub mod wireguard;

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::unit::Unit;
use super::{Action, Cause, Change, Need, Resource};
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::facts::paths::PEERS;
use crate::facts::{ClusterView, Machine, Observation, Probe};
use crate::inventory::host::ContainerRuntime;
use crate::inventory::network::Tunnel;
use crate::shell::Script;

const CNI_FOLDER: &str = "/etc/cni/net.d/";
const CNI_FILE: &str = "/etc/cni/net.d/10-kprov.conflist";
pub const ROUTES_SCRIPT: &str = "/etc/kubernetes/kprov/network/routes.sh";

const ROUTES: &str = "route to the other nodes' pods, and masquerade what leaves the cluster";

const SWITCHING: &str =
    "pods on different nodes lose each other for a few seconds, and each keeps its old MTU until it restarts";

const UNENCRYPTED: &str = "traffic between nodes' pods is no longer encrypted";

/// The rule of routes.sh's `hold`.
const HOLD: &str =
    r#"ip "-$family" rule add priority 212 iif cni0 to "$services" blackhole 2>/dev/null || true"#;

pub struct Bridge<'a>(pub Machine<'a>);

impl Resource for Bridge<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([CNI_FOLDER]).cluster()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let is_config = |path: &&str| [".conf", ".conflist", ".json"].iter().any(|end| path.ends_with(end));
        // On a live node that is a plugin such as Multus, which wraps this one.
        if let Some(first) = seen
            .files_below(CNI_FOLDER)
            .filter(is_config)
            .find(|path| *path < CNI_FILE && !self.0.is_provisioned())
        {
            return Err(Diagnostic::new(format!("{first} would be used instead of the `bridge` network"))
                .hint("remove that file, or set network.plugin = \"none\" to keep its network"));
        }
        let summary = "give pods a bridge in the node's pod CIDR";
        let node = seen.cluster.as_ref().and_then(|view| view.node(self.0.name()));
        let Some(ranges) = node.map(|node| node.pod_ranges()).filter(|ranges| !ranges.is_empty()) else {
            return Ok(Need::later(summary, "the node to be given a pod CIDR"));
        };
        let ranges: Vec<Value> = ranges.iter().map(|range| json!([{"subnet": range}])).collect();
        let mut config = json!({"cniVersion": "1.0.0", "name": "kprov", "plugins": [
            {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true, "ipMasq": false,
             "mtu": peers::pod_mtu(self.0), "ipam": {"type": "host-local", "ranges": ranges}},
            {"type": "portmap", "capabilities": {"portMappings": true}},
        ]});
        // CRI-O has the plugins check each new pod, which fails once udev has given the veth another MAC address.
        if self.0.running_runtime() == ContainerRuntime::CriO {
            config["disableCheck"] = true.into();
        }
        let mut change = Change::new(summary);
        // CoreDNS starts as soon as the file is there, well before routes.sh does the same.
        if !seen.has(CNI_FILE) {
            change.steps.extend(peers::proxied_ranges(self.0).map(|range| {
                let family = if range.addr().is_ipv6() { 6 } else { 4 };
                Script::new(HOLD).with("family", family).with("services", range).into()
            }));
        }
        change.write(
            seen,
            CNI_FILE,
            serde_json::to_string_pretty(&config).context("cannot write JSON")? + "\n",
            self.0.host.file_mode(),
        );
        // A restore may bring the node another range.
        change.cause = Cause::Membership;
        Ok(change.proven())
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

pub fn routes_probe() -> Probe {
    Probe::paths([PEERS]).command("in effect", Script::new("sh").args([ROUTES_SCRIPT, "check"]))
}

/// Why pods on this node cannot reach all the others. `seen` has `routes_probe`.
pub fn routes_fault(machine: Machine, view: Option<&ClusterView>, seen: &Observation) -> Option<String> {
    let (known, wanted) = (seen.text(PEERS), view.map(|view| peers::text(machine, view)).unwrap_or_default());
    let (lines, routed): (HashSet<&str>, HashSet<&str>) =
        (known.lines().collect(), peers::routed(&known).collect());
    let lacks_key = |line: &str| line.starts_with("key ") && !lines.contains(line);
    match peers::routed(&wanted).find(|range| !routed.contains(range)) {
        Some(range) => Some(format!("there is no route to the pod CIDR {range}")),
        None if machine.facts.has.wireguard && wanted.lines().any(lacks_key) => {
            Some("WireGuard lacks another node's key or address".into())
        }
        None => {
            (!seen.succeeded("in effect")).then(|| "routes or NAT rules of the pod network are gone".into())
        }
    }
}

impl Routes<'_> {
    fn is_switching(&self) -> bool {
        self.machine.facts.tunnel().is_some_and(|old| old != self.machine.survey.tunnel())
    }

    /// For the nodes that the view has, with the keys that they have.
    fn change(&self, seen: &Observation) -> Result<Need> {
        let Some(view) = seen.cluster.as_ref().filter(|view| {
            view.node(self.machine.name()).is_some() && view.nodes().all(|node| !node.pod_ranges().is_empty())
        }) else {
            return Ok(Need::later(ROUTES, "every node to be given a pod CIDR"));
        };
        let mut change = Change::new(ROUTES);
        let files_changed = self.unit.write_files(&mut change, seen);
        let peers_changed = change.write(seen, PEERS, peers::text(self.machine, view), 0o644);
        self.unit.enable(&mut change, seen);
        change
            .reasons
            .extend(routes_fault(self.machine, None, seen).filter(|_| !peers_changed && !files_changed));
        if files_changed || peers_changed || self.unit.is_due(seen) || !seen.succeeded("in effect") {
            let check = Script::new("sh").args([ROUTES_SCRIPT, "check"]);
            self.unit.restart(&mut change, seen, Duration::from_secs(60), check);
            change.then(Action::FreshLogin);
            change.recovery.get_or_insert_default().insert(0, Script::new(FORGET_ROUTES).into());
        }
        let (tunnel, is_switching) = (self.machine.survey.tunnel(), self.is_switching());
        if tunnel != Tunnel::Wireguard
            && view.node(self.machine.name()).and_then(wireguard::public_key).is_some()
        {
            change.then(wireguard::forget(self.machine));
        }
        if is_switching {
            change.summary = match tunnel {
                Tunnel::Vxlan => "send traffic between nodes' pods through VXLAN".into(),
                Tunnel::Wireguard => "encrypt traffic between nodes' pods with WireGuard".into(),
                Tunnel::None => "route traffic between nodes' pods directly, without a tunnel".into(),
            };
            change.warnings.extend(self.machine.facts.has.wireguard.then(|| UNENCRYPTED.into()));
            change.warnings.push(SWITCHING.into());
        }
        // A new kprov's script makes the same routes.
        change.cause = Cause::routine_if(!is_switching && (files_changed || peers_changed));
        Ok(change.proven())
    }
}

impl Resource for Routes<'_> {
    fn probe(&self) -> Probe {
        self.unit.probe().and(routes_probe()).cluster()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        // A node that cannot follow, for lack of the module or the package, would be cut off.
        let mut nodes = seen.cluster.iter().flat_map(|view| view.nodes());
        let turns_on = self.is_switching() && self.machine.survey.tunnel() == Tunnel::Wireguard;
        match nodes.find(|node| turns_on && wireguard::public_key(*node).is_none()) {
            Some(node) => Ok(Need::later(ROUTES, format!("{} to have a key for WireGuard", node.name()))),
            None => self.change(seen),
        }
    }

    fn plan(&self, seen: &Observation) -> Result<Need> {
        let survey = self.machine.survey;
        match () {
            () if self.is_switching() => self.change(seen),
            () if survey.is_growing => Ok(Need::later(ROUTES, "the new nodes to be given pod CIDRs")),
            () if survey.has_moving_node() => Ok(Need::later(ROUTES, "a node to report its new address")),
            () => self.change(seen),
        }
    }
}

/// Routes are the only part that could cut SSH off. Their protocol number is that of routes.sh.
const FORGET_ROUTES: &str =
    "systemctl stop kprov-network; ip route flush proto 211; ip -6 route flush proto 211 || true";
