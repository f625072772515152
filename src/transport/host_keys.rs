//! Judging a server's key or certificate, before anything is sent to it.

use russh::keys::ssh_key::certificate::CertType;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Certificate, HashAlg, PublicKey};
use wildmatch::WildMatch;

use super::hop::Hop;
use super::known_hosts::{self, Known};
use super::revocation;
use crate::diagnostic::{Diagnostic, Result};
use crate::inventory::ssh::STANDARD_PORT;

#[derive(Clone)]
pub struct Presented {
    pub key: PublicKey,
    pub certificate: Option<Certificate>,
}

pub fn describe(key: &PublicKey) -> String {
    format!("{} {}", key.algorithm(), key.fingerprint(Default::default()))
}

/// The hop's name in known_hosts.
pub fn name_of(hop: &Hop) -> String {
    match &hop.key_alias {
        Some(alias) => known_hosts::name_of(alias, STANDARD_PORT),
        None => known_hosts::name_of(&hop.host, hop.port),
    }
}

fn bare_name(hop: &Hop) -> String {
    hop.key_alias.as_ref().unwrap_or(&hop.host).to_lowercase()
}

/// What the files say of a hop, under its own name and under that name without the port.
pub struct Trust {
    pub known: Known,
    portless: Known,
}

impl Trust {
    pub fn of(hop: &Hop) -> Result<Self> {
        let read = |name: String| {
            let mut known = Known::default();
            let mut files = hop.known_hosts.iter().chain(&hop.global_known_hosts);
            files.try_for_each(|file| known.add_from(file, &name)).map(|()| known)
        };
        let mut known = read(name_of(hop))?;
        let mut portless =
            if name_of(hop) == bare_name(hop) { Known::default() } else { read(bare_name(hop))? };
        known.authorities.append(&mut portless.authorities);
        known.revoked.append(&mut portless.revoked);
        Ok(Self { known, portless })
    }

    /// Why a certificate does not vouch for the hop, if it does not.
    pub fn flaw(&self, certificate: &Certificate, hop: &Hop) -> Option<String> {
        let authorities = self.known.authorities.iter().map(|key| key.fingerprint(HashAlg::Sha256));
        let (names, name) = (certificate.valid_principals(), bare_name(hop));
        if certificate.validate(&authorities.collect::<Vec<_>>()).is_err() {
            Some("has expired, is not valid yet, or is of an unknown authority".into())
        } else if certificate.cert_type() != CertType::Host || !certificate.critical_options().is_empty() {
            Some("is not a plain host certificate".into())
        } else if !names.is_empty() && !names.iter().any(|pattern| WildMatch::new(pattern).matches(&name)) {
            Some(format!("is for {}", names.join(", ")))
        } else {
            None
        }
    }

    /// Whether the server is known. An error means that it is known to be wrong.
    pub fn judge(&self, presented @ Presented { key, certificate }: &Presented, hop: &Hop) -> Result<bool> {
        let name = format!("{}{}", if hop.is_bastion { "the bastion " } else { "" }, name_of(hop));
        let is_revoked = |data: &KeyData| self.known.revoked.iter().any(|other| other.key_data() == data);
        if is_revoked(key.key_data())
            || certificate.iter().any(|signed| is_revoked(signed.signature_key()))
            || hop.revoked_keys.as_ref().map_or(Ok(false), |file| {
                revocation::lists(file, &presented.key, presented.certificate.as_ref())
            })?
        {
            return Err(Diagnostic::new(format!("the host key of {name} is revoked"))
                .caused_by(describe(key))
                .hint("give the host a new key"));
        }
        if certificate.as_ref().is_some_and(|certificate| self.flaw(certificate, hop).is_none()) {
            return Ok(true);
        }
        let is_same = |other: &PublicKey| other.key_data() == key.key_data();
        let keys = self.known.keys.iter();
        match keys.min_by_key(|(other, _)| (!is_same(other), other.algorithm() != key.algorithm())) {
            None => Ok(self.portless.keys.iter().any(|(other, _)| is_same(other))),
            Some((other, _)) if is_same(other) => Ok(true),
            Some((other, place)) => Err(Diagnostic::new(format!("the host key of {name} has changed"))
                .caused_by(format!("it presents {}, but {place} has {}", describe(key), describe(other)))
                .hint("if the host was reinstalled, delete that line; if not, somebody may be in between")),
        }
    }
}
