//! Which nodes may be out of service together. The plan and the engine both go by `Waves::admits`.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use crate::facts::{Machine, Placement, Survey, paths};
use crate::resource::eviction::Eviction;

const ZONE: &str = "topology.kubernetes.io/zone";

/// A host that is to restart or be drained.
#[derive(Clone, Debug)]
pub struct Member<'a> {
    pub name: &'a str,
    /// A lower rank is done before a higher one begins. 0 is for a node that an earlier run left in its turn.
    pub rank: usize,
    zone: Option<&'a str>,
    is_worker: bool,
    holds_cluster_state: bool,
    /// Those of its groups that have a limit of their own.
    groups: Vec<&'a str>,
    /// Set if its pods go down, by a drain or a reboot.
    pub eviction: Option<Eviction>,
}

impl Member<'_> {
    /// The order in which members that are free to begin do so. It keeps each zone together.
    pub fn place(&self) -> impl Ord {
        (self.rank, self.zone)
    }
}

/// The members that are out of service, and what they have taken with them.
#[derive(Default)]
pub struct Down<'a> {
    members: Vec<(Member<'a>, Option<HashSet<String>>)>,
}

impl<'a> Down<'a> {
    /// `placement` is from before its drain. With none, its workloads are not known, and no node is drained beside it.
    pub fn add(&mut self, member: Member<'a>, placement: Option<&Placement>) {
        let workloads = placement.map(|all| all.pods_on(member.name).map(|pod| pod.workload()).collect());
        self.members.push((member, workloads));
    }

    pub fn remove(&mut self, name: &str) {
        if let Some(place) = self.members.iter().position(|(member, _)| member.name == name) {
            self.members.remove(place);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    fn count(&self, is: impl Fn(&Member) -> bool) -> usize {
        self.members.iter().filter(|(member, _)| is(member)).count()
    }

    fn drained(&self) -> impl Iterator<Item = &(Member<'a>, Option<HashSet<String>>)> + Clone {
        self.members.iter().filter(|(member, _)| member.eviction.is_some())
    }
}

pub struct Waves<'a> {
    workers: usize,
    /// Whether that limit is the inventory's, and so also holds for groups with their own.
    binds_groups: bool,
    groups: HashMap<&'a str, usize>,
}

impl<'a> Waves<'a> {
    pub fn new(survey: &Survey<'a>) -> Self {
        let (inventory, mut sizes) = (survey.inventory, HashMap::<&str, usize>::new());
        for group in inventory.hosts.values().flat_map(|host| &host.groups) {
            *sizes.entry(group).or_default() += 1;
        }
        let limit = |(group, size)| Some((group, inventory.max_unavailable(group)?.of(size)));
        let rollout = &inventory.cluster.rollout;
        Self {
            workers: rollout
                .workers_at_once(inventory.hosts.values().filter(|host| host.is_worker()).count()),
            binds_groups: rollout.workers.is_some(),
            groups: sizes.into_iter().filter_map(limit).collect(),
        }
    }

    pub fn member(&self, machine: Machine<'a>, loses_pods: bool) -> Member<'a> {
        let (host, order) = (machine.host, &machine.inventory.cluster.rollout.order);
        let is_resumed =
            machine.is_mid_upgrade() || machine.is_settling() || machine.facts.seen.has(paths::PLAYBOOK_TURN);
        let listed = host.labels.iter().find(|(key, _)| ***key == *ZONE).map(|(_, zone)| &**zone);
        let rank = 1 + order.iter().position(|group| host.groups.contains(group)).unwrap_or(order.len());
        Member {
            name: machine.name(),
            rank: if is_resumed { 0 } else { rank },
            zone: listed.or_else(|| machine.survey.node(machine.name())?.label(ZONE)),
            is_worker: host.is_worker(),
            holds_cluster_state: machine.holds_cluster_state(),
            groups: host
                .groups
                .iter()
                .map(|group| &**group)
                .filter(|group| self.groups.contains_key(group))
                .collect(),
            eviction: loses_pods.then(|| Eviction::of(machine.survey, machine.name())),
        }
    }

    /// The limits and the zones, which need no look at the cluster.
    pub fn has_room(&self, member: &Member, down: &Down) -> bool {
        let counts = |one: &Member| one.is_worker && (self.binds_groups || one.groups.is_empty());
        let in_group = |group: &&str| down.count(|one| one.groups.contains(group));
        (!member.holds_cluster_state || down.count(|one| one.holds_cluster_state) == 0)
            && (!counts(member) || down.count(counts) < self.workers)
            && member
                .groups
                .iter()
                .all(|group| self.groups.get(group).is_none_or(|limit| in_group(group) < *limit))
            && (member.eviction.is_none() || down.drained().all(|(other, _)| other.zone == member.zone))
    }

    /// A member that would be alone is always admitted, so no run gets stuck here.
    pub fn admits(&self, member: &Member, down: &Down, placement: Option<&Placement>) -> bool {
        let others = member.eviction.as_ref().filter(|_| down.drained().next().is_some());
        self.has_room(member, down)
            && others.is_none_or(|eviction| {
                placement.is_some_and(|placement| spares_workloads(eviction, down, placement))
            })
    }

    /// The waves, if no pod moved meanwhile. A run begins a node as soon as there is room, and looks again first.
    pub fn foresee(&self, mut members: Vec<Member<'a>>, placement: Option<&Placement>) -> Vec<Vec<String>> {
        members.sort_by(|a, b| a.place().cmp(&b.place()));
        let mut waves = Vec::new();
        while let Some(rank) = members.first().map(|first| first.rank) {
            let (mut down, mut wave) = (Down::default(), Vec::new());
            members.retain(|member| {
                let begins = member.rank == rank && self.admits(member, &down, placement);
                if begins {
                    wave.push(member.name.to_owned());
                    down.add(member.clone(), placement);
                }
                !begins
            });
            waves.push(wave);
        }
        waves
    }
}

/// Whether the node's drain, beside those under way, leaves each workload a Ready replica and can pass each budget.
fn spares_workloads(eviction: &Eviction, down: &Down, placement: &Placement) -> bool {
    let is_down = |node: &str| node == eviction.node || down.drained().any(|(other, _)| other.name == node);
    let leaving =
        || down.drained().flat_map(|(other, _)| placement.pods_on(other.name)).filter(|pod| pod.is_ready());
    let mut own = placement.pods_on(&eviction.node).filter(|pod| pod.is_ready());
    let is_spared = |pod: &crate::facts::pod::Pod| {
        let workload = pod.workload();
        let is_hit =
            down.drained().any(|(_, workloads)| workloads.as_ref().is_none_or(|all| all.contains(&workload)));
        let has_other =
            || placement.replicas(&workload).any(|one| one.is_ready() && !is_down(&one.spec.node_name));
        (!is_hit || has_other())
            && placement.budgets_of(pod).all(|budget| {
                let claimed = leaving()
                    .filter(|one| one.metadata.namespace == pod.metadata.namespace && budget.covers(one));
                claimed.count() < budget.status.disruptions_allowed
            })
    };
    own.all(is_spared) && eviction.holds(placement).is_empty()
}
