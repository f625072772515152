//! The `[cluster.coredns]` table.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::*;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CoreDns {
    /// In place of the nodes' resolvers. See [CoreDNS](addons.md#coredns).
    pub upstreams: Vec<Address>,
    /// Name servers by zone.
    pub stub_zones: BTreeMap<Domain, Vec<Address>>,
    /// How many pods; kubeadm's 2 by default.
    pub replicas: Option<NonZeroU16>,
    /// Fixed answers: the addresses of each name.
    pub hosts: BTreeMap<Domain, Vec<Address>>,
    /// A question for the name on the left is answered as one for the name on the right.
    pub rewrites: BTreeMap<Domain, Domain>,
    /// How CoreDNS asks the upstream servers.
    pub forward: Forward,
    /// More directives for the zone `.`, in the Corefile's own words, such as `"k8s_external example.org"`.
    pub plugins: Vec<Directives>,
    /// Its pods run only on nodes with these labels.
    pub node_selector: BTreeMap<LabelKey, LabelValue>,
    /// Beside kubeadm's own.
    pub tolerations: Vec<Toleration>,
    pub resources: Resources,
    /// kubeadm looks for `REPOSITORY/coredns` in a mirror; set this if yours has `coredns/coredns`.
    pub image_repository: Option<Image>,
    /// kubeadm's by default. `TAG@sha256:DIGEST` pins it.
    pub image_tag: Option<ImageTag>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Forward {
    /// Which server is asked first; `"random"` by default.
    pub policy: Option<ForwardPolicy>,
    /// Asks by TCP, also for a question that came by UDP.
    pub force_tcp: bool,
    /// Asks by UDP first, also for a question that came by TCP.
    pub prefer_udp: bool,
    /// How many questions may be open at once; kubeadm's 1000 by default.
    pub max_concurrent: Option<NonZeroU32>,
    /// After how many failed health checks a server is down. With 0 it never is.
    pub max_fails: Option<u16>,
    /// How long an idle connection is kept.
    pub expire: Option<GoDuration>,
    /// The time between two health checks of a server that has failed.
    pub health_check: Option<GoDuration>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ForwardPolicy {
    Random,
    RoundRobin,
    Sequential,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Toleration {
    /// The taint's. Without it, any.
    pub key: Option<LabelKey>,
    /// `"Equal"` by default.
    pub operator: Option<Operator>,
    /// The taint's, for `"Equal"`.
    pub value: Option<LabelValue>,
    /// The taint's. Without it, any.
    pub effect: Option<Effect>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    Equal,
    Exists,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Resources {
    /// `cpu` and `memory` of each pod; kubeadm's `100m` and `70Mi` by default.
    pub requests: BTreeMap<Compute, Scalar>,
    /// The same; by default only kubeadm's `170Mi`.
    pub limits: BTreeMap<Compute, Scalar>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Compute {
    Cpu,
    Memory,
}
