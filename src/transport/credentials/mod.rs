//! Logging in: with keys, with a password, or with several of them if the server wants that.

mod passwords;

use std::path::Path;
use std::sync::Arc;

use russh::client::AuthResult;
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{HashAlg, PrivateKey, PrivateKeyWithHashAlg};
use russh::{AgentAuthError, MethodKind, Signer};
use tokio::net::UnixStream;

use super::dial::{Connection, too_slow};
use super::hop::{Hop, Method};
use super::identities::{self, Holder, Identity, Keyring};
use super::prompts::Prompts;
use crate::diagnostic::{Context, Diagnostic, Result};

const LOST: &str = "the connection was lost during the login";

type Agent = AgentClient<UnixStream>;

/// Has ssh-agent sign with a key. With none, it only learns whether the server would take the key.
struct Signing<'a>(Option<(&'a mut Agent, &'a AgentIdentity)>);

impl Signer for Signing<'_> {
    type Error = AgentAuthError;

    async fn auth_sign(
        &mut self,
        _: &AgentIdentity,
        hash: Option<HashAlg>,
        data: Vec<u8>,
    ) -> Result<Vec<u8>, AgentAuthError> {
        let (agent, held) = self.0.as_mut().ok_or(russh::keys::Error::KeyIsEncrypted)?;
        agent.auth_sign(held, hash, data).await
    }
}

pub struct Login<'a> {
    connection: &'a mut Connection,
    hop: &'a Hop,
    prompts: &'a Prompts,
    keyring: &'a Keyring,
    refused: Vec<String>,
    /// The server's latest word on which methods may go on.
    allowed: Option<Vec<MethodKind>>,
    hint: Option<String>,
}

async fn within<T>(hop: &Hop, step: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(hop.time_limit, step).await.map_err(|_| too_slow(hop, hop.time_limit))
}

impl<'a> Login<'a> {
    pub fn new(
        connection: &'a mut Connection,
        hop: &'a Hop,
        prompts: &'a Prompts,
        keyring: &'a Keyring,
    ) -> Self {
        Self { connection, hop, prompts, keyring, refused: Vec::new(), allowed: None, hint: None }
    }

    pub async fn run(mut self) -> Result<()> {
        let hop = self.hop;
        let mut agent = match &hop.agent {
            Some(socket) => Agent::connect_uds(socket).await.ok(),
            None => None,
        };
        let held = match &mut agent {
            Some(agent) => within(hop, agent.request_identities()).await?.unwrap_or_default(),
            None => Vec::new(),
        };
        let (mut identities, mut methods) = (identities::of(hop, &held)?.into_iter(), hop.methods.clone());
        while let Some(method) = methods.iter().copied().find(|method| self.allows(*method)) {
            let identity = if method == Method::Key { identities.next() } else { None };
            let attempt = match (method, identity) {
                (_, Some(identity)) => {
                    self.with_key(&identity, agent.as_mut()).await?.map(|result| (result, identity.name))
                }
                // Asking the server first spares the operator a question that leads nowhere.
                (Method::Password | Method::Interactive, _) if self.allowed.is_none() => {
                    let asked = within(hop, self.connection.authenticate_none(&hop.user)).await?;
                    Some((asked.context(LOST)?, String::new()))
                }
                _ => {
                    methods.retain(|other| *other != method);
                    self.with_password(method).await?.map(|result| (result, "the password".into()))
                }
            };
            match attempt {
                Some((AuthResult::Success, _)) => return Ok(()),
                Some((AuthResult::Failure { remaining_methods, partial_success }, name)) => {
                    // A refused password is not sent a second time, in another way.
                    methods.retain(|other| {
                        method == Method::Key || name.is_empty() || partial_success || *other == Method::Key
                    });
                    self.refused.extend((!partial_success && !name.is_empty()).then_some(name));
                    self.allowed = Some(remaining_methods.to_vec());
                }
                None => {}
            }
        }
        Err(self.refusal())
    }

    fn allows(&self, method: Method) -> bool {
        let kind = match method {
            Method::Key => MethodKind::PublicKey,
            Method::Interactive => MethodKind::KeyboardInteractive,
            Method::Password => MethodKind::Password,
        };
        self.allowed.as_ref().is_none_or(|allowed| allowed.contains(&kind))
    }

    fn refusal(mut self) -> Diagnostic {
        let (Hop { user, is_bastion, .. }, table) =
            (self.hop, if self.hop.is_bastion { "ssh.bastion" } else { "ssh" });
        let place = if *is_bastion { format!(" to {}", self.hop.title()) } else { String::new() };
        self.refused.dedup();
        let cause = match self.refused.is_empty() {
            true => "there is no key to offer".into(),
            false => format!("it refused {}", self.refused.join(", ")),
        };
        let password = match self.allows(Method::Password) || self.allows(Method::Interactive) {
            true => format!(" or `{table}.password`"),
            false => String::new(),
        };
        let usual = format!("set `{table}.user` and `{table}.key`{password}, or add the key to ssh-agent");
        Diagnostic::new(format!("cannot log in{place} as {user}"))
            .caused_by(cause)
            .hint(self.hint.unwrap_or(usual))
    }

    async fn hash_for(&self, is_rsa: bool) -> Result<Option<HashAlg>> {
        // Asking may take a second, and only RSA has a choice.
        match is_rsa {
            true => Ok(self
                .connection
                .best_supported_rsa_hash()
                .await
                .context(LOST)?
                .unwrap_or(Some(HashAlg::Sha256))),
            false => Ok(None),
        }
    }

    /// `None` if the server would take the key, but nothing was signed.
    async fn offer(&mut self, identity: &Identity, mut signing: Signing<'_>) -> Result<Option<AuthResult>> {
        let Some(key) = identity.key.clone() else { return Ok(None) };
        let (hash, user) = (self.hash_for(key.algorithm().is_rsa()).await?, &self.hop.user);
        let offer = async {
            match identity.certificate.clone() {
                Some(signed) => {
                    self.connection.authenticate_certificate_with(user, signed, hash, &mut signing).await
                }
                None => self.connection.authenticate_publickey_with(user, key, hash, &mut signing).await,
            }
        };
        Ok(within(self.hop, offer).await?.ok())
    }

    async fn unlock(&mut self, path: &Path) -> Result<Option<Arc<PrivateKey>>> {
        let file = path.display();
        let passphrase = match &self.hop.passphrase {
            Some(secret) => Some(secret.reveal()?),
            None if self.hop.may_ask => self.prompts.once(&format!("Passphrase of {file}: ")).await,
            None => None,
        };
        let key = passphrase.as_ref().and_then(|passphrase| self.keyring.unlock(path, passphrase));
        if key.is_none() {
            self.hint = Some(match passphrase {
                Some(_) => format!("the passphrase of {file} is wrong"),
                None => {
                    format!("{file} has a passphrase; run `ssh-add {file}` first, or set `ssh.passphrase`")
                }
            });
        }
        Ok(key)
    }

    async fn with_key(
        &mut self,
        identity: &Identity,
        agent: Option<&mut Agent>,
    ) -> Result<Option<AuthResult>> {
        let key = match &identity.holder {
            Holder::Agent(held) => return self.offer(identity, Signing(agent.zip(Some(&**held)))).await,
            Holder::File(key) => key.clone(),
            Holder::Locked(path) => match self.offer(identity, Signing(None)).await? {
                None => match self.unlock(path).await? {
                    Some(key) => key,
                    None => return Ok(None),
                },
                unwanted => return Ok(unwanted),
            },
        };
        let (hash, user) = (self.hash_for(key.algorithm().is_rsa()).await?, &self.hop.user);
        let key = PrivateKeyWithHashAlg::new(key, hash);
        let offer = async {
            match identity.certificate.clone() {
                Some(signed) => self.connection.authenticate_openssh_cert(user, key, signed).await,
                // Asking first whether the server would take the key costs a round trip.
                None => self.connection.authenticate_publickey_direct(user, key).await,
            }
        };
        within(self.hop, offer).await?.context(LOST).map(Some)
    }
}
