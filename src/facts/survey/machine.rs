//! A machine: one host of the inventory, with its facts and the survey of the others.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use ipnet::IpNet;

use super::Survey;
use crate::diagnostic::Result;
use crate::document;
use crate::facts::{Facts, HostState, paths};
use crate::inventory::cluster::VipProvider;
use crate::inventory::host::{Architecture, ContainerRuntime};
use crate::inventory::local::Secret;
use crate::inventory::network::{Plugin, Tunnel};
use crate::inventory::system::Selinux;
use crate::inventory::{Host, Inventory, Target};
use crate::shell::Script;
use crate::text::https_url;

pub const UNKNOWN_ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(203, 0, 113, 254));

/// A package of the distribution that only some hosts need.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Helper {
    Apparmor,
    Haproxy,
    Keepalived,
    Age,
    Semanage,
    Wireguard,
}

#[derive(Clone, Copy)]
pub struct Machine<'a> {
    pub inventory: &'a Inventory,
    pub survey: &'a Survey<'a>,
    pub host: &'a Host,
    pub facts: &'a Facts,
}

impl<'a> Machine<'a> {
    pub fn name(&self) -> &'a str {
        &self.host.name
    }

    pub fn is_selected(&self) -> bool {
        self.survey.selected.contains(self.name())
    }

    pub fn is_lead(&self) -> bool {
        self.name() == self.survey.lead.name
    }

    pub fn is_provisioned(&self) -> bool {
        self.facts.state == HostState::Member
    }

    /// The host's own or, where it is not asked, the inventory's.
    pub fn architecture(&self) -> Architecture {
        self.facts.architecture().or(self.host.architecture).unwrap_or_default()
    }

    /// Whether it has a member of etcd, or is to get one.
    pub fn holds_etcd(&self) -> bool {
        self.inventory.holds_etcd(self.host) || self.is_leaving_etcd()
    }

    /// Whether it has a member that the inventory no longer gives it.
    pub fn is_leaving_etcd(&self) -> bool {
        self.survey.etcd_leavers.iter().any(|host| host.name == self.host.name)
    }

    /// Whether it is a node already, and is still to get its member.
    pub fn is_gaining_etcd(&self) -> bool {
        let is_wanted = self.inventory.cluster.etcd.is_service() && self.inventory.holds_etcd(self.host);
        is_wanted && self.facts.is_node() && !self.facts.runs_etcd_service()
    }

    pub fn holds_cluster_state(&self) -> bool {
        self.host.holds_cluster_state() || self.is_leaving_etcd()
    }

    pub fn runs_etcd_pod(&self) -> bool {
        self.inventory.runs_pod(self.host, Target::Etcd)
    }

    /// `None` on a host that runs nothing but etcd's service.
    pub fn runtime(&self) -> Option<ContainerRuntime> {
        (!self.host.is_dedicated_etcd() || self.runs_etcd_pod()).then_some(self.host.runtime)
    }

    /// The runtime that a node's pods run in. It differs from the inventory's while an edit of that is pending.
    pub fn running_runtime(&self) -> ContainerRuntime {
        let joined_as =
            document::from_yaml(&self.facts.seen.text(paths::KUBEADM_CONFIG), "").unwrap_or_default();
        match joined_as["nodeRegistration"]["criSocket"].as_str().filter(|_| self.facts.is_node()) {
            Some(socket) if socket.contains("crio") => ContainerRuntime::CriO,
            Some(_) => ContainerRuntime::Containerd,
            None => self.host.runtime,
        }
    }

    pub fn crictl(&self) -> Script {
        Script::new("crictl --runtime-endpoint").arg(self.running_runtime().socket())
    }

    /// Whether an upgrade left it between drain and uncordon.
    pub fn is_mid_upgrade(&self) -> bool {
        self.facts.seen.has(paths::TURN)
    }

    /// Whether its upgrade has begun, and its moved pods or its hook `after_uncordon` have yet to pass.
    pub fn is_settling(&self) -> bool {
        self.facts.seen.has(paths::SETTLING)
    }

    pub fn needs(&self, helper: Helper) -> bool {
        let cluster = &self.inventory.cluster;
        match helper {
            Helper::Apparmor => self.facts.has.apparmor,
            Helper::Haproxy => cluster.node_balancer && self.host.is_worker() && !self.facts.has.balancer_pod,
            Helper::Keepalived => {
                self.host.is_control_plane()
                    && cluster.virtual_ip.as_ref().is_some_and(|vip| vip.provider == VipProvider::Keepalived)
            }
            Helper::Age => self.host.holds_cluster_state() && !cluster.etcd.backup_recipients().is_empty(),
            Helper::Wireguard => {
                self.inventory.network.plugin == Plugin::Bridge
                    && self.survey.tunnel() == Tunnel::Wireguard
                    && !self.host.is_dedicated_etcd()
            }
            Helper::Semanage => self.is_confined() && self.runtime() == Some(ContainerRuntime::CriO),
        }
    }

    /// Whether SELinux will confine what kprov starts.
    pub fn is_confined(&self) -> bool {
        self.host.selinux == Selinux::Enforcing
            || self.host.selinux == Selinux::Keep && self.facts.has.selinux
    }

    /// The interface of the node's address. Only `render` does not know it.
    pub fn interface(&self) -> &'a str {
        self.facts.interface_at(self.address()).unwrap_or("eth0")
    }

    /// For each of the cluster's IP families: is it IPv6, and the node's address in it, if one is known.
    pub fn known_addresses(&self) -> impl Iterator<Item = (bool, Option<IpAddr>)> {
        let families = self.inventory.network.service_ranges().map(|range| range.addr().is_ipv6());
        families.zip([self.host.address, self.host.secondary_address]).map(|(ipv6, written)| {
            (ipv6, written.map(|address| address.0).or_else(|| self.found_address(ipv6)))
        })
    }

    /// Preflight refuses a host with an unknown address, so only `render` shows the placeholders.
    pub fn addresses(&self) -> Vec<IpAddr> {
        let placeholder = |ipv6| match ipv6 {
            true => Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 0xffff).into(),
            false => UNKNOWN_ADDRESS,
        };
        self.known_addresses().map(|(ipv6, address)| address.unwrap_or_else(|| placeholder(ipv6))).collect()
    }

    pub fn address(&self) -> IpAddr {
        self.addresses().first().copied().unwrap_or(Ipv4Addr::UNSPECIFIED.into())
    }

    /// How long anything may take to become healthy.
    pub fn timeout(&self) -> Duration {
        self.inventory.cluster.rollout.timeout()
    }

    pub fn api_server(&self) -> String {
        https_url(self.address(), self.inventory.cluster.api_port())
    }

    /// Defines `kube`, which gives up after `$seconds` if that is set.
    pub fn kubectl(&self) -> Script {
        sh!("kube").with("server", self.api_server())
    }

    /// Defines `kube` with the kubelet's credentials and its way to the API, which a worker has too.
    pub fn kubectl_as_kubelet(&self) -> Script {
        Script::new(
            r#"kube() { NO_PROXY='*' kubectl --kubeconfig /etc/kubernetes/kubelet.conf --cache-dir /dev/null "$@"; }"#,
        )
    }

    /// The virtual IP and the other hosts' listed addresses. Neighbours are joined into CIDRs, to keep the list short.
    fn addresses_of_peers(&self) -> impl Iterator<Item = String> {
        let peers = self.inventory.hosts.values().filter(|host| host.name != self.host.name);
        let listed = peers.flat_map(|host| [host.address, host.secondary_address]).flatten();
        let virtual_ip = self.inventory.cluster.virtual_ip.as_ref().map(|vip| vip.address);
        let addresses: Vec<IpNet> =
            virtual_ip.into_iter().chain(listed).map(|address| address.0.into()).collect();
        let is_single = |range: &IpNet| range.prefix_len() == range.max_prefix_len();
        IpNet::aggregate(&addresses)
            .into_iter()
            .map(move |range| if is_single(&range) { range.addr().to_string() } else { range.to_string() })
    }

    /// Addresses that must not go through the HTTP proxy are added to the operator's list.
    pub fn proxy_variables(&self) -> Result<Vec<(&'static str, String)>> {
        let (proxy, network) = (&self.host.proxy, &self.inventory.network);
        let mut variables = Vec::new();
        for (name, url) in [("http_proxy", &proxy.http), ("https_proxy", &proxy.https)] {
            if let Some(url) = url {
                let is_withheld = self.survey.is_offline && matches!(url, Secret::Command(_));
                variables.push((name, if is_withheld { crate::secret::MASK.into() } else { url.reveal()? }));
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
            let direct = direct.chain(proxy.no_proxy.iter().map(ToString::to_string));
            // They come before `localhost`, which is how the part that follows membership is told from the rest.
            let direct: Vec<String> = self.addresses_of_peers().chain(direct).collect();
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
