//! The inventory: TOML and JSON files, checked whole and folded into settings for each host.

pub mod add_on;
mod architecture;
pub mod certificates;
pub mod cidrs;
pub mod cluster;
pub mod control_plane;
pub mod coredns;
mod decode;
pub mod flags;
mod hardening;
pub mod host;
pub mod include;
mod json;
pub mod layers;
pub mod local;
mod merging;
pub mod network;
pub mod patch;
pub mod patching;
pub mod playbook;
mod requires;
pub mod rollout;
pub mod routing;
mod rules;
pub mod schema;
mod secret_command;
pub mod select;
pub mod selector;
pub mod shape;
pub mod sources;
pub mod ssh;
pub mod system;
pub mod taint;
mod text_file;
mod tree;
pub mod values;
pub mod versions;
pub mod vocabulary;
mod written;

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use indexmap::IndexMap;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use self::cluster::Cluster;
pub use self::host::Host;
use self::include::Files;
use self::layers::Layer;
use self::network::Network;
pub use self::patch::Target;
pub use self::text_file::read_text;
pub use self::tree::TomlNode;
pub use self::values::Version;
use self::values::Word;
use crate::diagnostic::{Diagnostic, Findings, Location, Result};

const FORMAT: u32 = 1;
const MANUAL: &str = "docs/inventory.md";
const MAX_ERRORS: usize = 200;

#[derive(Debug, Serialize)]
pub struct Inventory {
    pub cluster: Cluster,
    pub network: Network,
    pub addons: IndexMap<String, add_on::AddOnSettings>,
    pub hosts: IndexMap<String, Host>,
    /// The `[all]` layer alone, which is all that may reach what the cluster shares.
    #[serde(skip)]
    pub shared: Host,
    #[serde(skip)]
    pub forgotten: Vec<String>,
    /// Whether its Kubernetes is only a stop on the way to the version that the file names.
    #[serde(skip)]
    pub is_waypoint: bool,
    /// Positions in `hosts`, kept since every host's files depend on them.
    #[serde(skip)]
    etcd_hosts: Vec<usize>,
    #[serde(skip)]
    etcd_members: Vec<usize>,
    #[serde(skip)]
    layers: BTreeMap<String, Rc<Layer>>,
    #[serde(skip)]
    tree: TomlNode,
    #[serde(skip)]
    files: Files,
}

/// The top level. Each table in it is decoded apart, so that a mistake in one hides nothing in another.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Outline {
    /// Each file's own has been taken out. It stands here so that a hint can name it.
    #[serde(rename = "include")]
    _include: IgnoredAny,
    #[serde(rename = "requires")]
    _requires: IgnoredAny,
    #[serde(rename = "cluster")]
    _cluster: IgnoredAny,
    #[serde(rename = "network")]
    _network: IgnoredAny,
    #[serde(rename = "addons")]
    _addons: BTreeMap<String, IgnoredAny>,
    #[serde(rename = "all")]
    _all: IgnoredAny,
    #[serde(rename = "roles")]
    _roles: BTreeMap<String, IgnoredAny>,
    #[serde(rename = "groups")]
    _groups: BTreeMap<Word, IgnoredAny>,
    #[serde(rename = "hosts")]
    _hosts: BTreeMap<String, IgnoredAny>,
}

impl Inventory {
    /// Returns as much as could be read. It is fit for use only if `findings` gained no error.
    pub fn load(path: &Path, findings: &mut Findings) -> Option<Self> {
        let text = read_text(path).map_err(|error| findings.error(error)).ok()?;
        Self::from_text(&text, path, findings)
    }

    /// As if `text` stood at `path`.
    pub fn from_text(text: &str, path: &Path, findings: &mut Findings) -> Option<Self> {
        let mut files = Files::read(text, path, findings)?;
        let tree = files.merge(findings)?;
        Self::from_tree(tree, files, |_| {}, findings)
    }

    /// The same files with what `edit` does to `[cluster]`, `[network]` and the add-ons, checked again.
    pub fn edited(&self, edit: impl FnOnce(&mut Self), findings: &mut Findings) -> Option<Self> {
        Self::from_tree(self.tree.clone(), self.files.clone(), edit, findings)
    }

    fn from_tree(
        tree: TomlNode,
        files: Files,
        edit: impl FnOnce(&mut Self),
        findings: &mut Findings,
    ) -> Option<Self> {
        let mut sound = tree.clone();
        sound.decode::<Outline>("", findings)?;
        let mut table = |key: &str| sound.remove(&[key]).unwrap_or(tree.blank());
        let cluster = table("cluster").decode("cluster", findings).unwrap_or_default();
        let network = table("network").decode("network", findings).unwrap_or_default();
        let addons = add_on::decode(&table("addons"), findings);
        let mut named = vec![("all".to_owned(), table("all"))];
        for kind in ["roles", "groups", "hosts"] {
            named.extend(table(kind).entries().map(|(name, node)| (format!("{kind}.{name}"), node.clone())));
        }
        let layers = named
            .into_iter()
            .map(|(name, node)| (name.clone(), Rc::new(Layer::decode(name, node, findings))))
            .collect();
        let (hosts, shared, forgotten, etcd_hosts, etcd_members) = Default::default();
        let mut inventory = Self {
            cluster,
            network,
            addons,
            hosts,
            shared,
            forgotten,
            is_waypoint: false,
            etcd_hosts,
            etcd_members,
            layers,
            tree,
            files,
        };
        edit(&mut inventory);
        let names =
            || inventory.tree.get(&["hosts"]).into_iter().flat_map(TomlNode::entries).map(|(name, _)| name);
        let bytes = names().flat_map(|name| inventory.layers_of(name)).map(|layer| layer.bytes).sum();
        let refuse = |error: Diagnostic| findings.error(error.at(inventory.locate(&["hosts"])));
        crate::limits::check_bytes_of_all_hosts(bytes).map_err(refuse).ok()?;
        inventory.shared = inventory.fold("", findings);
        inventory.hosts = names().map(|name| (name.clone(), inventory.fold(name, findings))).collect();
        inventory.find_etcd_hosts();
        playbook::hooks::load(&mut inventory, findings);
        rules::check(&inventory, findings);
        Some(inventory)
    }

    fn fold(&self, name: &str, findings: &mut Findings) -> Host {
        let (mut settings, patches) = layers::fold(self.tree.blank(), &self.layers_of(name));
        let mut host: Host = settings.decode(&format!("hosts.{name}"), findings).unwrap_or_default();
        host.name = name.into();
        host.patches = patches;
        host.taints = taint::keep_latest(host.taints);
        host.registration_taints = taint::keep_latest(host.registration_taints);
        let address = host.address.and_then(|address| address.0.to_string().try_into().ok());
        host.ssh.host = host.ssh.host.or(address);
        host
    }

    /// The layers that apply to a host, widest first.
    pub fn layers_of(&self, host: &str) -> Vec<Rc<Layer>> {
        let own = format!("hosts.{host}");
        let mut names = vec!["all".to_owned()];
        for kind in ["roles", "groups"] {
            let listed = self.layers.get(&own).and_then(|layer| layer.settings.get(&[kind]));
            let listed = listed.into_iter().flat_map(TomlNode::items).map(TomlNode::to_json);
            names.extend(listed.map(|name| format!("{kind}.{}", name.as_str().unwrap_or_default())));
        }
        names.push(own);
        let names: indexmap::IndexSet<String> = names.into_iter().collect();
        names.iter().filter_map(|name| self.layers.get(name).cloned()).collect()
    }

    pub fn host(&self, name: &str) -> Result<&Host> {
        self.hosts.get(name).ok_or_else(|| {
            Diagnostic::new(format!("the inventory has no host `{name}`"))
                .suggest(name, self.hosts.keys().map(String::as_str))
        })
    }

    pub fn control_planes(&self) -> impl Iterator<Item = &Host> {
        self.hosts.values().filter(|host| host.is_control_plane())
    }

    fn find_etcd_hosts(&mut self) {
        self.etcd_hosts = (0..self.hosts.len()).filter(|index| self.hosts[*index].has_etcd_role()).collect();
        self.etcd_members =
            (0..self.hosts.len()).filter(|index| self.holds_etcd(&self.hosts[*index])).collect();
    }

    /// Goes on as if these hosts were not listed. A restore does so with those that are gone.
    pub fn forget(&mut self, names: &[String]) {
        self.hosts.retain(|name, _| !names.contains(name));
        self.forgotten = names.to_vec();
        self.find_etcd_hosts();
    }

    pub fn etcd_hosts(&self) -> impl Iterator<Item = &Host> {
        self.etcd_hosts.iter().filter_map(|index| Some(self.hosts.get_index(*index)?.1))
    }

    /// Whether etcd runs on the control planes, under kubeadm.
    pub fn has_stacked_etcd(&self) -> bool {
        let etcd = &self.cluster.etcd;
        etcd.external.is_none() && !etcd.is_service() && self.etcd_hosts().all(Host::is_control_plane)
    }

    pub fn holds_etcd(&self, host: &Host) -> bool {
        host.has_etcd_role()
            || host.is_control_plane() && self.cluster.etcd.external.is_none() && self.etcd_hosts.is_empty()
    }

    pub fn etcd_members(&self) -> impl Iterator<Item = &Host> {
        self.etcd_members.iter().filter_map(|index| Some(self.hosts.get_index(*index)?.1))
    }

    pub fn runs_pod(&self, host: &Host, pod: patch::Target) -> bool {
        match pod {
            patch::Target::Etcd => self.holds_etcd(host) && !self.cluster.etcd.is_service(),
            _ => host.is_control_plane(),
        }
    }

    /// The path on the operator's machine that the text at `key` names.
    pub fn resolve(&self, key: &[&str]) -> std::path::PathBuf {
        let node = self.tree.nearest(key);
        node.source.resolve(node.text().unwrap_or_default())
    }

    /// `cluster.skip_phases`, and the phases that other keys turn off.
    pub fn skipped_phases(&self) -> impl Iterator<Item = &str> {
        let implied = (!self.network.kube_proxy.enabled).then_some("addon/kube-proxy");
        self.cluster.skip_phases.iter().map(|phase| &**phase).chain(implied)
    }

    /// Whether the cluster has kubeadm's add-on of that name.
    pub fn runs_kubeadms(&self, add_on: &str) -> bool {
        !self.skipped_phases().any(|phase| phase == "addon" || phase.strip_prefix("addon/") == Some(add_on))
    }

    /// Whether an add-on needs Helm. Of the catalogue's, all but these do.
    pub fn has_charts(&self) -> bool {
        let is_chart = |(name, add_on): (&String, &add_on::AddOnSettings)| {
            add_on.manifest.is_none()
                && (add_on.chart.is_some()
                    || ![
                        "node-local-dns",
                        "local-path-storage",
                        "multus",
                        "kube-network-policies",
                        "gateway-api",
                        // Only as the pod network.
                        "calico",
                    ]
                    .contains(&name.as_str()))
        };
        let network =
            self.network.plugin.add_on().filter(|name| *name != "calico" || !self.keeps_in_place(name));
        network.is_some() || self.addons.iter().any(is_chart)
    }

    /// Gives the pod network or one of the catalogue's add-ons this version.
    pub fn pin_add_on(&mut self, name: &str, version: Version) {
        let text = version.to_string().try_into().ok();
        match self.addons.get_mut(name) {
            _ if self.network.plugin.add_on() == Some(name) && self.network.version.is_some() => {
                self.network.version = Some(version)
            }
            settings => settings.into_iter().for_each(|settings| settings.version = text.clone()),
        }
    }

    pub fn keeps_in_place(&self, add_on: &str) -> bool {
        self.addons.get(add_on).is_some_and(|settings| settings.in_place)
    }

    /// The address at which pods ask for names.
    pub fn pod_dns_address(&self) -> Option<std::net::IpAddr> {
        let cache = self
            .addons
            .get("node-local-dns")
            .filter(|add_on| add_on.is_from_catalogue() && !self.network.can_intercept_dns());
        let address = |cache: &add_on::AddOnSettings| {
            cache
                .values
                .get("address")
                .and_then(|text| text.as_str())
                .unwrap_or(self.network.default_dns_cache())
                .parse()
                .ok()
        };
        cache.map_or(self.network.dns_address(), address)
    }

    pub fn has_self_joining_group(&self) -> bool {
        self.layers
            .values()
            .any(|layer| layer.settings.get(&["self_joining"]).is_some_and(|node| node.to_json() == true))
    }

    pub fn has_group(&self, name: &str) -> bool {
        self.layers.contains_key(&format!("groups.{name}"))
    }

    /// The group's own `max_unavailable`. A host has only that of its last group.
    pub fn max_unavailable(&self, group: &str) -> Option<values::Share> {
        let written = self.layers.get(&format!("groups.{group}"))?.settings.get(&["max_unavailable"])?;
        serde_json::from_value(written.to_json()).ok()
    }

    /// Adds a worker that has only the settings of `group`, to stand for the nodes that join by themselves.
    pub fn add_stand_in(&mut self, group: &str) -> Result<&'static str> {
        const NAME: &str = host::STAND_IN;
        let groups = self.layers.keys().filter_map(|name| name.strip_prefix("groups."));
        if !self.has_group(group) {
            return Err(
                Diagnostic::new(format!("the inventory has no [groups.{group}]")).suggest(group, groups)
            );
        }
        let (own, findings) = (format!("hosts.{NAME}"), &mut Findings::default());
        let text = format!("roles = ['worker']\ngroups = ['{group}']");
        let settings = tree::parse(&text, &self.tree.source, findings).unwrap_or(self.tree.blank());
        self.layers.insert(own.clone(), Rc::new(Layer::decode(own, settings, findings)));
        let host = self.fold(NAME, findings);
        if values::LabelValue::try_from(group.to_owned()).is_err() {
            return Err(Diagnostic::new(format!("`{group}` cannot be the value of a node's label"))
                .hint("rename the group"));
        }
        self.hosts.insert(NAME.into(), host);
        findings.errors.pop().map_or(Ok(NAME), Err)
    }

    pub fn file(&self) -> &str {
        &self.tree.source.file
    }

    /// Where a key is written, or else the nearest table that would hold it.
    pub fn locate(&self, path: &[&str]) -> Location {
        self.tree.nearest(path).location()
    }

    /// What each file writes at `path`, the including file last.
    pub fn in_each_file(&self, path: &[&str]) -> impl Iterator<Item = &TomlNode> {
        self.files.settings().filter_map(move |settings| settings.get(path))
    }

    /// What the included files write at `path`.
    pub fn included(&self, path: &[&str]) -> impl Iterator<Item = &TomlNode> {
        self.files.settings().rev().skip(1).filter_map(move |settings| settings.get(path))
    }

    pub fn is_written(&self, path: &[&str]) -> bool {
        self.tree.get(path).is_some()
    }

    /// Where the narrowest layer that gives a host this setting writes it.
    pub fn locate_setting(&self, host: &Host, path: &[&str]) -> Location {
        let layers = self.layers_of(&host.name);
        let written = layers.iter().rev().find_map(|layer| layer.settings.get(path));
        written.map_or_else(|| self.locate(&["hosts", &host.name]), TomlNode::location)
    }
}
