//! The keys and certificates that a login can offer, in the order in which it does.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use russh::keys::agent::AgentIdentity;
use russh::keys::{self, Certificate, PrivateKey, PublicKey};

use super::hop::{Hop, Named};
use crate::diagnostic::{Context, Result};
use crate::inventory::read_text;

#[derive(Clone)]
pub enum Holder {
    File(Arc<PrivateKey>),
    /// A file with a passphrase.
    Locked(PathBuf),
    /// Holds the key's identity in ssh-agent.
    Agent(Box<AgentIdentity>),
}

#[derive(Clone)]
pub struct Identity {
    pub name: String,
    /// Unknown for a locked file of an old format that has no `.pub` beside it.
    pub key: Option<PublicKey>,
    pub certificate: Option<Certificate>,
    pub holder: Holder,
}

/// Keys that have been unlocked. That is slow on purpose, so it is done once.
#[derive(Default)]
pub struct Keyring(RefCell<HashMap<PathBuf, Option<Arc<PrivateKey>>>>);

impl Keyring {
    /// `None` if the passphrase is wrong.
    pub fn unlock(&self, path: &Path, passphrase: &str) -> Option<Arc<PrivateKey>> {
        let decode = || keys::decode_secret_key(&read_text(path).ok()?, Some(passphrase)).ok().map(Arc::new);
        self.0.borrow_mut().entry(path.into()).or_insert_with(decode).clone()
    }
}

fn public_file(path: &Path) -> Option<PublicKey> {
    PublicKey::from_openssh(read_text(path).ok()?.trim()).ok()
}

fn certificate_file(path: &Path) -> Option<Certificate> {
    Certificate::from_openssh(read_text(path).ok()?.trim()).ok()
}

/// A file whose key ssh-agent holds may be locked, of a security key, or the public half alone.
fn from_file(path: &Path, held: &[AgentIdentity]) -> Result<Identity> {
    let text = read_text(path).map_err(|error| error.hint("check `ssh.key`"));
    let private = text.as_ref().ok().map(|text| keys::decode_secret_key(text, None));
    let key = match &private {
        Some(Ok(key)) => Some(key.public_key().clone()),
        _ => (text.iter().find_map(|text| Some(PrivateKey::from_openssh(text).ok()?.public_key().clone())))
            .or_else(|| public_file(path))
            .or_else(|| public_file(&path.with_added_extension("pub"))),
    };
    let is_it = |held: &&AgentIdentity| key.iter().any(|key| key.key_data() == held.public_key().key_data());
    let holder = match held.iter().find(is_it) {
        Some(held) => Holder::Agent(held.clone().into()),
        None => match private {
            Some(Err(keys::Error::KeyIsEncrypted)) => Holder::Locked(path.into()),
            _ => Holder::File(Arc::new(
                keys::decode_secret_key(&text?, None)
                    .context(format!("{} is not a private key", path.display()))
                    .map_err(|error| error.hint("`ssh.key` names the private key, without `.pub`"))?,
            )),
        },
    };
    Ok(Identity { name: path.display().to_string(), key, certificate: None, holder })
}

fn from_agent(held: &AgentIdentity) -> Identity {
    let key = held.public_key().into_owned();
    let certificate = if let AgentIdentity::Certificate { certificate, .. } = held {
        Some(certificate.clone())
    } else {
        None
    };
    let name = format!("{} from ssh-agent", key.fingerprint(Default::default()));
    Identity { name, key: Some(key), certificate, holder: Holder::Agent(held.clone().into()) }
}

/// Every refused key counts against the server's limit, so those that somebody named go first.
pub fn of(hop: &Hop, held: &[AgentIdentity]) -> Result<Vec<Identity>> {
    let (mut named, mut defaults, mut certificates) = (Vec::new(), Vec::new(), hop.certificates.clone());
    for (path, how) in &hop.keys {
        match from_file(path, held) {
            Ok(identity) if *how == Named::ByDefault => defaults.push(identity),
            Ok(identity) => named.push(identity),
            Err(error) if *how == Named::InInventory => return Err(error),
            Err(_) => {}
        }
        certificates.push(format!("{}-cert.pub", path.display()).into());
    }
    let data = |identity: &Identity| identity.key.as_ref().map(|key| key.key_data().clone());
    let has_file = |held: &Identity| named.iter().chain(&defaults).any(|file| data(file) == data(held));
    let others: Vec<_> =
        held.iter().map(from_agent).filter(|held| !hop.identities_only || has_file(held)).collect();
    let certificates: Vec<_> = certificates.iter().filter_map(|path| certificate_file(path)).collect();
    let mut offers: Vec<Identity> = Vec::new();
    for identity in named.into_iter().chain(others).chain(defaults) {
        let own = certificates.iter().filter(|signed| Some(signed.public_key()) == data(&identity).as_ref());
        for certificate in own.cloned().map(Some).chain([identity.certificate.clone()]) {
            let repeats = |old: &Identity| data(old) == data(&identity) && old.certificate == certificate;
            if identity.key.is_none() || !offers.iter().any(repeats) {
                offers.push(Identity { certificate, ..identity.clone() });
            }
        }
    }
    Ok(offers)
}
