//! The names that a node must resolve without DNS: its own, the default API endpoint, and those of `dns.hosts`.

use std::net::{IpAddr, Ipv4Addr};

use super::{Cause, Change, Need, Resource, with_block};
use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe};

pub const HOSTS: &str = "/etc/hosts";

pub struct HostNames<'a> {
    pub machine: Machine<'a>,
    pub has_joined: bool,
    /// Whether a client may still use the default endpoint, though the inventory has another.
    pub keeps_default: bool,
}

impl<'a> HostNames<'a> {
    pub fn new(machine: Machine<'a>, has_joined: bool) -> Result<Self> {
        let survey = machine.survey;
        let is_unknown = survey.view.is_none() && machine.facts.is_node();
        Ok(Self { machine, has_joined, keeps_default: is_unknown || survey.endpoint_move()?.is_some() })
    }

    fn default_lines(&self) -> Vec<String> {
        let name = self.machine.inventory.cluster.default_endpoint_name();
        let ways = self.ways_to_the_api().into_iter().filter(|_| !self.machine.host.is_dedicated_etcd());
        ways.map(|way| format!("{way} {name}")).collect()
    }

    fn endpoint_lines(&self) -> Vec<String> {
        if self.machine.inventory.cluster.endpoint.is_none() { self.default_lines() } else { Vec::new() }
    }

    fn listed_lines(&self) -> impl Iterator<Item = String> {
        let names = self.machine.host.dns.hosts.iter();
        names.flat_map(|(name, all)| all.iter().map(move |address| format!("{} {name}", address.0)))
    }

    /// Whether the default endpoint's name has lost its lines in /etc/hosts. `seen` has `probe`.
    pub fn lacks_endpoint(&self, seen: &Observation) -> bool {
        let (name, text) = (self.machine.inventory.cluster.endpoint().host, seen.text(HOSTS));
        let mut words = text.lines().flat_map(|line| line.split('#').take(1)).flat_map(str::split_whitespace);
        !self.endpoint_lines().is_empty() && words.all(|word| word != name)
    }

    /// Clients try these in turn, so the endpoint outlives any one of them.
    fn ways_to_the_api(&self) -> Vec<IpAddr> {
        let (machine, cluster) = (self.machine, &self.machine.inventory.cluster);
        let mut ways: Vec<IpAddr> = machine.survey.api_servers().map(|(_, address)| address).collect();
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

/// cloud-init with `manage_etc_hosts` writes the file afresh at each boot, so its template gets the block too.
pub fn files<'a>(machine: Machine<'a>) -> impl Iterator<Item = &'a str> {
    machine.facts.hosts_template.as_deref().into_iter().chain([HOSTS])
}

fn set_block(machine: Machine, lines: &[String], change: &mut Change, seen: &Observation) {
    for file in files(machine) {
        change.amend(seen, file, with_block(seen.bytes(file), lines));
    }
}

impl Resource for HostNames<'_> {
    fn probe(&self) -> Probe {
        Probe::paths(files(self.machine))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let machine = self.machine;
        let mut lines: Vec<String> =
            machine.addresses().iter().map(|address| format!("{address} {}", machine.name())).collect();
        let theirs = with_block(seen.bytes(HOSTS), &[]);
        if !String::from_utf8_lossy(&theirs).split_whitespace().any(|word| word == "localhost") {
            lines.insert(0, "127.0.0.1 localhost".into());
        }
        lines.extend(self.listed_lines());
        let own_lines = lines.clone();
        let name = machine.inventory.cluster.default_endpoint_name();
        let names_it =
            |text: &[u8]| String::from_utf8_lossy(text).split_whitespace().any(|word| word == name);
        let is_kept = self.keeps_default && names_it(seen.bytes(HOSTS)) && !names_it(&theirs);
        lines.extend(if is_kept { self.default_lines() } else { self.endpoint_lines() });
        if machine.survey.is_api_down() && !names_it(&theirs) {
            // Only the API could tell that a control plane which the inventory lacks is gone.
            let present = seen.text(HOSTS);
            let left = machine.survey.control_plane_machines().flat_map(|plane| plane.former_addresses());
            let replaced = Vec::from_iter(left.map(|address| format!("{address} {name}")));
            let is_known = |line: &str| lines.iter().chain(&replaced).any(|known| known == line);
            let unlisted = present.lines().filter(|line| names_it(line.as_bytes()) && !is_known(line));
            lines.extend(Vec::from_iter(unlisted.map(String::from)));
        }
        let mut change = Change::new("resolve the node's name and the API endpoint locally");
        set_block(machine, &lines, &mut change, seen);
        change.cause = Cause::routine_if(
            machine.facts.hosts_template.is_some()
                || own_lines.iter().all(|line| seen.text(HOSTS).lines().any(|old| old == line)),
        );
        Ok(change.into())
    }

    fn at_boot(&self) -> Result<Need> {
        let mut change = Change::new("resolve the API endpoint locally");
        let lines: Vec<String> = self.listed_lines().chain(self.endpoint_lines()).collect();
        if !lines.is_empty() {
            let block = String::from_utf8_lossy(&with_block(b"", &lines)).into_owned();
            change.then(sh!("append_host_names").with("block", block));
        }
        Ok(change.into())
    }
}

pub struct NoHostNames<'a>(pub Machine<'a>);

impl Resource for NoHostNames<'_> {
    fn probe(&self) -> Probe {
        Probe::paths(files(self.0))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let mut change = Change::new("forget the cluster's names");
        set_block(self.0, &[], &mut change, seen);
        Ok(change.into())
    }
}
