//! Host settings: what any layer may hold, and what a host ends up with.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use super::architecture::Architecture;
use super::flags::Args;
use super::local::{LocalFile, LocalPath, Secret};
use super::patch::Patch;
use super::playbook::hooks::Hooks;
use super::rollout::Drain;
use super::sources::Sources;
use super::ssh::Ssh;
use super::system::{Firewall, Selinux, Time};
use super::taint::{self, Taint};
use super::values::*;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Host {
    #[serde(skip)]
    pub name: String,
    /// The node's own; by default that of its default route. A host needs this or `ssh.host`. [It can change](runbooks/hosts.md#change-a-hosts-address).
    pub address: Option<Address>,
    /// Its address in the second family of a dual stack.
    pub secondary_address: Option<Address>,
    /// A host without `address` [takes the one on this interface](hosts.md#the-nodes-address).
    pub address_interface: Option<Interface>,
    /// A host without `address` takes the one that it has in these CIDRs.
    pub address_subnets: Vec<Subnet>,
    /// Required. `"control-plane"`, `"worker"`, or both for a control plane that runs pods. Once any host has
    /// `"etcd"`, alone or beside those, [the members of etcd](runbooks/high-availability.md#where-etcd-runs) are
    /// exactly the hosts that have it.
    pub roles: Vec<Role>,
    /// Names of `[groups.*]` tables.
    pub groups: Vec<Word>,
    /// The machine's ID at its [cloud](clouds.md), such as `hcloud://123`. A Node keeps the first that it gets.
    pub provider_id: Option<Text>,
    /// What is not set here comes from your [SSH configuration](ssh.md).
    pub ssh: Ssh,
    /// Kept on the node. Those below `kubernetes.io` and `k8s.io` are set through the API.
    pub labels: BTreeMap<LabelKey, LabelValue>,
    /// Kept on the node.
    pub annotations: BTreeMap<LabelKey, Scalar>,
    /// `"key=value:Effect"`, kept on the node.
    pub taints: Vec<Taint>,
    /// Set once, when the node joins. You lift them.
    pub registration_taints: Vec<Taint>,
    /// [Added to the host's own](hosts.md#search-domains).
    pub dns: Dns,
    /// `"keep"` leaves it on and lets the kubelet start.
    pub swap: Swap,
    pub kernel: Kernel,
    /// See [SELinux](distributions.md#selinux-and-apparmor).
    pub selinux: Selinux,
    pub firewall: Firewall,
    pub time: Time,
    /// For downloads, packages and containerd. The cluster's CIDRs, names, VIP and hosts' listed addresses never go through it.
    pub proxy: Proxy,
    /// Files with CAs, in PEM, for [the host's trust store](hosts.md#trusted-cas).
    pub trusted_cas: Vec<LocalFile>,
    /// The container runtime.
    pub runtime: ContainerRuntime,
    pub containerd: Containerd,
    /// CRI-O, where it is the runtime.
    pub crio: Pinned,
    /// By `HOST` or `HOST:PORT`. See [registries](offline.md#registries).
    pub registries: BTreeMap<Registry, RegistrySettings>,
    /// `kprov versions` has the defaults.
    pub runc: Pinned,
    /// The standard CNI plugins.
    pub cni_plugins: Pinned,
    /// Installed up to Kubernetes 1.31, or when it has a version.
    pub crictl: Pinned,
    /// It goes on the control planes when it has a version or an add-on is a chart.
    pub helm: Pinned,
    /// For `bundle` and `user-data`, which cannot ask the host. Preflight holds a host to it.
    pub architecture: Option<Architecture>,
    /// Only in a group: it is for [`user-data`](runbooks/user-data.md), and needs no host.
    pub self_joining: bool,
    /// [Where programs come from](hosts.md#programs-and-images); by default the upstream releases.
    pub sources: Sources,
    /// [The folder for programs](hosts.md#a-read-only-usr); `/usr/local/bin` by default.
    pub bin_dir: Option<BinDir>,
    pub images: Images,
    pub kubelet: Kubelet,
    /// Gives the kubelet's unit and configuration and the built-in CNI file mode 0600, not 0644.
    pub private_files: bool,
    pub preflight: Preflight,
    /// How the node is [drained](runbooks/upgrade.md#drains).
    pub drain: Drain,
    /// Only in a group: how many of its nodes restart at once, such as `1` or `"25%"`.
    pub max_unavailable: Option<Share>,
    /// [Playbooks](playbooks.md#hooks) to run around kprov's own steps.
    pub hooks: Hooks,
    /// Values for [playbooks and hooks](playbooks.md#variables). They win over a playbook's own `vars`.
    pub vars: BTreeMap<Variable, serde_json::Value>,
    /// The distribution's [packages](hosts.md#packages) that the host needs besides, such as `nfs-common`.
    pub packages: Vec<PackageName>,
    /// See [patches](inventory.md#patches).
    #[serde(deserialize_with = "none")]
    #[schemars(with = "Vec<super::patch::Written>")]
    pub patches: Vec<Rc<Patch>>,
    /// The keys, such as `"dns.search"`, for which this layer drops what wider layers gave.
    #[serde(rename = "override", skip_serializing)]
    pub overrides: Vec<Text>,
}

/// Patches are decoded and folded layer by layer, so the tree that reaches `Host` holds none.
fn none<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<Rc<Patch>>, D::Error> {
    Vec::<serde::de::IgnoredAny>::deserialize(deserializer).map(|_| Vec::new())
}

/// No real host can have this name.
pub const STAND_IN: &str = "_self-joining";

pub const CONTAINERD_ROOT: &str = "/var/lib/containerd";
pub const KUBELET_ROOT: &str = "/var/lib/kubelet";
const BIN_DIR: &str = "/usr/local/bin";

impl Host {
    pub fn bin_dir(&self) -> &str {
        self.bin_dir.as_deref().unwrap_or(BIN_DIR)
    }

    /// `bin_dir`, if it must be added to the `PATH`.
    pub fn own_bin_dir(&self) -> Option<&str> {
        self.bin_dir.as_deref().filter(|folder| *folder != BIN_DIR)
    }

    /// Whether `address_interface` or `address_subnets` has a say in this IP family.
    pub fn selects_address(&self, ipv6: bool) -> bool {
        self.address_interface.is_some()
            || self.address_subnets.iter().any(|subnet| subnet.0.addr().is_ipv6() == ipv6)
    }

    /// For the files that `private_files` is about.
    pub fn file_mode(&self) -> u32 {
        if self.private_files { 0o600 } else { 0o644 }
    }

    /// Whether it stands for the nodes of a group that join by themselves.
    pub fn is_stand_in(&self) -> bool {
        self.name == STAND_IN
    }

    pub fn is_control_plane(&self) -> bool {
        self.roles.contains(&Role::ControlPlane)
    }

    /// Whether it is a node, and no control plane.
    pub fn is_worker(&self) -> bool {
        self.roles.contains(&Role::Worker) && !self.is_control_plane()
    }

    pub fn has_etcd_role(&self) -> bool {
        self.roles.contains(&Role::Etcd)
    }

    /// Whether it runs etcd alone, and so is no node.
    pub fn is_dedicated_etcd(&self) -> bool {
        self.has_etcd_role() && self.roles.iter().all(|role| *role == Role::Etcd)
    }

    /// Whether it may hold the cluster's state.
    pub fn holds_cluster_state(&self) -> bool {
        self.is_control_plane() || self.has_etcd_role()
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Dns {
    /// Search domains.
    pub search: Vec<Domain>,
    /// Name servers.
    pub nameservers: Vec<Address>,
    /// Such as `"ndots:2"`.
    pub options: Vec<ResolverOption>,
    /// Lines for `/etc/hosts`: the addresses of each name. Pods get [`cluster.coredns.hosts`](addons.md#coredns) instead.
    pub hosts: BTreeMap<Domain, Vec<Address>>,
    /// Inherited entries that must go.
    pub remove: DnsRemovals,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DnsRemovals {
    /// Search domains.
    pub search: Vec<Domain>,
    /// Name servers.
    pub nameservers: Vec<Address>,
    /// Options.
    pub options: Vec<ResolverOption>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Swap {
    #[default]
    Off,
    Keep,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Kernel {
    /// Beside those that Kubernetes needs.
    pub modules: Vec<Word>,
    /// Beside those that Kubernetes needs.
    pub sysctls: BTreeMap<SysctlKey, Scalar>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Proxy {
    /// The URL of the proxy for HTTP.
    pub http: Option<Secret>,
    /// The URL of the proxy for HTTPS.
    pub https: Option<Secret>,
    /// More names and CIDRs to reach directly.
    pub no_proxy: Vec<Text>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Containerd {
    /// By default what is installed, or else what `kprov versions` lists.
    pub version: Option<Version>,
    /// Its `root`; `/var/lib/containerd` by default. A live node must [join again](hosts.md#data-directories).
    pub data_dir: Option<DataDir>,
    /// kubeadm's own by default.
    pub sandbox_image: Option<Image>,
    /// `runc` by default.
    pub default_runtime: Option<Name>,
    /// `nvidia`, `kata` and `gvisor` need no keys. kprov makes the RuntimeClass, and does not install the
    /// runtime.
    pub runtimes: BTreeMap<Name, Runtime>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Runtime {
    /// The shim, such as `io.containerd.runc.v2`.
    #[serde(rename = "type")]
    pub kind: Option<Word>,
    /// The runtime's program.
    pub binary: Option<Text>,
    /// The shim's options.
    pub options: serde_json::Map<String, serde_json::Value>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RegistrySettings {
    /// Tried in order, and then the registry itself.
    pub mirrors: Vec<Url>,
    /// Where the registry itself is, if not at its name. Only containerd takes it.
    pub server: Option<Url>,
    /// The CA of its certificate.
    pub ca: Option<LocalFile>,
    /// For logging in.
    pub username: Option<Text>,
    /// For logging in.
    pub password: Option<Secret>,
    /// A client certificate, for mutual TLS.
    pub client_cert: Option<LocalFile>,
    /// That certificate's key.
    pub client_key: Option<LocalFile>,
    /// HTTP headers for each request. Only containerd sends them.
    pub headers: BTreeMap<HeaderName, Text>,
    /// Like `headers`, and masked.
    pub secret_headers: BTreeMap<HeaderName, Secret>,
    /// For a registry without TLS.
    pub plain_http: bool,
    /// Does not check its certificate.
    pub skip_verify: bool,
}

impl RegistrySettings {
    pub fn has_headers(&self) -> bool {
        !self.headers.is_empty() || !self.secret_headers.is_empty()
    }

    /// The client certificate and its key.
    pub fn identity(&self) -> Option<[&str; 2]> {
        Some([&self.client_cert.as_ref()?.text, &self.client_key.as_ref()?.text].map(String::as_str))
    }

    /// Without `reveals`, the secret ones are masked.
    pub fn all_headers(&self, reveals: bool) -> crate::diagnostic::Result<Vec<(&str, String)>> {
        let plain = self.headers.iter().map(|(name, text)| Ok((&**name, text.to_string())));
        let reveal = |secret: &Secret| if reveals { secret.reveal() } else { Ok(crate::secret::MASK.into()) };
        plain.chain(self.secret_headers.iter().map(|(name, secret)| Ok((&**name, reveal(secret)?)))).collect()
    }

    pub fn login(&self) -> crate::diagnostic::Result<Option<(String, String)>> {
        let both = self.username.as_ref().zip(self.password.as_ref());
        both.map(|(name, password)| Ok((name.to_string(), password.reveal()?))).transpose()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ContainerRuntime {
    #[default]
    Containerd,
    CriO,
}

impl ContainerRuntime {
    /// Of its program and its unit.
    pub fn name(self) -> &'static str {
        if self == Self::CriO { "crio" } else { "containerd" }
    }

    pub fn socket(self) -> &'static str {
        if self == Self::CriO {
            "unix:///run/crio/crio.sock"
        } else {
            "unix:///run/containerd/containerd.sock"
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Pinned {
    /// Without it, what is installed stays.
    pub version: Option<Version>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Images {
    /// OCI or Docker archives to import and pin, not compressed.
    pub archives: Vec<LocalPath>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Kubelet {
    /// `{ name = "value" }`, without dashes in front. A list repeats the flag. One that another key also sets is an error.
    pub args: Args,
    /// Its `--root-dir`; `/var/lib/kubelet` by default. A live node must [join again](hosts.md#data-directories).
    pub data_dir: Option<DataDir>,
    /// Listens only on the node's `address`, not on all of the host's. A node that joins by itself listens on all.
    pub bind_node_address: bool,
    /// How many pods the node takes.
    pub max_pods: Option<NonZeroU16>,
    /// `cpu`, `memory`, `ephemeral-storage` and `pid`, kept for the system.
    pub system_reserved: BTreeMap<Reservable, Scalar>,
    /// The same, kept for the kubelet and the runtime.
    pub kube_reserved: BTreeMap<Reservable, Scalar>,
    /// By signal. Thresholds that you do not name keep the kubelet's defaults.
    pub eviction_hard: BTreeMap<Word, Text>,
    /// By signal.
    pub eviction_soft: BTreeMap<Word, Text>,
    /// By signal; each soft threshold needs one.
    pub eviction_soft_grace_period: BTreeMap<Word, GoDuration>,
    /// How long a shutdown waits for pods.
    pub shutdown_grace_period: Option<GoDuration>,
    /// How much of that is for critical pods.
    pub shutdown_grace_period_critical_pods: Option<GoDuration>,
    /// `apply` approves a request only if the node made it and every name in it is the node's. Renewals wait
    /// for the next `apply`, and show in `plan`.
    pub rotate_server_certificates: bool,
    /// [Programs that give it logins for registries](hosts.md#image-credential-providers), by file name.
    pub credential_providers: BTreeMap<Word, CredentialProvider>,
    /// The folder of those programs; `/usr/local/bin` by default.
    pub credential_provider_dir: Option<AbsolutePath>,
}

impl Kubelet {
    pub fn credential_provider_dir(&self) -> &str {
        self.credential_provider_dir.as_deref().unwrap_or("/usr/local/bin")
    }
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CredentialProvider {
    /// Required. The images that it is asked about, such as `"*.dkr.ecr.*.amazonaws.com"`.
    pub images: Vec<ImagePattern>,
    /// Its arguments.
    pub args: Vec<Text>,
    /// Its environment. Any user of the host can read it, unless `private_files` is set.
    pub env: BTreeMap<VariableName, Text>,
    /// How long a login is kept, unless the program says; `"10m"` by default.
    pub cache: Option<GoDuration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Reservable {
    Cpu,
    Memory,
    EphemeralStorage,
    Pid,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Preflight {
    /// kprov's checks to overrule.
    pub ignore: Vec<Check>,
    /// Names of kubeadm's own checks to overrule.
    pub kubeadm_ignore: Vec<Text>,
}

/// The preflight checks that an operator may overrule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    Cgroups,
    Kernel,
    Cpus,
    Memory,
    Disk,
    Ports,
    Firewall,
    Clock,
    MachineId,
    Segment,
    RemovedApis,
}
