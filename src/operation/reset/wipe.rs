//! Wiping a host. A file that kprov shares loses only kprov's part, so later edits of others stay.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::diagnostic::Result;
use crate::document;
use crate::facts::{HostState, Machine, Observation, Probe, Survey, paths};
use crate::inventory::Host;
use crate::inventory::host::Swap;
use crate::kubeadm::{backup, config, scripts};
use crate::playbook::custom::hooks;
use crate::playbook::{Task, boxed};
use crate::resource::{
    Change, Need, Resource, containerd, dns, firewall, host_names, kernel, kube_vip, swap, time,
};
use crate::shell::Script;
use crate::text::{joined, timestamp};

const DEADLINE: Duration = Duration::from_secs(900);

/// What a wipe means for etcd's data, the CA and the encryption key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EtcdData {
    /// The cluster goes on with its own copies.
    DeletedHere,
    /// The cluster ends.
    DeletedEverywhere,
    /// They are another cluster's, of which kprov knows no other copy.
    SetAside,
}

/// The stages that wipe these hosts, with the inventory's hooks around. One that kprov has never changed needs none.
pub fn stages<'a>(
    survey: &Survey,
    hosts: impl IntoIterator<Item = (Machine<'a>, EtcdData)>,
) -> Result<Vec<Vec<Task>>> {
    let hosts: Vec<_> = hosts.into_iter().filter(|(machine, _)| machine.facts.is_managed()).collect();
    let hook = |name| hooks::tasks(survey.inventory, name, hosts.iter().map(|(machine, _)| machine.host));
    let fates: BTreeMap<String, EtcdData> =
        hosts.iter().map(|(machine, data)| (machine.name().into(), *data)).collect();
    let staying = survey
        .control_plane_machines()
        .filter(|plane| plane.facts.is_node() && !fates.contains_key(plane.name()));
    let heir = staying.min_by_key(|plane| !plane.is_lead()).map(|plane| plane.name().to_owned());
    let wipe = Task::of_command("reset", move |machine| {
        Ok(fates.get(machine.name()).map(|data| boxed(Wipe::new(machine, *data, heir.clone()))))
    });
    Ok(vec![hook("before_reset")?, vec![wipe], hook("after_reset")?])
}

struct Wipe<'a> {
    machine: Machine<'a>,
    /// Settings under which each resource takes back what it did.
    blank: Host,
    data: EtcdData,
    /// A control plane that stays, and takes the host's backups.
    heir: Option<String>,
}

impl<'a> Wipe<'a> {
    fn new(machine: Machine<'a>, data: EtcdData, heir: Option<String>) -> Self {
        let may_have_backups = machine.holds_cluster_state() || machine.facts.has.backups;
        Self {
            machine,
            data,
            heir: heir.filter(|_| data == EtcdData::DeletedHere && may_have_backups),
            blank: Host { name: machine.name().into(), swap: Swap::Keep, ..Host::default() },
        }
    }

    fn shared(&self) -> Vec<Box<dyn Resource + '_>> {
        let machine = Machine { host: &self.blank, ..self.machine };
        let mut shared: Vec<Box<dyn Resource>> = vec![
            Box::new(dns::Resolver::new(machine)),
            Box::new(swap::Swap(machine)),
            Box::new(kernel::Sysctls::default()),
            Box::new(host_names::NoHostNames(machine)),
            Box::new(containerd::Untouched),
            Box::new(time::Time(machine)),
            Box::new(crate::resource::trust_store::TrustStore::default()),
        ];
        shared.extend(firewall::Firewall::closed(machine).map(|closed| Box::new(closed) as _));
        shared
    }
}

impl Resource for Wipe<'_> {
    fn probe(&self) -> Probe {
        self.shared()
            .iter()
            .fold(Probe::paths([paths::FORMAT]), |probe, resource| probe.and(resource.probe()))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        if !seen.has(paths::FORMAT) {
            return Ok(Need::Nothing);
        }
        let mut change = Change::new("wipe Kubernetes, its data and all that kprov added");
        let holds_keys =
            self.machine.host.holds_cluster_state() && self.machine.facts.state != HostState::Blank;
        let aside =
            (self.data == EtcdData::SetAside).then(|| format!("{}/replaced-{}", paths::BACKUPS, timestamp()));
        change.warnings.extend(match self.data {
            EtcdData::DeletedEverywhere if holds_keys => Some(format!(
                "this reset deletes the last copy of etcd's data, the CA and the encryption key; backups in {} stay", paths::BACKUPS
            )),
            EtcdData::SetAside => Some(format!("the host has another CA; its keys and etcd's data are kept in {}", paths::BACKUPS)),
            _ => None,
        });
        let dismantle = scripts::before_dismantling(self.machine)?.then(Script::new("dismantle").args(aside));
        change.long("taking Kubernetes off the host", DEADLINE, dismantle);
        self.heir.iter().for_each(|heir| backup::hand_over(self.machine, heir, &mut change));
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
            change.then(sh!("adopted").with("dns_addresses", joined(servers, " ")));
        }
        let vip = self
            .machine
            .inventory
            .cluster
            .virtual_ip
            .as_ref()
            .map(|vip| ipnet::IpNet::from(vip.address.0).to_string());
        let wipe = sh!("wipe")
            .with("virtual_ip", vip.unwrap_or_default())
            .with("containerd_data", self.machine.facts.data_dirs.containerd())
            .with("interface", kube_vip::interface(self.machine));
        let merged =
            [&dns::SHARED_FILES[..], &[swap::FSTAB, kernel::SYSCTL_CONF, containerd::config::FILE]].concat();
        change.long(
            "removing files",
            DEADLINE,
            scripts::before_dismantling(self.machine)?.then(
                wipe.over(
                    merged
                        .into_iter()
                        .chain(host_names::files(self.machine))
                        .chain(time::shared_files().map(|file| file as &str)),
                ),
            ),
        );
        Ok(change.into())
    }
}
