//! `[cluster.certificates]`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::local::{LocalFile, Secret};
use super::values::{Calendar, GoDuration};

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Certificates {
    /// When to [renew](runbooks/certificates.md) them unattended.
    pub renew: Option<Calendar>,
    /// [Your own CA](runbooks/rotating-cas.md#your-own-ca), in place of the one that kubeadm makes for the cluster.
    pub ca: Option<OwnCa>,
    /// Of the keys that kubeadm makes from now on; `RSA-2048` by default. From Kubernetes 1.31.
    pub key_algorithm: Option<KeyAlgorithm>,
    /// The lifetime of the certificates that kubeadm issues from now on; `8760h` by default. From Kubernetes 1.31.
    pub valid_for: Option<GoDuration>,
    /// Likewise for CAs; `87600h` by default.
    pub ca_valid_for: Option<GoDuration>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct OwnCa {
    /// As PEM. Of a chain, only the first certificate is used.
    pub cert: LocalFile,
    /// As PEM, with no passphrase. It is read only to create the cluster, or to rotate to it.
    pub key: Secret,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum KeyAlgorithm {
    #[serde(rename = "RSA-2048")]
    Rsa2048,
    #[serde(rename = "RSA-3072")]
    Rsa3072,
    #[serde(rename = "RSA-4096")]
    Rsa4096,
    #[serde(rename = "ECDSA-P256")]
    EcdsaP256,
}
