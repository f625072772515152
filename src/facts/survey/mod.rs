//! The inventory and the facts of all hosts together: what a run decides from.

pub mod address;
mod machine;
mod rotation;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::PathBuf;
use std::rc::Rc;

pub use self::machine::{Helper, Machine, UNKNOWN_ADDRESS};
use super::Facts;
use super::endpoint::EndpointMove;
use super::rotation::Rotation;
use super::state::Attempt;
use super::view::ClusterView;
use crate::diagnostic::{Diagnostic, Result};
use crate::inventory::network::Tunnel;
use crate::inventory::{Host, Inventory, Version, versions};
use crate::shell::Script;

/// What the operator has agreed to lose.
#[derive(Clone, Copy, Debug, Default)]
pub struct Losses {
    pub delete_unmanaged_pods: bool,
    pub delete_local_data: bool,
}

pub struct Survey<'a> {
    pub inventory: &'a Inventory,
    /// Every control plane, and the selected hosts that answered.
    pub facts: BTreeMap<&'a str, Facts>,
    /// The hosts that the run may change.
    pub selected: BTreeSet<&'a str>,
    /// The control plane that runs kubectl, and init if there is no cluster yet.
    pub lead: &'a Host,
    pub control_planes: Vec<&'a Host>,
    /// The hosts that still run etcd's service, though the inventory no longer gives them a member.
    pub etcd_leavers: Vec<&'a Host>,
    /// The cluster as it was when the run began.
    pub view: Option<Rc<ClusterView>>,
    /// etcd's members and their data, if the command repairs them and had reason to look.
    pub etcd: Option<super::etcd::Etcd>,
    /// The images in each local archive.
    pub archives: BTreeMap<PathBuf, Vec<String>>,
    /// The offline bundle, which replaces all downloads.
    pub bundle: Option<Rc<super::bundle::Bundle>>,
    pub losses: Losses,
    /// Removed hosts that the operator wants back.
    pub rejoining: Vec<String>,
    /// Whether a selected host is still to become a node.
    pub is_growing: bool,
    /// Set when no host is reached, so that secrets are placeholders.
    pub is_offline: bool,
    /// Asks kubeadm for its images. It is the same for every host, and costly to write.
    pub image_listing: OnceCell<Result<Script>>,
    /// The id and the secret of the token with which the run's workers join.
    pub workers_token: OnceCell<(String, String)>,
    known: Known,
}

/// Answers that every host asks for, and that are worked out once.
#[derive(Default)]
struct Known {
    rotation: OnceCell<Result<Option<Rotation>>>,
    endpoint_move: OnceCell<Result<Option<EndpointMove>>>,
    has_moving_node: OnceCell<bool>,
    tunnel: OnceCell<Tunnel>,
    absent_control_planes: OnceCell<Vec<(String, IpAddr)>>,
}

impl<'a> Survey<'a> {
    pub fn new(
        inventory: &'a Inventory,
        facts: BTreeMap<&'a str, Facts>,
        selected: &[&'a Host],
    ) -> Result<Self> {
        let control_planes: Vec<&Host> = inventory.control_planes().collect();
        let rank = |host: &&&Host| match facts.get(host.name.as_str()) {
            Some(facts) if facts.is_node() => 0,
            Some(facts) if facts.has_staged_backup() => 1,
            Some(facts) if facts.evidence.attempt == Attempt::Init => 2,
            Some(_) => 3,
            None => 4,
        };
        let lead =
            *control_planes.iter().min_by_key(rank).ok_or_else(|| Diagnostic::new("no control plane"))?;
        let is_new = |host: &&Host| facts.get(host.name.as_str()).is_some_and(|facts| !facts.is_node());
        let is_growing = selected.iter().any(|host| is_new(host) && !host.is_dedicated_etcd());
        let selected =
            selected.iter().map(|host| host.name.as_str()).filter(|name| facts.contains_key(name)).collect();
        let has_member = |host: &&Host| facts.get(host.name.as_str()).is_some_and(Facts::runs_etcd_service);
        let others = inventory.hosts.values().filter(|host| !inventory.holds_etcd(host));
        let etcd_leavers =
            others.filter(|host| inventory.cluster.etcd.is_service() && has_member(host)).collect();
        let (view, archives, losses, rejoining) = Default::default();
        Ok(Self {
            inventory,
            facts,
            selected,
            lead,
            control_planes,
            etcd_leavers,
            view,
            archives,
            etcd: None,
            bundle: None,
            losses,
            rejoining,
            is_growing,
            is_offline: false,
            image_listing: OnceCell::new(),
            workers_token: OnceCell::new(),
            known: Known::default(),
        })
    }

    /// With the cluster as `lead`'s API shows it. What was worked out from an earlier view is forgotten.
    pub fn seen_through(self, lead: &'a Host, view: Option<Rc<ClusterView>>) -> Self {
        Self { lead, view, known: Known::default(), ..self }
    }

    /// With what the operator has given or allowed for the run.
    pub fn given(
        self,
        bundle: Option<Rc<super::bundle::Bundle>>,
        losses: Losses,
        rejoining: &[String],
    ) -> Self {
        Self { bundle, losses, rejoining: rejoining.into(), ..self }
    }

    pub fn with_archives(self, archives: BTreeMap<PathBuf, Vec<String>>) -> Self {
        Self { archives, ..self }
    }

    pub fn with_etcd(self, etcd: super::etcd::Etcd) -> Self {
        Self { etcd: Some(etcd), ..self }
    }

    /// A blank cluster whose hosts are not asked.
    pub fn offline(inventory: &'a Inventory, selected: &[&'a Host]) -> Result<Self> {
        let facts = inventory.hosts.values().map(|host| (host.name.as_str(), Facts::default())).collect();
        Ok(Self { is_offline: true, ..Self::new(inventory, facts, selected)? })
    }

    pub fn machine(&self, host: &'a Host) -> Option<Machine<'_>> {
        Some(Machine {
            inventory: self.inventory,
            survey: self,
            host,
            facts: self.facts.get(host.name.as_str())?,
        })
    }

    /// Every host whose facts are known, in the inventory's order.
    pub fn machines(&self) -> impl Iterator<Item = Machine<'_>> {
        self.inventory.hosts.values().filter_map(|host| self.machine(host))
    }

    pub fn control_plane_machines(&self) -> impl Iterator<Item = Machine<'_>> {
        self.control_planes.iter().filter_map(|host| self.machine(host))
    }

    /// The cluster's control planes that the inventory lacks, or that SSH does not reach.
    pub fn absent_control_planes(&self) -> &[(String, IpAddr)] {
        self.known.absent_control_planes.get_or_init(|| {
            let Some(view) = &self.view else { return Vec::new() };
            let is_absent = |name: &str| {
                let mut gone =
                    view.removed_hosts().chain(self.inventory.forgotten.iter().map(String::as_str));
                !self.facts.contains_key(name) && gone.all(|other| other != name)
            };
            let planes = view.nodes().filter(|node| node.is_control_plane() && is_absent(node.name()));
            planes.filter_map(|node| Some((node.name().into(), *node.addresses().first()?))).collect()
        })
    }

    /// Every control plane that a node's failover must list, with its address.
    pub fn api_servers(&self) -> impl Iterator<Item = (&str, IpAddr)> {
        let absent = self.absent_control_planes().iter().map(|(name, address)| (name.as_str(), *address));
        self.control_plane_machines().map(|plane| (plane.name(), plane.address())).chain(absent)
    }

    /// Whether there is a cluster and its API does not answer, so that `api_servers` may lack some.
    pub fn is_api_down(&self) -> bool {
        self.view.is_none() && self.has_cluster()
    }

    /// The hosts that hold etcd, or will. Those that are to leave it come last.
    pub fn etcd_machines(&self) -> impl Iterator<Item = Machine<'_>> {
        let hosts = self.inventory.etcd_members().chain(self.etcd_leavers.iter().copied());
        hosts.filter_map(|host| self.machine(host))
    }

    /// Of the hosts of an etcd that kubeadm does not manage, the one that has the data or else starts it.
    pub fn first_etcd(&self) -> Option<Machine<'_>> {
        let has_data = |machine: &Machine| {
            if machine.runs_etcd_pod() { machine.facts.is_node() } else { machine.facts.runs_etcd_service() }
        };
        let is_own = !self.inventory.has_stacked_etcd();
        let own = self.etcd_machines().filter(|machine| is_own && !machine.is_leaving_etcd());
        own.min_by_key(|machine| (!has_data(machine), !machine.facts.has_staged_backup()))
    }

    pub fn selected_machines(&self) -> impl Iterator<Item = Machine<'_>> {
        self.machines().filter(Machine::is_selected)
    }

    /// The control planes and etcd hosts.
    pub fn state_holders(&self) -> impl Iterator<Item = Machine<'_>> {
        self.machines().filter(Machine::holds_cluster_state)
    }

    /// Of a program or add-on. A bundle has the default of the kprov that made it.
    pub fn default_version(&self, name: &str) -> Version {
        let component = versions::of(name);
        let (default, marker) =
            (component.default_for(self.inventory.cluster.minor()), &component.bundled_as);
        let names =
            self.bundle.iter().flat_map(|bundle| bundle.index.files.keys().chain(bundle.index.images.keys()));
        let bundled = names.filter_map(|name| Version::find_in(name.split_once(marker.as_deref()?)?.1));
        bundled.max_by_key(|version| (*version == default, *version)).unwrap_or(default)
    }

    /// The names of the images in the bundle and in the hosts' archives.
    pub fn local_images(&self) -> impl Iterator<Item = &String> {
        self.bundle
            .iter()
            .flat_map(|bundle| bundle.index.images.keys())
            .chain(self.archives.values().flatten())
    }

    /// The inventory's, or else what the hosts have. A new cluster gets VXLAN.
    pub fn tunnel(&self) -> Tunnel {
        let live = || {
            self.control_plane_machines().chain(self.machines()).find_map(|machine| machine.facts.tunnel())
        };
        *self
            .known
            .tunnel
            .get_or_init(|| self.inventory.network.tunnel.or_else(live).unwrap_or(Tunnel::Vxlan))
    }

    /// `None` also while the API is down.
    pub fn endpoint_move(&self) -> Result<Option<&EndpointMove>> {
        let find = || self.view.as_ref().map_or(Ok(None), |view| EndpointMove::of(self.inventory, view));
        self.known.endpoint_move.get_or_init(find).as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    pub fn rotation(&self) -> Result<Option<&Rotation>> {
        self.known
            .rotation
            .get_or_init(|| Rotation::of(self))
            .as_ref()
            .map(Option::as_ref)
            .map_err(Clone::clone)
    }

    pub fn node(&self, name: &str) -> Option<super::view::Node<'_>> {
        self.view.as_ref()?.node(name)
    }

    /// None while the API does not answer.
    pub fn nodes(&self) -> impl Iterator<Item = super::view::Node<'_>> {
        self.view.iter().flat_map(|view| view.nodes())
    }

    pub fn has_cluster(&self) -> bool {
        self.machine(self.lead).is_some_and(|lead| lead.facts.is_node())
    }

    /// Defines `kube`: kubectl against the lead's own API server, writing no cache on the host.
    pub fn kubectl(&self) -> Script {
        self.machine(self.lead).map(|lead| lead.kubectl()).unwrap_or_default()
    }
}
