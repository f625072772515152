//! The `[cluster]` table.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::{NonZeroU8, NonZeroU16};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::certificates::Certificates;
use super::control_plane::{ApiServer, ControllerManager, Scheduler};
pub use super::coredns::CoreDns;
use super::flags::Args;
use super::local::LocalFile;
use super::rollout::Rollout;
use super::routing::Bgp;
use super::values::*;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Cluster {
    /// Required. Hosts remember it, and an inventory of another name is refused. **Fixed**
    pub name: Name,
    /// Required. Such as `"1.34.3"`. 1.24 to 1.37; a newer minor gets a warning. Raising it
    /// [upgrades](runbooks/upgrade.md).
    pub kubernetes: Version,
    /// `HOST[:PORT]` of the API. By default `api.NAME.internal`, which each host resolves to the control
    /// planes in `/etc/hosts`. It can [move](runbooks/high-availability.md#moving-the-endpoint).
    pub endpoint: Option<Endpoint>,
    /// An address that moves between the control planes. See [high
    /// availability](runbooks/high-availability.md).
    pub virtual_ip: Option<VirtualIp>,
    /// Runs haproxy on each worker, in front of the API.
    pub node_balancer: bool,
    /// The cluster's DNS domain; `cluster.local` by default. **Fixed**
    pub domain: Option<Name>,
    /// `registry.k8s.io` by default. Also that of the default sandbox and test images.
    pub image_repository: Option<Image>,
    /// More names and addresses for the API server's certificate.
    pub cert_sans: Vec<San>,
    /// kubeadm phases. Each command gets those that it knows, under its version's names.
    pub skip_phases: Vec<Text>,
    /// `{ Name = true }`, for the control plane, the kubelets and kube-proxy.
    pub feature_gates: BTreeMap<Word, bool>,
    /// [Encryption at rest](changes.md#encryption-at-rest). Without the key, a new cluster has none, and a live one keeps what it has.
    pub encrypt_secrets: Option<bool>,
    /// `"cis"` adds the settings of the [CIS Kubernetes Benchmark](hardening.md), below all of yours.
    pub hardening: Option<Hardening>,
    /// `"external"` leaves nodes to a [cloud controller manager](clouds.md).
    pub cloud_provider: Option<CloudProvider>,
    /// The add-on that is that controller. The others wait for it, and so does verification.
    pub cloud_controller: Option<Word>,
    /// For the control plane, etcd and the kubelets.
    pub tls: Tls,
    /// kprov writes the files that these need to `/etc/kubernetes/kprov/apiserver/`, mounts them, and
    /// restarts the server when one changes.
    pub api_server: ApiServer,
    pub controller_manager: ControllerManager,
    pub scheduler: Scheduler,
    pub etcd: Etcd,
    pub coredns: CoreDns,
    pub certificates: Certificates,
    pub rollout: Rollout,
    pub verify: Verify,
}

impl Cluster {
    pub fn api_port(&self) -> u16 {
        self.api_server.port.map_or(6443, NonZeroU16::get)
    }

    /// By default a name that each host resolves by itself, so that control planes can come and go.
    pub fn endpoint(&self) -> Endpoint {
        let host = self.endpoint.as_ref().map_or(self.default_endpoint_name(), |set| set.host.clone());
        let port = self.endpoint.as_ref().and_then(|set| set.port).unwrap_or(self.api_port());
        Endpoint { host, port: Some(port) }
    }

    pub fn default_endpoint_name(&self) -> String {
        format!("api.{}.internal", self.name)
    }

    /// With the default endpoint, /etc/hosts leads to the local balancer. With another, clients must be pointed at it.
    pub fn uses_loopback(&self) -> bool {
        self.node_balancer && self.endpoint.is_some()
    }

    pub fn domain(&self) -> &str {
        self.domain.as_deref().unwrap_or("cluster.local")
    }

    pub fn image_repository(&self) -> &str {
        self.image_repository.as_deref().unwrap_or("registry.k8s.io")
    }

    pub fn verify_image(&self) -> String {
        let standard = || format!("{}/e2e-test-images/busybox:1.36.1-1", self.image_repository());
        self.verify.image.as_ref().map_or_else(standard, ToString::to_string)
    }

    pub fn minor(&self) -> u32 {
        self.kubernetes.minor
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Hardening {
    Cis,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CloudProvider {
    External,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tls {
    /// The oldest version to accept.
    pub min_version: Option<TlsVersion>,
    /// By Go's names.
    pub cipher_suites: Vec<Word>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum TlsVersion {
    #[serde(rename = "1.2")]
    V12,
    #[serde(rename = "1.3")]
    V13,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Etcd {
    /// etcd as a static pod of kubeadm's, or as a systemd service on its hosts.
    pub deployment: EtcdDeployment,
    /// The version of an etcd that is a systemd service.
    pub version: Option<Version>,
    /// `{ name = "value" }`, without dashes in front. A list repeats the flag. One that another key also sets is an error.
    pub args: Args,
    /// `/var/lib/etcd` by default. On a live cluster it moves [by a restore](hosts.md#data-directories).
    pub data_dir: Option<DataDir>,
    /// kubeadm's by default.
    pub image_repository: Option<Image>,
    /// kubeadm's by default.
    pub image_tag: Option<Word>,
    /// An etcd that exists already.
    pub external: Option<ExternalEtcd>,
    /// `backup = {}` turns on [backups on the control planes](runbooks/backup.md).
    pub backup: Option<ScheduledBackup>,
}

impl Etcd {
    /// The folder that `data_dir` or the argument names.
    pub fn own_data_dir(&self) -> Option<&str> {
        let argument = super::flags::pairs(&self.args).find(|(name, _)| *name == "data-dir");
        self.data_dir.as_deref().or(argument.map(|(_, folder)| folder))
    }

    pub fn backup_recipients(&self) -> &[Recipient] {
        self.backup.as_ref().map_or(&[], |backup| &backup.recipients)
    }

    pub fn is_service(&self) -> bool {
        self.deployment == EtcdDeployment::Host
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum EtcdDeployment {
    /// A static pod that kubeadm manages.
    #[default]
    Pod,
    /// A systemd service, which kubeadm takes for an external etcd.
    Host,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ExternalEtcd {
    /// Its members' addresses.
    pub endpoints: Vec<Url>,
    /// Its CA.
    pub ca: LocalFile,
    /// The API server's client certificate.
    pub cert: LocalFile,
    /// That certificate's key.
    pub key: LocalFile,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ScheduledBackup {
    /// `"daily"` by default.
    pub schedule: Option<Calendar>,
    /// How many to keep; 7 by default.
    keep: Option<NonZeroU16>,
    /// age public keys to which the timer and `etcd backup` [encrypt](runbooks/backup.md#encrypt).
    pub recipients: Vec<Recipient>,
    /// A shell command that [copies each new backup](runbooks/backup.md#on-a-timer) off its host. `$1` is the file.
    pub copy_command: Option<Text>,
}

impl ScheduledBackup {
    pub fn keep(&self) -> u16 {
        self.keep.map_or(7, NonZeroU16::get)
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct VirtualIp {
    /// A free address on the control planes' segment.
    pub address: Address,
    /// What moves it.
    #[serde(default)]
    pub provider: VipProvider,
    /// keepalived's; by default the address's last byte.
    pub router_id: Option<NonZeroU8>,
    /// kube-vip's. Without it, the one that runs stays.
    pub image: Option<Image>,
    /// kube-vip announces the address [to routers](load-balancers.md#kube-vip), not by ARP. It may then be on any subnet.
    pub bgp: Option<Bgp>,
    /// kube-vip also announces the addresses of LoadBalancer Services.
    #[serde(default)]
    pub services: bool,
    /// More of kube-vip's environment variables, such as `lb_enable = "true"`. One that kprov sets is an error.
    #[serde(default)]
    pub env: BTreeMap<VariableName, Word>,
}

impl VirtualIp {
    /// By default the address's last byte, which keeps clusters on one segment apart.
    pub fn router_id(&self) -> u8 {
        let last = match self.address.0 {
            IpAddr::V4(address) => address.octets()[3],
            IpAddr::V6(address) => address.octets()[15],
        };
        self.router_id.map_or(last.max(1), NonZeroU8::get)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum VipProvider {
    #[default]
    Keepalived,
    KubeVip,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Verify {
    /// The test pods' image, which needs busybox's `sh`, `httpd` and `wget`. By default
    /// `REPOSITORY/e2e-test-images/busybox:1.36.1-1`.
    pub image: Option<Image>,
}
