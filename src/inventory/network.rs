//! The `[network]` table.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::add_on::Values;
use super::routing::{Calico, MetalLb};
use super::values::{Address, Endpoint, Subnet, Version, Word};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Network {
    /// [The pod network](network.md). **Fixed**
    pub plugin: Plugin,
    /// How `bridge` [reaches other nodes](network.md#tunnels). A new cluster gets `"vxlan"`, and a live one keeps what it has.
    pub tunnel: Option<Tunnel>,
    /// The plugin's version.
    pub version: Option<Version>,
    /// Values for the plugin's chart.
    pub values: Values,
    /// Add-ons that are installed before the plugin, such as `gateway-api`.
    pub depends_on: Vec<Word>,
    /// With `plugin = "calico"`. See [BGP](load-balancers.md#calico).
    pub calico: Calico,
    /// With `addons.metallb`. See [load balancers](load-balancers.md#metallb).
    pub metallb: MetalLb,
    /// With `bridge` or `flannel`: verification passes though [nothing enforces the cluster's NetworkPolicies](network.md#networkpolicy).
    pub allow_unenforced_policies: bool,
    /// Adds Multus.
    pub multus: bool,
    /// By default the tenth Service address. Another one gets a Service `coredns` beside kubeadm's. **Fixed**
    pub dns_address: Option<Address>,
    /// One CIDR, or an IPv4 and an IPv6 CIDR for dual stack. **Fixed**
    pub pod_subnets: Vec<Subnet>,
    /// One CIDR, or an IPv4 and an IPv6 CIDR for dual stack. **Fixed**
    pub service_subnets: Vec<Subnet>,
    /// The size of a node's IPv4 pod CIDR; 24 by default. **Fixed**
    pub node_prefix: Option<u8>,
    /// The size of a node's IPv6 pod CIDR; 64 by default. **Fixed**
    pub node_prefix_ipv6: Option<u8>,
    pub kube_proxy: KubeProxy,
}

impl Default for Network {
    fn default() -> Self {
        let subnet = |second| vec![Subnet(IpNet::new_assert(Ipv4Addr::new(10, second, 0, 0).into(), 16))];
        Self {
            plugin: Plugin::Bridge,
            tunnel: None,
            version: None,
            values: Values::new(),
            depends_on: Vec::new(),
            calico: Calico::default(),
            metallb: MetalLb::default(),
            allow_unenforced_policies: false,
            multus: false,
            dns_address: None,
            pod_subnets: subnet(244),
            service_subnets: subnet(96),
            node_prefix: None,
            node_prefix_ipv6: None,
            kube_proxy: KubeProxy::default(),
        }
    }
}

impl Network {
    pub fn pod_ranges(&self) -> impl Iterator<Item = IpNet> {
        self.pod_subnets.iter().map(|subnet| subnet.0)
    }

    pub fn service_ranges(&self) -> impl Iterator<Item = IpNet> {
        self.service_subnets.iter().map(|subnet| subnet.0)
    }

    /// Of the Service `kubernetes`.
    pub fn api_address(&self) -> Option<IpAddr> {
        self.service_ranges()
            .next()
            .and_then(|range| range.hosts().find(|address| *address != range.network()))
    }

    pub fn has_ipv6(&self) -> bool {
        self.pod_ranges().any(|range| range.addr().is_ipv6())
    }

    /// The size of each node's share of `range`.
    pub fn node_prefix_in(&self, range: IpNet) -> u8 {
        match range {
            IpNet::V4(_) => self.node_prefix.unwrap_or(24),
            IpNet::V6(_) => self.node_prefix_ipv6.unwrap_or(64),
        }
    }

    /// Whether a cache on the node can answer at the DNS Service's own address.
    pub fn can_intercept_dns(&self) -> bool {
        self.kube_proxy.enabled && self.kube_proxy.mode == ProxyMode::Iptables
    }

    /// Where the node-local DNS cache listens by default. It must be of the DNS Service's IP family.
    pub fn default_dns_cache(&self) -> &'static str {
        if self.dns_address().is_some_and(|address| address.is_ipv6()) {
            "fd00:169:254:20::10"
        } else {
            "169.254.20.10"
        }
    }

    /// The DNS address, if it is not the one that kubeadm gives.
    pub fn own_dns_address(&self) -> Option<IpAddr> {
        self.dns_address().filter(|address| Some(*address) != self.kubeadm_dns_address())
    }

    pub fn dns_address(&self) -> Option<IpAddr> {
        self.dns_address.map(|address| address.0).or(self.kubeadm_dns_address())
    }

    /// kubeadm gives the DNS Service the tenth address of the first service range.
    pub fn kubeadm_dns_address(&self) -> Option<IpAddr> {
        match self.service_ranges().next()? {
            IpNet::V4(range) => range.hosts().nth(9).map(IpAddr::V4),
            IpNet::V6(range) => range.hosts().nth(10).map(IpAddr::V6),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Plugin {
    Bridge,
    Calico,
    Cilium,
    Flannel,
    KubeOvn,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Tunnel {
    Vxlan,
    Wireguard,
    None,
}

impl Plugin {
    pub fn ignores_policies(self) -> bool {
        matches!(self, Self::Bridge | Self::Flannel)
    }

    /// The name of the add-on that it is.
    pub fn add_on(self) -> Option<&'static str> {
        match self {
            Self::Calico => Some("calico"),
            Self::Cilium => Some("cilium"),
            Self::Flannel => Some("flannel"),
            Self::KubeOvn => Some("kube-ovn"),
            Self::Bridge | Self::None => None,
        }
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct KubeProxy {
    /// `false` skips its phase everywhere, and removes it from a live cluster.
    pub enabled: bool,
    /// For IPVS its modules are loaded. nftables needs 1.31.
    pub mode: ProxyMode,
    /// On by default with IPVS.
    pub strict_arp: Option<bool>,
    /// `IP[:PORT]`.
    pub metrics_address: Option<Endpoint>,
    /// The CIDRs on which node ports answer.
    pub node_port_addresses: Vec<Subnet>,
}

impl Default for KubeProxy {
    fn default() -> Self {
        Self {
            enabled: true,
            mode: ProxyMode::Iptables,
            strict_arp: None,
            metrics_address: None,
            node_port_addresses: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ProxyMode {
    Iptables,
    Ipvs,
    Nftables,
}
