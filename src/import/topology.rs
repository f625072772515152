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
    pub fn of(inventory: &Inventory, findings: &mut Findings) -> Result<Self> {
        let members = |group| inventory.members(group).collect::<IndexSet<_>>();
        let [planes, workers, reflectors, etcd] = [CONTROL_PLANES, WORKERS, REFLECTORS, ETCD].map(members);
        if planes.is_empty() {
            return Err(Diagnostic::new(format!("no host is in the group {CONTROL_PLANES}"))
                .hint("fill in the hosts, or name the file that has them"));
        }
        let nodes = &(&planes | &workers) | &reflectors;
        let has_own_etcd = !etcd.is_empty() && etcd.is_disjoint(&nodes);
        let kept = if has_own_etcd { &(&planes | &etcd) | &nodes } else { nodes.clone() };
        let mut groups: Vec<String> = inventory.groups.keys().cloned().collect();
        // Where it is not every host, kubespray's group of nodes is a layer worth having.
        groups.retain(|name| !is_kubesprays(name) || name == NODES && has_own_etcd);
        groups.retain(|name| inventory.members(name).any(|host| kept.contains(host)));
        groups.sort_by_key(|name| Reverse(inventory.members(name).count()));

        let member = |host: &String| {
            let is_worker = workers.contains(host) || reflectors.contains(host) && !planes.contains(host);
            let has_role = [planes.contains(host), is_worker, !nodes.contains(host)];
            Member {
                roles: Role::ALL
                    .into_iter()
                    .zip(has_role)
                    .filter_map(|(role, has)| has.then_some(role))
                    .collect(),
                groups: groups.iter().filter(|group| inventory.is_in(host, group)).cloned().collect(),
                holds_etcd: if has_own_etcd { etcd.contains(host) } else { planes.contains(host) },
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
        let odd_etcd =
            etcd.symmetric_difference(&planes).next().filter(|_| !etcd.is_empty() && !has_own_etcd);
        let unsupported = [
            (
                ETCD,
                odd_etcd,
                "kprov runs etcd on every control plane, or on hosts that do nothing else. The result has it on the control planes: move the members with kubespray before you adopt the cluster",
            ),
            (
                REFLECTORS,
                reflectors.first(),
                "these hosts became workers. Make them route reflectors with Calico's own Node and BGPPeer objects, as an add-on",
            ),
        ];
        let unsupported = unsupported.into_iter().filter_map(|(group, host, advice)| {
            let places = vec![inventory.hosts.get(*host?)?.place.location()];
            Some(Entry { name: format!("groups.{group}"), verdict: Verdict::not_carried(advice), places })
        });
        Ok(Self { hosts, unsupported: unsupported.collect(), groups })
    }

    pub fn readers(&self, readers: Readers) -> Vec<&str> {
        let reads = |member: &Member| match readers {
            Readers::Nodes => !member.roles.contains(&Role::Etcd),
            Readers::ControlPlanes => member.roles.contains(&Role::ControlPlane),
            Readers::Etcd => member.holds_etcd,
            Readers::All => true,
        };
        self.hosts.iter().filter(|(_, member)| reads(member)).map(|(name, _)| name.as_str()).collect()
    }
}

fn is_kubesprays(group: &str) -> bool {
    [ALL, UNGROUPED, NODES, OLD_NODES, ETCD, BASTION].contains(&group)
        || RENAMED.iter().any(|(old, new)| [*old, *new].contains(&group))
}
