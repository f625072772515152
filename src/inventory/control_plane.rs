//! The tables of the API server, the controller manager and the scheduler.

use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::flags::Args;
use super::local::LocalFile;
use super::values::*;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ControllerManager {
    /// `{ name = "value" }`, without dashes in front. A list repeats the flag. One that another key also sets is an error.
    pub args: Args,
    /// [Files](control-plane.md#files) that it finds in `/etc/kubernetes/kprov/controller-manager/`.
    pub files: Vec<LocalFile>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Scheduler {
    /// `{ name = "value" }`, without dashes in front. A list repeats the flag. One that another key also sets is an error.
    pub args: Args,
    /// [Files](control-plane.md#files) that it finds in `/etc/kubernetes/kprov/scheduler/`.
    pub files: Vec<LocalFile>,
    /// A KubeSchedulerConfiguration. kprov fills in its kubeconfig.
    pub config: Option<LocalFile>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ApiServer {
    /// `{ name = "value" }`, without dashes in front. A list repeats the flag. One that another key also sets is an error.
    pub args: Args,
    /// [Files](control-plane.md#files) that it finds in `/etc/kubernetes/kprov/apiserver/`.
    pub files: Vec<LocalFile>,
    /// 6443 by default. **Fixed**
    pub port: Option<NonZeroU16>,
    /// `"30000-32767"` by default.
    pub node_port_range: Option<PortRange>,
    /// How long events are kept.
    pub event_ttl: Option<GoDuration>,
    /// Logins through an OpenID Connect provider.
    pub oidc: Option<Oidc>,
    /// An AuthenticationConfiguration, in place of `oidc`. It needs Kubernetes 1.30.
    pub authentication_config: Option<LocalFile>,
    /// A service that checks tokens.
    pub authentication_webhook: Option<Webhook>,
    /// A service that is asked after Node and RBAC authorization.
    pub authorization_webhook: Option<Webhook>,
    /// An AuthorizationConfiguration, in place of `authorization_webhook`. It needs Kubernetes 1.30.
    pub authorization_config: Option<LocalFile>,
    /// A [KMS v2 plugin](control-plane.md#kms) that holds the key for `cluster.encrypt_secrets`. It needs Kubernetes 1.29.
    pub kms: Option<Kms>,
    pub admission: Admission,
    /// `audit = {}` turns the audit log on.
    pub audit: Option<Audit>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Oidc {
    /// The provider's address.
    pub issuer_url: Url,
    /// The audience that tokens must have.
    pub client_id: Text,
    /// The CA of the provider's certificate.
    pub ca: Option<LocalFile>,
    /// The claim that names the user.
    pub username_claim: Option<Text>,
    /// Goes before each user's name.
    pub username_prefix: Option<Text>,
    /// The claim that lists the groups.
    pub groups_claim: Option<Text>,
    /// Goes before each group's name.
    pub groups_prefix: Option<Text>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Webhook {
    /// The service's address.
    pub url: Url,
    /// The CA of its certificate.
    pub ca: Option<LocalFile>,
    /// How long an answer is kept.
    pub cache_ttl: Option<GoDuration>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Admission {
    /// Plugins to turn on.
    pub enable: Vec<Word>,
    /// Plugins to turn off. NodeRestriction stays on unless it is named here.
    pub disable: Vec<Word>,
    /// An AdmissionConfiguration.
    pub config: Option<LocalFile>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Audit {
    /// By default, the metadata of all but health checks and leases is logged.
    pub policy: Option<LocalFile>,
    /// `/var/log/kubernetes/audit/audit.log` by default.
    pub log: Option<HostPath>,
    /// How long old logs are kept.
    pub max_age_days: Option<u32>,
    /// How many old logs are kept.
    pub max_backups: Option<u32>,
    /// The size at which the log is rotated.
    pub max_size_mb: Option<u32>,
    /// A service that gets the events too.
    pub webhook: Option<AuditWebhook>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AuditWebhook {
    /// The service's address.
    pub url: Url,
    /// The CA of its certificate.
    pub ca: Option<LocalFile>,
    /// How long events are gathered before they are sent; `30s` by default.
    pub batch_max_wait: Option<GoDuration>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Kms {
    /// It is stored with each Secret, so it cannot change while any is encrypted through it.
    pub name: Word,
    /// The plugin's socket on each control plane. Its folder is mounted.
    pub socket: HostPath,
    /// For one call; `3s` by default.
    pub timeout: Option<GoDuration>,
    /// Encrypts with the local key again, and keeps the provider only to read with, so that it can be removed next.
    // Left out when unset, since the API server restarts if this table's JSON changes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
}
