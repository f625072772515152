//! A rotation of CAs that is under way. Its record holds both pairs of each CA, and the certificates show its stage.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::key_pair::public_key_in;
use super::pki::{CREDENTIALS, ETCD_CA};
use super::survey::{Machine, Survey};
use super::{Facts, paths};
use crate::diagnostic::{Diagnostic, Result};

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

impl Rotation {
    /// From a control plane, or from the backup that one is to start from.
    pub fn of(survey: &Survey) -> Result<Option<Self>> {
        let file_on = |plane: Machine| {
            let path = if plane.facts.is_node() { paths::ROTATION } else { paths::STAGED_ROTATION };
            Some((plane.name().to_owned(), plane.facts.seen.files.get(path)?.bytes.clone()))
        };
        let Some((host, bytes)) = survey.control_plane_machines().find_map(file_on) else { return Ok(None) };
        // The parser's own message could quote a key.
        let rotation = serde_json::from_slice::<Self>(&bytes).ok().filter(|one| one.format <= FORMAT);
        let unreadable = Diagnostic::new(format!("{} is damaged, or is a newer kprov's", paths::ROTATION));
        let hint = "upgrade kprov, or copy the file from another control plane";
        rotation.map(Some).ok_or_else(|| unreadable.on(&host).hint(hint))
    }

    /// The furthest that has begun. Control planes and etcd take each stage first, and only they hold keys.
    pub fn stage(&self, survey: &Survey) -> Stage {
        let stage_on = |holder: Machine| {
            let own = self.cas.iter().filter(|(name, _)| holder.host.is_control_plane() || *name == ETCD_CA);
            own.map(|(name, change)| change.stage_on(name, holder.facts)).max()
        };
        survey.state_holders().filter_map(stage_on).max().unwrap_or(Stage::None)
    }

    /// Whether any host, workers included, still needs the new CA to be trusted.
    pub fn is_new_ca_in_use(&self, survey: &Survey) -> bool {
        let uses = |machine: Machine| {
            self.cas.iter().any(|(name, change)| change.stage_on(name, machine.facts) >= Stage::Reissue)
        };
        survey.machines().any(uses)
    }

    pub fn to_text(&self) -> String {
        serde_json::json!(self).to_string()
    }
}
