//! A rotation of CAs that is under way. Its record holds both pairs of each CA, and the certificates show its stage.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Facts;
use super::key_pair::public_key_in;
use super::pki::CREDENTIALS;

pub const FORMAT: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// Only the old CA, as before the rotation
    None,
    /// Everything trusts both CAs
    Trust,
    /// Everything has a certificate from the new CA
    Reissue,
    /// The old CA is no longer trusted; there is no way back
    Distrust,
}

impl Stage {
    pub const ALL: [Self; 4] = [Self::None, Self::Trust, Self::Reissue, Self::Distrust];

    pub fn trusts_both(self) -> bool {
        matches!(self, Self::Trust | Self::Reissue)
    }

    pub fn summary(self) -> &'static str {
        match self {
            Self::None => "trust only the old CAs",
            Self::Trust => "trust both CAs, and sign with the old one",
            Self::Reissue => "trust both CAs, and sign with the new one",
            Self::Distrust => "trust only the new CAs",
        }
    }

    pub fn next(self) -> Self {
        Self::ALL.into_iter().find(|later| *later > self).unwrap_or(self)
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Both as PEM.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeyPair {
    pub certificate: String,
    pub key: String,
}

impl KeyPair {
    pub fn public_key(&self) -> Vec<u8> {
        public_key_in(self.certificate.as_bytes()).unwrap_or_default()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CaChange {
    pub old: KeyPair,
    pub new: KeyPair,
    /// The new CA, signed by the old. API servers send it to clients that trust only the old one.
    pub cross_certificate: Option<String>,
}

impl CaChange {
    /// The one that signs, and the other.
    pub fn pairs(&self, stage: Stage) -> (&KeyPair, &KeyPair) {
        if stage < Stage::Reissue { (&self.old, &self.new) } else { (&self.new, &self.old) }
    }

    /// The CA's file. kubeadm signs with the first certificate in it.
    pub fn bundle(&self, stage: Stage) -> String {
        let (signer, other) = self.pairs(stage);
        format!("{}{}", signer.certificate, if stage.trusts_both() { &other.certificate } else { "" })
    }

    /// The furthest stage of which the host shows a sign.
    pub fn stage_on(&self, name: &str, facts: &Facts) -> Stage {
        let (new, trusted) =
            (self.new.public_key(), facts.pki.trusted.get(name).map_or(&[][..], Vec::as_slice));
        let mut issued = CREDENTIALS.into_iter().filter(|one| one.issuer() == Some(name));
        let has_new_certificate = issued.any(|one| facts.pki.issuers.get(one.name) == Some(&new));
        match trusted {
            [only] if *only == new => Stage::Distrust,
            _ if has_new_certificate || trusted.first() == Some(&new) => Stage::Reissue,
            _ if trusted.contains(&new) => Stage::Trust,
            _ => Stage::None,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Rotation {
    pub format: u64,
    /// The time at which it began.
    pub id: String,
    /// By the name of the credential, such as `etcd/ca`.
    pub cas: BTreeMap<String, CaChange>,
}
