//! Dialling a host, and judging its key before anything is sent to it.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use russh::client::{self, Handle};
use russh::keys::{Algorithm, PublicKey, PublicKeyOrCertificate};
use russh::{Preferred, cipher};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::credentials;
use super::known_hosts::{self, Known};
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::inventory::host::Ssh;

pub type Connection = Handle<KeyRecorder>;

pub enum NewHostKeys {
    Refuse,
    Accept,
    /// Puts a question to the operator. It may block.
    Ask(Arc<dyn Fn(String) -> bool + Send + Sync>),
}

/// Lets the handshake finish. `connect` judges the key next, where it can wait for an answer.
pub struct KeyRecorder(Arc<OnceLock<PublicKey>>);

impl client::Handler for KeyRecorder {
    type Error = russh::Error;

    async fn check_server_key(&mut self, presented: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = presented else { return Ok(false) };
        Ok(self.0.get_or_init(|| key.clone()) == key)
    }
}

pub struct Connector {
    /// Locked while a new key is decided on, so that questions come one at a time.
    new_keys: Mutex<NewHostKeys>,
}

fn config(known: &Known) -> client::Config {
    let standard = Preferred::default();
    let family =
        |algorithm: &Algorithm| if algorithm.clone().is_rsa() { "rsa".into() } else { algorithm.to_string() };
    let mut key_types = standard.key.to_vec();
    key_types
        .sort_by_key(|offered| known.keys.iter().all(|(key, _)| family(&key.algorithm()) != family(offered)));
    // Servers have AES in hardware, which makes uploads several times faster.
    let mut ciphers = standard.cipher.to_vec();
    ciphers.retain(|name| *name != cipher::AES_128_GCM);
    ciphers.insert(0, cipher::AES_128_GCM);
    client::Config {
        nodelay: true,
        keepalive_interval: Some(Duration::from_secs(15)),
        keepalive_max: 4,
        preferred: Preferred { key: key_types.into(), cipher: ciphers.into(), ..standard },
        ..Default::default()
    }
}

fn describe(key: &PublicKey) -> String {
    format!("{} {}", key.algorithm(), key.fingerprint(Default::default()))
}

fn known_of(file: &Path, name: &str) -> Result<Known> {
    let mut known = Known::default();
    known.add_from(file, name)?;
    known.add_from(Path::new("/etc/ssh/ssh_known_hosts"), name)?;
    Ok(known)
}

/// Whether the key is known. An error means that it is known to be wrong.
fn judge(known: &Known, key: &PublicKey, name: &str) -> Result<bool> {
    let is_same = |other: &PublicKey| other.key_data() == key.key_data();
    if known.revoked.iter().any(is_same) {
        return Err(Diagnostic::new(format!("the host key of {name} is revoked"))
            .caused_by(describe(key))
            .hint("give the host a new key"));
    }
    let closest =
        known.keys.iter().min_by_key(|(other, _)| (!is_same(other), other.algorithm() != key.algorithm()));
    match closest {
        None => Ok(false),
        Some((other, _)) if is_same(other) => Ok(true),
        Some((other, place)) => Err(Diagnostic::new(format!("the host key of {name} has changed"))
            .caused_by(format!("it presents {}, but {place} has {}", describe(key), describe(other)))
            .hint("if the host was reinstalled, delete that line; if not, somebody may be in between")),
    }
}

impl Connector {
    pub fn new(new_keys: NewHostKeys) -> Self {
        Self { new_keys: Mutex::new(new_keys) }
    }

    pub async fn connect(&self, ssh: &Ssh) -> Result<Connection> {
        let (host, port) = (ssh.host.as_deref().unwrap_or_default(), ssh.port.get());
        let name = known_hosts::name_of(host, port);
        let file = ssh
            .known_hosts
            .as_ref()
            .map_or_else(|| credentials::in_ssh_folder("known_hosts"), |file| file.0.clone());
        let known = known_of(&file, &name)?;
        let patience = ssh.patience();
        let unreachable = |cause: String| {
            Diagnostic::new(format!("cannot connect to {host} port {port}"))
                .caused_by(cause)
                .hint("check that the host is up, and its `address`, `ssh.host` and `ssh.port`")
        };
        let too_slow = |_| unreachable(format!("no answer within {}", humantime::format_duration(patience)));

        let presented = Arc::new(OnceLock::new());
        let handshake =
            client::connect(Arc::new(config(&known)), (host, port), KeyRecorder(presented.clone()));
        let mut connection = timeout(patience, handshake)
            .await
            .map_err(too_slow)?
            .map_err(|error| unreachable(error.to_string()))?;
        let key = presented.get().ok_or_else(|| unreachable("it presented no host key".into()))?;
        if !judge(&known, key, &name)? {
            self.meet(&file, &name, key).await?;
        }
        timeout(patience, credentials::log_in(&mut connection, ssh)).await.map_err(too_slow)??;
        Ok(connection)
    }

    async fn meet(&self, file: &Path, name: &str, key: &PublicKey) -> Result<()> {
        let policy = self.new_keys.lock().await;
        // Hosts may share an SSH endpoint, which another of them may just have met.
        if judge(&known_of(file, name)?, key, name)? {
            return Ok(());
        }
        let is_accepted = match &*policy {
            NewHostKeys::Refuse => false,
            NewHostKeys::Accept => true,
            NewHostKeys::Ask(ask) => {
                let (ask, question) =
                    (ask.clone(), format!("{name} is new, and presents {}. Trust it?", describe(key)));
                tokio::task::spawn_blocking(move || ask(question))
                    .await
                    .context("cannot ask about the host key")?
            }
        };
        match is_accepted {
            true => known_hosts::learn(file, name, key),
            false => Err(Diagnostic::new(format!("the host key of {name} is not in {}", file.display()))
                .caused_by(format!("it presents {}", describe(key)))
                .hint("check the fingerprint, and run again with --accept-new-host-keys")),
        }
    }
}
