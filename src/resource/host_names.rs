//! The names that a node must resolve without DNS: its own, and the default API endpoint.

use std::net::{IpAddr, Ipv4Addr};

use super::change::Change;
use super::{Need, Resource, with_block};
use crate::diagnostic::Result;
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Machine;
use crate::shell::Script;

pub const HOSTS: &str = "/etc/hosts";

pub struct HostNames<'a> {
    pub machine: Machine<'a>,
    pub has_joined: bool,
}

impl HostNames<'_> {
    fn endpoint_lines(&self) -> Vec<String> {
        let cluster = &self.machine.inventory.cluster;
        let ways = self
            .ways_to_the_api()
            .into_iter()
            .filter(|_| cluster.endpoint.is_none() && !self.machine.host.is_dedicated_etcd());
        ways.map(|way| format!("{way} {}", cluster.endpoint().host)).collect()
    }

    /// Clients try these in turn, so the endpoint outlives any one of them.
    fn ways_to_the_api(&self) -> Vec<IpAddr> {
        let (machine, cluster) = (self.machine, &self.machine.inventory.cluster);
        let mut ways: Vec<IpAddr> =
            machine.survey.control_plane_machines().map(|plane| plane.address()).collect();
        if machine.host.is_control_plane() {
            // While it joins, its own API server takes connections before it can answer them.
            let is_serving = self.has_joined || machine.is_lead() || machine.facts.is_node();
            let (own, others): (Vec<IpAddr>, Vec<IpAddr>) =
                ways.iter().partition(|way| **way == machine.address());
            ways = if is_serving { [own, others] } else { [others, own] }.concat();
        } else {
            let local = cluster.node_balancer.then_some(Ipv4Addr::LOCALHOST.into());
            ways.splice(..0, local.or(cluster.virtual_ip.as_ref().map(|vip| vip.address.0)));
        }
        ways
    }
}

impl Resource for HostNames<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([HOSTS])
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let machine = self.machine;
        let mut lines: Vec<String> =
            machine.addresses().iter().map(|address| format!("{address} {}", machine.name())).collect();
        let theirs = with_block(seen.bytes(HOSTS), &[]);
        if !String::from_utf8_lossy(&theirs).split_whitespace().any(|word| word == "localhost") {
            lines.insert(0, "127.0.0.1 localhost".into());
        }
        let own_lines = lines.clone();
        lines.extend(self.endpoint_lines());
        let mut change = Change::new("resolve the node's name and the API endpoint locally");
        change.amend(seen, HOSTS, with_block(seen.bytes(HOSTS), &lines));
        change.is_routine = own_lines.iter().all(|line| seen.text(HOSTS).lines().any(|old| old == line));
        Ok(change.into())
    }

    fn at_boot(&self) -> Result<Need> {
        let mut change = Change::new("resolve the API endpoint locally");
        let lines = self.endpoint_lines();
        if !lines.is_empty() {
            let block = String::from_utf8_lossy(&with_block(b"", &lines)).into_owned();
            change.then(
                Script::new(r#"remember /etc/hosts; printf '\n%s' "$block" >>/etc/hosts"#)
                    .with("block", block),
            );
        }
        Ok(change.into())
    }
}

pub struct NoHostNames;

impl Resource for NoHostNames {
    fn probe(&self) -> Probe {
        Probe::paths([HOSTS])
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let mut change = Change::new("forget the cluster's names");
        change.amend(seen, HOSTS, with_block(seen.bytes(HOSTS), &[]));
        Ok(change.into())
    }
}
