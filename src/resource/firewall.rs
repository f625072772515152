//! Openings for the cluster in firewalld or ufw. kprov turns neither on nor off.
//!
//! Both also filter what a node forwards, and every network plugin has ports of its own.
//! So the cluster's addresses are trusted as sources, and only the API's port is open to all.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;

use super::{Action, Cause, Change, Diff, Need, Resource, Step};
use crate::diagnostic::Result;
use crate::facts::{Facts, Machine, Observation, Probe};
use crate::shell::Script;

const DEADLINE: Duration = Duration::from_secs(1800);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Firewalld,
    Ufw,
}

impl Kind {
    fn of(facts: &Facts) -> Option<Self> {
        facts.has.firewalld.then_some(Self::Firewalld).or(facts.has.ufw.then_some(Self::Ufw))
    }

    fn name(self) -> &'static str {
        if self == Self::Ufw { "ufw" } else { "firewalld" }
    }

    /// Rules are written as the firewall's own command takes and lists them.
    fn source(self, range: IpNet) -> String {
        let is_single = range.prefix_len() == range.max_prefix_len();
        let range = if is_single { range.addr().to_string() } else { range.to_string() };
        if self == Self::Ufw { format!("allow from {range}") } else { format!("source={range}") }
    }

    fn port(self, port: &str) -> String {
        if self == Self::Ufw { format!("allow {}", port.replace('-', ":")) } else { format!("port={port}") }
    }
}

pub struct Firewall<'a> {
    machine: Machine<'a>,
    kind: Kind,
    wanted: BTreeSet<String>,
}

/// Whether kprov keeps rules on this host.
pub fn is_managed(machine: Machine) -> bool {
    machine.host.firewall.manage && Kind::of(machine.facts).is_some()
}

/// Also of the hosts that `--limit` leaves out, and of nodes that joined by themselves.
fn peer_addresses(machine: Machine) -> Vec<IpAddr> {
    let survey = machine.survey;
    let removed: BTreeSet<&str> = survey.view.iter().flat_map(|view| view.removed_hosts()).collect();
    let listed = machine.inventory.hosts.values().filter(|host| !removed.contains(host.name.as_str()));
    let written =
        listed.flat_map(|host| [host.address, host.secondary_address]).flatten().map(|address| address.0);
    let found = survey
        .machines()
        .flat_map(|peer| peer.known_addresses().filter_map(|(_, address)| address).collect::<Vec<_>>());
    let registered = survey.nodes().flat_map(|node| node.addresses());
    let own = machine.addresses();
    written.chain(found).chain(registered).filter(|address| !own.contains(address)).collect()
}

impl<'a> Firewall<'a> {
    pub fn new(machine: Machine<'a>) -> Option<Self> {
        let (mut firewall, settings) =
            (Self::closed(machine).filter(|_| is_managed(machine))?, &machine.host.firewall);
        let kind = firewall.kind;
        firewall.wanted =
            peer_addresses(machine).into_iter().map(|address| kind.source(address.into())).collect();
        let pods: Vec<IpNet> =
            machine.inventory.network.pod_ranges().filter(|_| !machine.host.is_dedicated_etcd()).collect();
        let rules = &mut firewall.wanted;
        rules.extend(
            settings.trusted.iter().map(|range| range.0).chain(pods.clone()).map(|range| kind.source(range)),
        );
        rules.extend(settings.ports.iter().map(|port| kind.port(port)));
        let api = format!("{}/tcp", machine.inventory.cluster.api_port());
        rules.extend(machine.host.is_control_plane().then(|| kind.port(&api)));
        for range in pods.iter().filter(|_| kind == Kind::Ufw) {
            rules.extend(["from", "to"].map(|side| format!("route allow {side} {range}")));
        }
        Some(firewall)
    }

    /// Takes back every rule that kprov added.
    pub fn closed(machine: Machine<'a>) -> Option<Self> {
        Some(Self { machine, kind: Kind::of(machine.facts)?, wanted: BTreeSet::new() })
    }

    fn record(&self) -> String {
        format!("/var/lib/kprov/applied/{}.json", self.kind.name())
    }

    fn script(&self, call: Script) -> Script {
        let functions = sh!("firewall").with("firewall", self.kind.name());
        functions.with("interface", self.machine.interface()).then(call)
    }

    fn step(&self, verb: &'static str, rules: &[&String]) -> Option<Step> {
        let script = self.script(Script::new("edit").arg(verb).args(rules));
        (!rules.is_empty()).then(|| Step::long(format!("changing {}", self.kind.name()), DEADLINE, script))
    }
}

impl Resource for Firewall<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([self.record()]).command("rules", self.script(Script::new("list")))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let name = self.kind.name();
        let listed = seen.printed_or("rules", format!("cannot list the rules of {name}"))?;
        let lasting: BTreeSet<&str> = listed.lines().filter_map(|line| line.strip_prefix("saved ")).collect();
        let running: BTreeSet<&str> =
            listed.lines().filter_map(|line| line.strip_prefix("running ")).collect();
        let mut own: BTreeSet<String> = seen.record(&self.record())?;
        let wanted = &self.wanted;
        let is_there = |rule: &str| lasting.contains(rule) && running.contains(rule);
        let missing: Vec<&String> = wanted.iter().filter(|rule| !is_there(rule)).collect();
        // Without the cluster's list of nodes, an address cannot be told to be stale.
        let knows_peers =
            self.machine.survey.view.is_some() || !self.machine.survey.has_cluster() || wanted.is_empty();
        let stale: Vec<String> = own.extract_if(.., |rule| knows_peers && !wanted.contains(rule)).collect();
        let stale: Vec<&String> = stale.iter().collect();
        // A rule that was saved before kprov came stays the operator's.
        let added: Vec<&String> =
            missing.iter().copied().filter(|rule| !lasting.contains(rule.as_str())).collect();
        own.extend(added.iter().map(|rule| (*rule).clone()));

        let verb =
            if missing.is_empty() { "take kprov's stale rules out of" } else { "let the cluster through" };
        let mut change = Change::new(format!("{verb} {name}"));
        change.steps.extend(self.step("remove", &stale));
        change.record(seen, &self.record(), &own);
        change.steps.extend(self.step("add", &missing));
        if !change.steps.is_empty() {
            let lines = |rules: &[&String]| rules.iter().map(|rule| format!("{rule}\n")).collect();
            change.diffs.push(Diff { subject: name.into(), before: lines(&stale), after: lines(&missing) });
            change.then(Action::FreshLogin);
            change.recovery =
                Some(self.step("remove", &added).into_iter().chain(self.step("add", &stale)).collect());
            // Single addresses follow from hosts coming and going.
            let is_peers = |rule: &&String| {
                rule.rsplit([' ', '=']).next().is_some_and(|last| last.parse::<IpAddr>().is_ok())
            };
            change.cause =
                Cause::routine_if(seen.has(&self.record()) && missing.iter().chain(&stale).all(is_peers));
        }
        Ok(change.into())
    }
}
