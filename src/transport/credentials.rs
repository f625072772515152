//! Logging in: with key files first, and then with what ssh-agent holds.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use russh::client::{Handle, Handler};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{self, PrivateKeyWithHashAlg, PublicKey};

use crate::diagnostic::{Context, Diagnostic, Result};
use crate::inventory::host::Ssh;
use crate::inventory::read_text;

const DEFAULT_KEYS: [&str; 3] = ["id_ed25519", "id_ecdsa", "id_rsa"];
const LOST: &str = "the connection was lost during the login";

pub fn in_ssh_folder(name: &str) -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(".ssh").join(name)
}

pub fn user(ssh: &Ssh) -> String {
    ssh.user.as_ref().map(ToString::to_string).or(std::env::var("USER").ok()).unwrap_or("root".into())
}

/// `None` for a key with a passphrase, which only ssh-agent can use.
fn load(path: &Path) -> Result<Option<keys::PrivateKey>> {
    match keys::decode_secret_key(&read_text(path).map_err(|error| error.hint("check `ssh.key`"))?, None) {
        Err(keys::Error::KeyIsEncrypted) => Ok(None),
        loaded => loaded
            .map(Some)
            .context(format!("{} is not a private key", path.display()))
            .map_err(|error| error.hint("`ssh.key` names the private key, without `.pub`")),
    }
}

async fn signature_hash(handle: &Handle<impl Handler>, key: &PublicKey) -> Result<Option<keys::HashAlg>> {
    // Asking may take a second, and only RSA has a choice.
    match key.algorithm().is_rsa() {
        true => {
            Ok(handle.best_supported_rsa_hash().await.context(LOST)?.unwrap_or(Some(keys::HashAlg::Sha256)))
        }
        false => Ok(None),
    }
}

pub async fn log_in(handle: &mut Handle<impl Handler>, ssh: &Ssh) -> Result<()> {
    let user = user(ssh);
    let defaults = || DEFAULT_KEYS.map(in_ssh_folder).into_iter().filter(|path| path.exists()).collect();
    let files: Vec<PathBuf> = ssh.key.as_ref().map_or_else(defaults, |key| vec![key.0.clone()]);
    let (mut tried, mut hint) =
        (Vec::new(), "set `ssh.user` and `ssh.key`, or add the key to ssh-agent".to_owned());
    let mut locked = Vec::new();
    for path in &files {
        match load(path) {
            Ok(Some(key)) => {
                let hash = signature_hash(handle, key.public_key()).await?;
                let key = PrivateKeyWithHashAlg::new(Arc::new(key), hash);
                if handle.authenticate_publickey(&user, key).await.context(LOST)?.success() {
                    return Ok(());
                }
                tried.push(path.display().to_string());
            }
            Ok(None) => {
                hint = format!("{0} has a passphrase; run `ssh-add {0}` first", path.display());
                locked.extend(keys::load_public_key(path.with_added_extension("pub")));
            }
            Err(error) if ssh.key.is_some() => return Err(error),
            Err(_) => {}
        }
    }
    if let Ok(mut agent) = AgentClient::connect_env().await {
        let identities = agent.request_identities().await.context("cannot list the keys of ssh-agent")?;
        let plain =
            |identity| if let AgentIdentity::PublicKey { key, .. } = identity { Some(key) } else { None };
        let mut held: Vec<PublicKey> = identities.into_iter().filter_map(plain).collect();
        // Every refused key counts against the server's limit, so the named one goes first.
        held.sort_by_key(|key| locked.iter().all(|named| named.key_data() != key.key_data()));
        for key in held {
            tried.push(format!("{} from ssh-agent", key.fingerprint(Default::default())));
            let hash = signature_hash(handle, &key).await?;
            if handle
                .authenticate_publickey_with(&user, key, hash, &mut agent)
                .await
                .is_ok_and(|result| result.success())
            {
                return Ok(());
            }
        }
    }
    let cause = if tried.is_empty() {
        "there is no key to offer".into()
    } else {
        format!("it refused {}", tried.join(", "))
    };
    Err(Diagnostic::new(format!("cannot log in as {user}")).caused_by(cause).hint(hint))
}
