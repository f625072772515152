//! What one stage of a rotation calls for.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::facts::kubeconfig::Kubeconfig;
use crate::facts::pki::CLUSTER_CA;
use crate::facts::rotation::{CaChange, Rotation, Stage};

pub const TRUSTED_KEY: &str = "certificate-authority-data";

pub struct Goal {
    pub rotation: Rotation,
    pub stage: Stage,
    pub revokes_tokens: bool,
}

impl Goal {
    pub fn cluster_ca(&self) -> Option<&CaChange> {
        self.rotation.cas.get(CLUSTER_CA)
    }

    /// What kubeconfigs trust, in base64. Empty unless the cluster's CA is rotated.
    pub fn trusted(&self) -> String {
        self.cluster_ca().map(|change| BASE64_STANDARD.encode(change.bundle(self.stage))).unwrap_or_default()
    }

    /// A kubeconfig that names the CA by its path follows that file.
    pub fn is_trusted_by(&self, kubeconfig: &str) -> bool {
        let present = Kubeconfig::parse(kubeconfig).cluster.certificate_authority_data;
        self.cluster_ca().zip(present).is_none_or(|(ca, present)| present == ca.bundle(self.stage).as_bytes())
    }

    /// The program for sed that gives a kubeconfig that trust.
    pub fn trust_edit(&self) -> String {
        self.cluster_ca()
            .map(|_| format!("s|{TRUSTED_KEY}: .*|{TRUSTED_KEY}: {}|", self.trusted()))
            .unwrap_or_default()
    }
}
