//! kubespray's groups as kprov's roles.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};

use super::ansible::groups::{ALL, Inventory, UNGROUPED};
use super::table::Readers;
use super::verdict::{Entry, Verdict};
use crate::diagnostic::{Diagnostic, Findings, Result};
use crate::inventory::host::Role;

const CONTROL_PLANES: &str = "kube_control_plane";
const WORKERS: &str = "kube_node";
const REFLECTORS: &str = "calico_rr";
const NODES: &str = "k8s_cluster";
const OLD_NODES: &str = "k8s-cluster";
const ETCD: &str = "etcd";
const BASTION: &str = "bastion";
const RENAMED: [(&str, &str); 3] =
    [("kube-master", CONTROL_PLANES), ("kube-node", WORKERS), ("calico-rr", REFLECTORS)];

/// kubespray's playbooks begin by putting hosts into these.
pub fn add_implied_groups(inventory: &mut Inventory) -> Result<()> {
    let has_old_names = RENAMED.iter().any(|(old, _)| inventory.groups.contains_key(*old));
    let mut imply = |from: &str, group: &str| {
        let hosts: Vec<String> =
            inventory.members(from).filter(|host| !inventory.is_in(host, group)).cloned().collect();
        if !hosts.is_empty() {
            inventory.group(group).hosts.extend(hosts);
        }
    };
    for (old, new) in RENAMED {
        imply(old, new);
        for group in [NODES].into_iter().chain(has_old_names.then_some(OLD_NODES)) {
            imply(old, group);
            imply(new, group);
        }
    }
    inventory.settle()
}

pub fn first_control_plane(inventory: &Inventory) -> Result<&String> {
    inventory.members(CONTROL_PLANES).next().ok_or_else(|| {
        Diagnostic::new(format!("no host is in the group {CONTROL_PLANES}"))
            .hint("fill in the hosts, or name the file that has them")
    })
}

#[derive(Clone)]
pub struct Member {
    pub roles: Vec<Role>,
    pub groups: Vec<String>,
    holds_etcd: bool,
}

pub struct Topology {
    /// The first control plane comes first, since it leads in both tools.
    pub hosts: IndexMap<String, Member>,
    /// The operator's own, largest first.
    pub groups: Vec<String>,
    pub unsupported: Vec<Entry>,
}

impl Topology {
    /// With `is_stacked`, kubeadm runs etcd on the control planes, whatever the group `etcd` says.
    pub fn of(inventory: &Inventory, is_stacked: bool, findings: &mut Findings) -> Self {
        let members = |group| inventory.members(group).collect::<IndexSet<_>>();
        let [planes, workers, reflectors, listed] = [CONTROL_PLANES, WORKERS, REFLECTORS, ETCD].map(members);
        let nodes = &(&planes | &workers) | &members(NODES);
        let etcd = if is_stacked || listed.is_empty() { planes.clone() } else { listed };
        let kept = &(&planes | &etcd) | &nodes;
        let mut groups: Vec<String> = inventory.groups.keys().cloned().collect();
        // Where it is not every host, kubespray's group of nodes is a layer worth having.
        groups.retain(|name| !is_kubesprays(name) || name == NODES && kept.len() > nodes.len());
        groups.retain(|name| inventory.members(name).any(|host| kept.contains(host)));
        groups.sort_by_key(|name| Reverse(inventory.members(name).count()));

        let member = |host: &String| {
            // kubespray joins every host of k8s_cluster, and taints only control planes.
            let is_worker = workers.contains(host) || nodes.contains(host) && !planes.contains(host);
            let has_role = [planes.contains(host), is_worker, etcd.contains(host) && etcd != planes];
            Member {
                roles: Role::ALL
                    .into_iter()
                    .zip(has_role)
                    .filter_map(|(role, has)| has.then_some(role))
                    .collect(),
                groups: groups.iter().filter(|group| inventory.is_in(host, group)).cloned().collect(),
                holds_etcd: etcd.contains(host),
            }
        };
        let hosts = kept.iter().map(|host| ((*host).clone(), member(host))).collect();
        for (name, host) in
            inventory.hosts.iter().filter(|(name, _)| !kept.contains(name) && *name != BASTION)
        {
            let warning =
                host.place.error(format!("{name} has no role in the imported cluster, so it is left out"));
            findings.warn(warning);
        }
        let unsupported = reflectors.first().and_then(|host| {
            let advice = "these hosts became workers. Make them route reflectors with Calico's own Node and BGPPeer objects, as an add-on";
            Some(Entry {
                name: format!("groups.{REFLECTORS}"),
                verdict: Verdict::not_carried(advice),
                places: vec![inventory.hosts.get(*host)?.place.location()],
                is_default: false,
            })
        });
        Self { hosts, unsupported: unsupported.into_iter().collect(), groups }
    }

    /// Takes a host out, and gives its roles to the one that stays.
    pub fn fold_into(&mut self, kept: &str, gone: &str) {
        if let Some((gone, kept)) = self.hosts.shift_remove(gone).zip(self.hosts.get_mut(kept)) {
            let has = |role: &Role| kept.roles.contains(role) || gone.roles.contains(role);
            kept.roles = Role::ALL.into_iter().filter(has).collect();
        }
    }

    /// The first host of each set of roles, which is enough to compare releases by.
    pub fn sample(&self) -> Self {
        let mut seen = IndexSet::new();
        let hosts = self.hosts.iter().filter(|(_, member)| seen.insert(format!("{:?}", member.roles)));
        let hosts = hosts.map(|(name, member)| (name.clone(), member.clone())).collect();
        Self { hosts, groups: Vec::new(), unsupported: Vec::new() }
    }

    pub fn readers(&self, readers: Readers) -> Vec<&str> {
        let reads = |member: &Member| match readers {
            Readers::Nodes => member.roles != [Role::Etcd],
            Readers::ControlPlanes | Readers::FirstControlPlane => member.roles.contains(&Role::ControlPlane),
            Readers::Etcd => member.holds_etcd,
            Readers::All => true,
        };
        let count = if matches!(readers, Readers::FirstControlPlane) { 1 } else { usize::MAX };
        self.hosts
            .iter()
            .filter(|(_, member)| reads(member))
            .map(|(name, _)| name.as_str())
            .take(count)
            .collect()
    }
}

fn is_kubesprays(group: &str) -> bool {
    [ALL, UNGROUPED, NODES, OLD_NODES, ETCD, BASTION].contains(&group)
        || RENAMED.iter().any(|(old, new)| [*old, *new].contains(&group))
}
