//! Reaching a host hop by hop. Hosts behind one bastion share its connection.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::credentials::Login;
use super::dial::{Connection, dial};
use super::hop::{Hop, Strictness};
use super::host_keys::{self, Presented, Trust, describe};
use super::identities::Keyring;
use super::known_hosts;
use super::options::SshConfig;
use super::prompts::{AskSecret, Prompts};
use super::route::Route;
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::inventory::ssh::Ssh;

pub enum NewHostKeys {
    Refuse,
    Accept,
    /// Puts a question to the operator. It may block.
    Ask(Arc<dyn Fn(String) -> bool + Send + Sync>),
}

/// A server that does not answer may be tried again. One that has turned us away must not be.
#[derive(Clone)]
pub enum Unreached {
    Silent(Diagnostic),
    Refused(Diagnostic),
}

impl From<Unreached> for Diagnostic {
    fn from(unreached: Unreached) -> Self {
        let (Unreached::Silent(error) | Unreached::Refused(error)) = unreached;
        error
    }
}

/// The latest attempt at a bastion, and when it ended.
type Attempt = Option<(Result<Rc<Connection>, Unreached>, Instant)>;

pub struct Connector {
    new_keys: NewHostKeys,
    config_file: Option<PathBuf>,
    config: SshConfig,
    pub(super) prompts: Prompts,
    keyring: Keyring,
    /// How long a server may be silent, where the operator has set no limit and the usual one is too long.
    pub patience: Cell<Option<Duration>>,
    bastions: RefCell<HashMap<String, Rc<Mutex<Attempt>>>>,
}

impl Connector {
    pub fn new(new_keys: NewHostKeys, ask: Option<AskSecret>, config_file: Option<PathBuf>) -> Rc<Self> {
        let (config, keyring, patience, bastions) = Default::default();
        Rc::new(Self {
            new_keys,
            config_file,
            config,
            prompts: Prompts::new(ask),
            keyring,
            patience,
            bastions,
        })
    }

    pub(super) async fn route(&self, ssh: &Ssh) -> Result<Route> {
        Route::to(ssh, &self.config, self.config_file.as_deref()).await
    }

    pub(super) async fn connect(&self, route: &Route) -> Result<Connection, Unreached> {
        let (mut way, mut last) = (String::new(), None);
        for bastion in &route.bastions {
            way += &bastion.identity();
            let slot = self.bastions.borrow_mut().entry(way.clone()).or_default().clone();
            last = Some((bastion, self.share(&slot, bastion, last.as_ref()).await?));
        }
        self.log_in(&route.target, last.as_ref()).await
    }

    async fn share(
        &self,
        slot: &Mutex<Attempt>,
        bastion: &Hop,
        through: Option<&(&Hop, Rc<Connection>)>,
    ) -> Result<Rc<Connection>, Unreached> {
        let asked = Instant::now();
        let mut latest = slot.lock().await;
        match &*latest {
            Some((Ok(connection), _)) if !connection.is_closed() => Ok(connection.clone()),
            Some((Err(refused @ Unreached::Refused(_)), _)) => Err(refused.clone()),
            Some((Err(silent), ended)) if *ended > asked => Err(silent.clone()),
            _ => latest.insert((self.log_in(bastion, through).await.map(Rc::new), Instant::now())).0.clone(),
        }
    }

    async fn log_in(
        &self,
        hop: &Hop,
        through: Option<&(&Hop, Rc<Connection>)>,
    ) -> Result<Connection, Unreached> {
        let trust = Trust::of(hop).map_err(Unreached::Refused)?;
        let through = through.map(|(bastion, connection)| (*bastion, &**connection));
        // A ProxyCommand may first start a tunnel, or ask for a second factor.
        let patience = self.patience.get().filter(|_| !hop.has_own_limit && hop.proxy_command.is_none());
        let (mut connection, presented) =
            dial(hop, through, &trust.known, patience.unwrap_or(hop.time_limit))
                .await
                .map_err(Unreached::Silent)?;
        if !trust.judge(&presented, hop).map_err(Unreached::Refused)? {
            self.meet(hop, &presented).await.map_err(Unreached::Refused)?;
        }
        match Login::new(&mut connection, hop, &self.prompts, &self.keyring).run().await {
            Ok(()) => Ok(connection),
            // A server that is starting or stopping hangs up on a good login too.
            Err(error) if connection.is_closed() && !hop.is_bastion => Err(Unreached::Silent(error)),
            Err(error) => Err(Unreached::Refused(error)),
        }
    }

    async fn meet(&self, hop: &Hop, presented: &Presented) -> Result<()> {
        let _floor = self.prompts.floor().await;
        // Hosts may share an SSH endpoint, which another of them may just have met.
        let trust = Trust::of(hop)?;
        if trust.judge(presented, hop)? {
            return Ok(());
        }
        let (name, mut shown) = (host_keys::name_of(hop), describe(&presented.key));
        let flaw = presented.certificate.as_ref().and_then(|certificate| trust.flaw(certificate, hop));
        shown.extend(flaw.map(|flaw| format!(" with a certificate that {flaw}")));
        let is_accepted = match (&self.new_keys, hop.strictness) {
            (NewHostKeys::Accept, _) | (_, Strictness::Accept) => true,
            (NewHostKeys::Ask(ask), Strictness::Ask) if hop.may_ask => {
                let (ask, question) =
                    (ask.clone(), format!("{name} is new, and presents {shown}. Trust it?"));
                tokio::task::spawn_blocking(move || ask(question))
                    .await
                    .context("cannot ask about the host key")?
            }
            _ => false,
        };
        let file = hop.known_hosts.first();
        if is_accepted {
            return file
                .map_or(Ok(()), |file| known_hosts::learn(file, &name, hop.hashes_names, &presented.key));
        }
        let place = file.map_or("any file".into(), |file| file.display().to_string());
        let role = if hop.is_bastion { "the bastion " } else { "" };
        Err(Diagnostic::new(format!("the host key of {role}{name} is not in {place}"))
            .caused_by(format!("it presents {shown}"))
            .hint("check the fingerprint, and run again with --accept-new-host-keys"))
    }
}
