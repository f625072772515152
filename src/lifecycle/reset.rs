//! Wiping a host. A file that kprov shares loses only kprov's part, so later edits of others stay.

use std::time::Duration;

use crate::diagnostic::Result;
use crate::document;
use crate::facts::paths;
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Machine;
use crate::inventory::host::{Host, Swap};
use crate::kubeadm::{config, scripts};
use crate::resource::change::{Change, Step};
use crate::resource::{Need, Resource, containerd, dns, firewall, host_names, kernel, swap, time};
use crate::shell::Script;
use crate::text::joined;

const DEADLINE: Duration = Duration::from_secs(900);

pub struct Wipe<'a> {
    machine: Machine<'a>,
    /// Settings under which each resource takes back what it did.
    blank: Host,
}

impl<'a> Wipe<'a> {
    pub fn new(machine: Machine<'a>) -> Self {
        Self { machine, blank: Host { name: machine.name().into(), swap: Swap::Keep, ..Host::default() } }
    }

    fn shared(&self) -> Vec<Box<dyn Resource + '_>> {
        let machine = Machine { host: &self.blank, ..self.machine };
        let mut shared: Vec<Box<dyn Resource>> = vec![
            Box::new(dns::Resolver::new(machine)),
            Box::new(swap::Swap(machine)),
            Box::new(kernel::Sysctls::default()),
            Box::new(host_names::NoHostNames),
            Box::new(containerd::Untouched),
            Box::new(time::Time(machine)),
        ];
        shared.extend(firewall::Firewall::closed(machine).map(|closed| Box::new(closed) as _));
        shared
    }

    pub fn probe(&self) -> Probe {
        self.shared().iter().fold(Probe::default(), |probe, resource| probe.and(resource.probe()))
    }

    pub fn change(&self, seen: &Observation) -> Result<Change> {
        let mut change = Change::new("wipe Kubernetes, its data and all that kprov added");
        change.then(Step::long("taking Kubernetes off the host", DEADLINE, scripts::dismantle(None)));
        for resource in self.shared() {
            if let Need::Change(part) = resource.need(seen)? {
                change.steps.extend(part.steps);
            }
        }
        if self.machine.facts.seen.has(paths::ADOPTED) {
            let kubelet = config::kubelet::of(self.machine.inventory, self.machine.host, None)?.document;
            let servers = document::strings(&kubelet["clusterDNS"])
                .map(String::from)
                .chain(self.machine.inventory.network.dns_address().map(|address| address.to_string()));
            change.then(Script::new(include_str!("adopted.sh")).with("dns_addresses", joined(servers, " ")));
        }
        let vip = self
            .machine
            .inventory
            .cluster
            .virtual_ip
            .as_ref()
            .map(|vip| ipnet::IpNet::from(vip.address.0).to_string());
        let wipe = Script::new(include_str!("wipe.sh"))
            .with("virtual_ip", vip.unwrap_or_default())
            .with("interface", self.machine.interface());
        let merged =
            [&dns::SHARED_FILES[..], &[swap::FSTAB, host_names::HOSTS, containerd::config::FILE]].concat();
        change.then(Step::long(
            "removing files",
            DEADLINE,
            scripts::dismantling_functions().then(wipe.over(merged.into_iter().chain(time::shared_files()))),
        ));
        Ok(change)
    }
}
