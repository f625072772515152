//! The inventory and the facts of all hosts together: what a run decides from.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::rc::Rc;

use super::view::ClusterView;
use super::{Facts, Membership, paths};
use crate::diagnostic::{Diagnostic, Result};
use crate::inventory::Inventory;
use crate::inventory::host::Host;
use crate::shell::Script;

pub struct Survey<'a> {
    pub inventory: &'a Inventory,
    /// Every control plane, and the selected hosts that answered.
    pub facts: BTreeMap<&'a str, Facts>,
    /// The hosts that the run may change.
    pub selected: BTreeSet<&'a str>,
    /// The control plane that runs kubectl, and init if there is no cluster yet.
    pub lead: &'a Host,
    pub control_planes: Vec<&'a Host>,
    /// The cluster as it was when the run began.
    pub view: Option<Rc<ClusterView>>,
    /// The images in each local archive.
    pub archives: BTreeMap<PathBuf, Vec<String>>,
    /// Whether a selected host is still to become a node.
    pub is_growing: bool,
    /// Set when no host is reached, so that secrets are placeholders.
    pub is_offline: bool,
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
            Some(facts) if facts.seen.text(paths::BUILDING) == "init" => 1,
            _ => 2,
        };
        let lead =
            *control_planes.iter().min_by_key(rank).ok_or_else(|| Diagnostic::new("no control plane"))?;
        let selected = selected.iter().map(|host| host.name.as_str());
        let selected: BTreeSet<&str> = selected.filter(|name| facts.contains_key(name)).collect();
        let is_growing = selected.iter().any(|name| facts.get(name).is_some_and(|facts| !facts.is_node()));
        let (view, archives) = Default::default();
        Ok(Self {
            inventory,
            facts,
            selected,
            lead,
            control_planes,
            view,
            archives,
            is_growing,
            is_offline: false,
        })
    }

    /// A blank cluster whose hosts are not asked.
    pub fn offline(inventory: &'a Inventory, selected: &[&'a Host]) -> Result<Self> {
        let facts = inventory.hosts.values().map(|host| (host.name.as_str(), Facts::default())).collect();
        Ok(Self { is_offline: true, ..Self::new(inventory, facts, selected)? })
    }

    pub fn site(&self, host: &'a Host) -> Option<Site<'_>> {
        Some(Site {
            inventory: self.inventory,
            survey: self,
            host,
            facts: self.facts.get(host.name.as_str())?,
        })
    }

    /// Every host whose facts are known, in the inventory's order.
    pub fn sites(&self) -> impl Iterator<Item = Site<'_>> {
        self.inventory.hosts.values().filter_map(|host| self.site(host))
    }

    pub fn control_plane_sites(&self) -> impl Iterator<Item = Site<'_>> {
        self.control_planes.iter().filter_map(|host| self.site(host))
    }

    pub fn selected_sites(&self) -> impl Iterator<Item = Site<'_>> {
        self.sites().filter(Site::is_selected)
    }

    pub fn has_cluster(&self) -> bool {
        self.site(self.lead).is_some_and(|lead| lead.facts.is_node())
    }

    /// Defines `kube`: kubectl against the lead's own API server, writing no cache on the host.
    pub fn kubectl(&self) -> Script {
        self.site(self.lead).map(|lead| lead.kubectl()).unwrap_or_default()
    }
}

/// One host, with all that a resource may know about it.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub inventory: &'a Inventory,
    pub survey: &'a Survey<'a>,
    pub host: &'a Host,
    pub facts: &'a Facts,
}

impl<'a> Site<'a> {
    pub fn name(&self) -> &'a str {
        &self.host.name
    }

    pub fn is_selected(&self) -> bool {
        self.survey.selected.contains(self.name())
    }

    pub fn is_lead(&self) -> bool {
        self.name() == self.survey.lead.name
    }

    pub fn is_live(&self) -> bool {
        self.facts.membership == Membership::Member
    }

    /// For each of the cluster's IP families: is it IPv6, and the node's address in it, if one is known.
    pub fn known_addresses(&self) -> impl Iterator<Item = (bool, Option<IpAddr>)> {
        let families = self.inventory.network.service_ranges().map(|range| range.addr().is_ipv6());
        families.zip([self.host.address, self.host.secondary_address]).map(|(ipv6, written)| {
            (ipv6, written.map(|address| address.0).or_else(|| self.facts.default_address(ipv6)))
        })
    }

    /// Preflight refuses a host with an unknown address, so only `render` shows the placeholders.
    pub fn addresses(&self) -> Vec<IpAddr> {
        let placeholder = |ipv6| match ipv6 {
            true => Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 0xffff).into(),
            false => IpAddr::from(Ipv4Addr::new(203, 0, 113, 254)),
        };
        self.known_addresses().map(|(ipv6, address)| address.unwrap_or_else(|| placeholder(ipv6))).collect()
    }

    pub fn address(&self) -> IpAddr {
        self.addresses().first().copied().unwrap_or(Ipv4Addr::UNSPECIFIED.into())
    }

    pub fn api_server(&self) -> String {
        format!("https://{}", SocketAddr::new(self.address(), self.inventory.cluster.api_port()))
    }

    pub fn kubectl(&self) -> Script {
        let define = r#"kube() {
            NO_PROXY='*' kubectl --kubeconfig /etc/kubernetes/admin.conf --server "$server" --cache-dir /dev/null -n kube-system "$@"
        }"#;
        Script::new(define).with("server", self.api_server())
    }

    /// Addresses that must not go through the HTTP proxy are added to the operator's list.
    pub fn proxy_variables(&self) -> Result<Vec<(&'static str, String)>> {
        let (proxy, network) = (&self.host.proxy, &self.inventory.network);
        let mut variables = Vec::new();
        for (name, url) in [("http_proxy", &proxy.http), ("https_proxy", &proxy.https)] {
            if let Some(url) = url {
                variables.push((name, url.reveal()?));
            }
        }
        if !variables.is_empty() {
            let cluster = &self.inventory.cluster;
            let direct = ["localhost", "127.0.0.1", "::1", ".svc"].map(String::from).into_iter();
            let direct = direct.chain([
                format!(".{}", cluster.domain()),
                cluster.endpoint().host,
                self.address().to_string(),
            ]);
            let direct = direct
                .chain(network.pod_ranges().chain(network.service_ranges()).map(|range| range.to_string()));
            let direct: Vec<String> = direct.chain(proxy.no_proxy.iter().map(ToString::to_string)).collect();
            variables.push(("no_proxy", direct.join(",")));
        }
        Ok(variables)
    }

    /// Exports the proxy variables, for a script that downloads.
    pub fn proxy_exports(&self) -> Result<Script> {
        let variables = self.proxy_variables()?.into_iter();
        Ok(variables.fold(Script::default(), |script, (name, value)| script.exporting(name, value)))
    }
}
