//! The `[network]` table.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::values::{Endpoint, Subnet};

#[derive(Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    pub plugin: Plugin,
    pub pod_subnets: Vec<Subnet>,
    pub service_subnets: Vec<Subnet>,
    pub node_prefix: Option<u8>,
    pub node_prefix_ipv6: Option<u8>,
    pub kube_proxy: KubeProxy,
}

impl Default for Network {
    fn default() -> Self {
        let subnet = |second| vec![Subnet(IpNet::new_assert(Ipv4Addr::new(10, second, 0, 0).into(), 16))];
        Self {
            plugin: Plugin::Bridge,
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

    /// kubeadm gives the DNS Service the tenth address of the first service range.
    pub fn dns_address(&self) -> Option<IpAddr> {
        match self.service_ranges().next()? {
            IpNet::V4(range) => range.hosts().nth(9).map(IpAddr::V4),
            IpNet::V6(range) => range.hosts().nth(10).map(IpAddr::V6),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Plugin {
    Bridge,
    None,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct KubeProxy {
    pub enabled: bool,
    pub mode: ProxyMode,
    pub strict_arp: Option<bool>,
    pub metrics_address: Option<Endpoint>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProxyMode {
    Iptables,
    Ipvs,
    Nftables,
}
