//! Host settings: what any layer may hold, and what a host ends up with.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::local::{LocalFile, LocalPath, Secret};
use super::patch::Patch;
use super::runbook::hooks::Hooks;
use super::ssh::Ssh;
use super::system::{Firewall, Selinux, Time};
use super::taint::{self, Taint};
use super::values::*;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    #[serde(skip)]
    pub name: String,
    pub address: Option<Address>,
    pub secondary_address: Option<Address>,
    pub roles: Vec<Role>,
    pub groups: Vec<Word>,
    pub ssh: Ssh,
    pub labels: BTreeMap<LabelKey, LabelValue>,
    pub taints: Vec<Taint>,
    pub registration_taints: Vec<Taint>,
    pub dns: Dns,
    pub swap: Swap,
    pub kernel: Kernel,
    pub selinux: Selinux,
    pub firewall: Firewall,
    pub time: Time,
    pub proxy: Proxy,
    pub runtime: ContainerRuntime,
    pub containerd: Containerd,
    pub crio: Pinned,
    pub registries: BTreeMap<Registry, RegistrySettings>,
    pub runc: Pinned,
    pub cni_plugins: Pinned,
    pub crictl: Pinned,
    pub helm: Pinned,
    pub architecture: Option<Architecture>,
    pub self_joining: bool,
    pub sources: Sources,
    pub images: Images,
    pub kubelet: Kubelet,
    pub preflight: Preflight,
    pub hooks: Hooks,
    /// Decoded and folded layer by layer; the tree that reaches this type holds none.
    #[serde(deserialize_with = "none")]
    pub patches: Vec<Rc<Patch>>,
    #[serde(rename = "override", skip_serializing)]
    pub overrides: Vec<Text>,
}

fn none<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<Rc<Patch>>, D::Error> {
    Vec::<serde::de::IgnoredAny>::deserialize(deserializer).map(|_| Vec::new())
}

/// No real host can have this name.
pub const STAND_IN: &str = "_self-joining";

impl Host {
    /// Whether it stands for the nodes of a group that join by themselves.
    pub fn is_stand_in(&self) -> bool {
        self.name == STAND_IN
    }

    pub fn is_control_plane(&self) -> bool {
        self.roles.contains(&Role::ControlPlane)
    }

    /// Whether it runs etcd alone, and so is no node.
    pub fn is_etcd(&self) -> bool {
        self.roles.contains(&Role::Etcd)
    }

    /// Whether it may hold the cluster's state.
    pub fn is_essential(&self) -> bool {
        self.is_control_plane() || self.is_etcd()
    }

    /// The settings of the registry or web server at `authority`, which is `HOST` or `HOST:PORT`.
    pub fn registry(&self, authority: &str) -> Option<&RegistrySettings> {
        self.registries.iter().find(|(name, _)| ***name == *authority).map(|(_, settings)| settings)
    }

    /// The taints that kprov keeps on the node.
    pub fn lasting_taints(&self) -> Vec<Taint> {
        let standard = (!self.roles.contains(&Role::Worker)).then(Taint::control_plane);
        taint::keep_latest(standard.into_iter().chain(self.taints.iter().cloned()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    ControlPlane,
    Worker,
    Etcd,
}

impl Role {
    pub const ALL: [Role; 3] = [Self::ControlPlane, Self::Worker, Self::Etcd];

    pub fn name(self) -> &'static str {
        match self {
            Self::ControlPlane => "control-plane",
            Self::Worker => "worker",
            Self::Etcd => "etcd",
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Dns {
    pub search: Vec<Domain>,
    pub nameservers: Vec<Address>,
    pub options: Vec<ResolverOption>,
    pub remove: DnsRemovals,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DnsRemovals {
    pub search: Vec<Domain>,
    pub nameservers: Vec<Address>,
    pub options: Vec<ResolverOption>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Swap {
    #[default]
    Off,
    Keep,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Kernel {
    pub modules: Vec<Word>,
    pub sysctls: BTreeMap<SysctlKey, Scalar>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Proxy {
    pub http: Option<Secret>,
    pub https: Option<Secret>,
    pub no_proxy: Vec<Text>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Containerd {
    pub version: Option<Version>,
    pub sandbox_image: Option<Image>,
    pub default_runtime: Option<Name>,
    pub runtimes: BTreeMap<Name, Runtime>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Runtime {
    #[serde(rename = "type")]
    pub kind: Option<Word>,
    pub binary: Option<Text>,
    pub options: serde_json::Map<String, serde_json::Value>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RegistrySettings {
    pub mirrors: Vec<Url>,
    pub ca: Option<LocalFile>,
    pub username: Option<Text>,
    pub password: Option<Secret>,
    pub plain_http: bool,
    pub skip_verify: bool,
}

impl RegistrySettings {
    pub fn login(&self) -> crate::diagnostic::Result<Option<(String, String)>> {
        let both = self.username.as_ref().zip(self.password.as_ref());
        both.map(|(name, password)| Ok((name.to_string(), password.reveal()?))).transpose()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ContainerRuntime {
    #[default]
    Containerd,
    CriO,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Architecture {
    #[default]
    Amd64,
    Arm64,
}

impl Architecture {
    pub fn name(self) -> &'static str {
        if self == Self::Amd64 { "amd64" } else { "arm64" }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pinned {
    pub version: Option<Version>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sources {
    pub mirror: Option<Url>,
    pub folder: Option<LocalPath>,
    pub bundle: Option<LocalPath>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Images {
    pub archives: Vec<LocalPath>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Kubelet {
    pub max_pods: Option<NonZeroU16>,
    pub system_reserved: BTreeMap<Reservable, Scalar>,
    pub kube_reserved: BTreeMap<Reservable, Scalar>,
    pub eviction_hard: BTreeMap<Word, Text>,
    pub eviction_soft: BTreeMap<Word, Text>,
    pub eviction_soft_grace_period: BTreeMap<Word, GoDuration>,
    pub shutdown_grace_period: Option<GoDuration>,
    pub shutdown_grace_period_critical_pods: Option<GoDuration>,
    pub rotate_server_certificates: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reservable {
    Cpu,
    Memory,
    EphemeralStorage,
    Pid,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Preflight {
    pub ignore: Vec<Check>,
    pub kubeadm_ignore: Vec<Text>,
}

/// The preflight checks that an operator may overrule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    Cgroups,
    Cpus,
    Memory,
    Disk,
    Ports,
    Clock,
    MachineId,
    Segment,
}
