//! BGP, and the settings of Calico and MetalLB that have keys of their own.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::NonZeroU32;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::decode::invalid;
use super::local::Secret;
use super::values::{Address, Label};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Bgp {
    /// The nodes' AS number.
    pub asn: NonZeroU32,
    /// The routers, each by a name of your choice.
    #[serde(default)]
    pub peers: BTreeMap<Label, BgpPeer>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct BgpPeer {
    /// The router's address.
    pub address: Address,
    /// The router's AS number.
    pub asn: NonZeroU32,
    /// For TCP MD5.
    pub password: Option<Secret>,
    /// For an eBGP router that is not on the nodes' segment. Calico needs no such switch.
    #[serde(default)]
    pub multihop: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Calico {
    /// `"vxlan"` by default. IPIP and `"none"` turn BGP on between the nodes.
    pub encapsulation: Option<Encapsulation>,
    /// Announces the pod CIDRs to routers.
    pub bgp: Option<Bgp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Encapsulation {
    #[default]
    Vxlan,
    VxlanCrossSubnet,
    Ipip,
    IpipCrossSubnet,
    None,
}

impl Encapsulation {
    /// As Calico's operator spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Vxlan => "VXLAN",
            Self::VxlanCrossSubnet => "VXLANCrossSubnet",
            Self::Ipip => "IPIP",
            Self::IpipCrossSubnet => "IPIPCrossSubnet",
            Self::None => "None",
        }
    }
}

impl Calico {
    /// Only VXLAN does without BGP's routes.
    pub fn runs_bgp(&self) -> bool {
        self.bgp.is_some() || !self.encapsulation.unwrap_or_default().name().starts_with("VXLAN")
    }
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MetalLb {
    /// The addresses of LoadBalancer Services, by the pool's name.
    pub pools: BTreeMap<Label, Pool>,
    /// Announces the pools to routers. Without it they are announced by ARP and NDP.
    pub bgp: Option<Bgp>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pool {
    /// CIDRs, or ranges such as `"192.0.2.200-192.0.2.220"`.
    pub addresses: Vec<AddressRange>,
    /// `false` keeps it for the Services that ask for it.
    pub auto_assign: Option<bool>,
    /// `true` announces this pool by ARP and NDP though there is `bgp`.
    #[serde(default)]
    pub layer2: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(title = "CIDR or range", description = "")]
pub struct AddressRange {
    text: String,
    first: IpAddr,
    last: IpAddr,
}

impl AddressRange {
    pub fn overlaps(&self, first: IpAddr, last: IpAddr) -> bool {
        self.first <= last && first <= self.last
    }

    pub fn ends(&self) -> (IpAddr, IpAddr) {
        (self.first, self.last)
    }
}

impl TryFrom<String> for AddressRange {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let ends: Option<(IpAddr, IpAddr)> = match text.split_once('-') {
            Some((first, last)) => first.trim().parse().ok().zip(last.trim().parse().ok()),
            None => text.parse::<IpNet>().ok().map(|range| (range.network(), range.broadcast())),
        };
        match ends.filter(|(first, last)| first <= last && first.is_ipv6() == last.is_ipv6()) {
            Some((first, last)) => Ok(Self { text, first, last }),
            None => Err(invalid(
                format!("`{text}` is neither a CIDR nor a range"),
                "write `192.0.2.192/28`, or `192.0.2.200-192.0.2.220`",
            )),
        }
    }
}

impl From<AddressRange> for String {
    fn from(range: AddressRange) -> String {
        range.text
    }
}
