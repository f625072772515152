//! The `[cluster]` table.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::{NonZeroU8, NonZeroU16};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::local::LocalFile;
use super::values::*;

pub type Args = BTreeMap<FlagName, Scalar>;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cluster {
    pub name: Name,
    pub kubernetes: Version,
    pub endpoint: Option<Endpoint>,
    pub virtual_ip: Option<VirtualIp>,
    pub node_balancer: bool,
    pub domain: Option<Name>,
    pub image_repository: Option<Image>,
    pub cert_sans: Vec<San>,
    pub skip_phases: Vec<Text>,
    pub feature_gates: BTreeMap<Word, bool>,
    pub encrypt_secrets: bool,
    pub tls: Tls,
    pub api_server: ApiServer,
    pub controller_manager: Component,
    pub scheduler: Component,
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
        let host =
            self.endpoint.as_ref().map_or(format!("api.{}.internal", self.name), |set| set.host.clone());
        let port = self.endpoint.as_ref().and_then(|set| set.port).unwrap_or(self.api_port());
        Endpoint { host, port: Some(port) }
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

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tls {
    pub min_version: Option<TlsVersion>,
    pub cipher_suites: Vec<Word>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum TlsVersion {
    #[serde(rename = "1.2")]
    V12,
    #[serde(rename = "1.3")]
    V13,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Component {
    pub args: Args,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ApiServer {
    pub args: Args,
    pub port: Option<NonZeroU16>,
    pub node_port_range: Option<PortRange>,
    pub event_ttl: Option<GoDuration>,
    pub oidc: Option<Oidc>,
    pub authentication_webhook: Option<Webhook>,
    pub authorization_webhook: Option<Webhook>,
    pub admission: Admission,
    pub audit: Option<Audit>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Oidc {
    pub issuer_url: Url,
    pub client_id: Text,
    pub ca: Option<LocalFile>,
    pub username_claim: Option<Text>,
    pub username_prefix: Option<Text>,
    pub groups_claim: Option<Text>,
    pub groups_prefix: Option<Text>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Webhook {
    pub url: Url,
    pub ca: Option<LocalFile>,
    pub cache_ttl: Option<GoDuration>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Admission {
    pub enable: Vec<Word>,
    pub disable: Vec<Word>,
    pub config: Option<LocalFile>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Audit {
    pub policy: Option<LocalFile>,
    pub log: Option<HostPath>,
    pub max_age_days: Option<u32>,
    pub max_backups: Option<u32>,
    pub max_size_mb: Option<u32>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Etcd {
    pub deployment: EtcdDeployment,
    pub version: Option<Version>,
    pub args: Args,
    pub image_repository: Option<Image>,
    pub image_tag: Option<Word>,
    pub external: Option<ExternalEtcd>,
    pub backup: Option<ScheduledBackup>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EtcdDeployment {
    /// A static pod that kubeadm manages.
    #[default]
    Pod,
    /// A systemd service, which kubeadm takes for an external etcd.
    Host,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ExternalEtcd {
    pub endpoints: Vec<Url>,
    pub ca: LocalFile,
    pub cert: LocalFile,
    pub key: LocalFile,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ScheduledBackup {
    pub schedule: Option<Calendar>,
    keep: Option<NonZeroU16>,
}

impl ScheduledBackup {
    pub fn keep(&self) -> u16 {
        self.keep.map_or(7, NonZeroU16::get)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Certificates {
    pub renew: Option<Calendar>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct VirtualIp {
    pub address: Address,
    #[serde(default)]
    pub provider: VipProvider,
    pub router_id: Option<NonZeroU8>,
    pub image: Option<Image>,
}

impl VirtualIp {
    pub fn pod_image(&self) -> Option<String> {
        let image = self.image.as_deref().unwrap_or("ghcr.io/kube-vip/kube-vip:v1.0.3");
        (self.provider == VipProvider::KubeVip).then(|| image.into())
    }

    /// By default the address's last byte, which keeps clusters on one segment apart.
    pub fn router_id(&self) -> u8 {
        let last = match self.address.0 {
            IpAddr::V4(address) => address.octets()[3],
            IpAddr::V6(address) => address.octets()[15],
        };
        self.router_id.map_or(last.max(1), NonZeroU8::get)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum VipProvider {
    #[default]
    Keepalived,
    KubeVip,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CoreDns {
    pub upstreams: Vec<Address>,
    pub stub_zones: BTreeMap<Domain, Vec<Address>>,
    pub image_repository: Option<Image>,
    pub image_tag: Option<Word>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Rollout {
    pub workers: Option<Share>,
    pub timeout: Option<GoDuration>,
}

impl Rollout {
    pub fn workers_at_once(&self, workers: usize) -> usize {
        self.workers.as_ref().map_or((workers / 5).max(1), |share| share.of(workers))
    }

    /// How long anything may take to become healthy.
    pub fn timeout(&self) -> Duration {
        self.timeout.as_ref().map_or(Duration::from_secs(240), GoDuration::get)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Verify {
    pub image: Option<Image>,
}
