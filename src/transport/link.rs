//! The way into one host: its connections, and becoming root on them.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use russh::Channel;
use russh::client::Msg;
use tokio::time::timeout;

use super::channel::{NotStarted, Privilege, Process, lost};
use super::connect::{Connector, Unreached};
use super::dial::Connection;
use super::route::Route;
use crate::diagnostic::{Diagnostic, Result};
use crate::inventory::ssh::Ssh;

pub struct Link<'a> {
    ssh: &'a Ssh,
    connector: Rc<Connector>,
    route: Route,
    /// One is enough, unless the server's MaxSessions is low.
    connections: RefCell<Vec<Rc<Connection>>>,
    typed_password: OnceCell<String>,
}

impl<'a> Link<'a> {
    pub async fn open(connector: &Rc<Connector>, ssh: &'a Ssh) -> Result<Self> {
        let (route, (connections, typed_password)) = (connector.route(ssh).await?, Default::default());
        let link = Self { ssh, connector: connector.clone(), route, connections, typed_password };
        link.reconnect().await?;
        Ok(link)
    }

    pub async fn reconnect(&self) -> Result<(), Unreached> {
        let connection = self.connector.connect(&self.route).await?;
        self.connections.replace(vec![Rc::new(connection)]);
        Ok(())
    }

    pub fn is_closed(&self) -> bool {
        self.connections.borrow().iter().any(|connection| connection.is_closed())
    }

    /// What keeps its channels open.
    pub fn way(&self) -> (Rc<Connector>, Vec<Rc<Connection>>) {
        (self.connector.clone(), self.connections.borrow().clone())
    }

    pub fn direct_host(&self) -> Option<&str> {
        let Route { bastions, target } = &self.route;
        (bastions.is_empty() && target.proxy_command.is_none()).then_some(&target.host)
    }

    fn time_limit(&self) -> Duration {
        self.route.target.time_limit.max(Duration::from_secs(60))
    }

    /// `None` if the connection has as many sessions as the server allows.
    async fn channel_on(&self, connection: &Connection) -> Result<Option<Channel<Msg>>> {
        match timeout(self.time_limit(), connection.channel_open_session()).await {
            Ok(Ok(channel)) => Ok(Some(channel)),
            Ok(Err(russh::Error::ChannelOpenFailure(_))) => Ok(None),
            Ok(Err(_)) => Err(lost()),
            Err(_) => Err(timed_out(self.time_limit())),
        }
    }

    async fn channel(&self) -> Result<Channel<Msg>> {
        let open = self.connections.borrow().clone();
        for connection in open.iter().rev() {
            if let Some(channel) = self.channel_on(connection).await? {
                return Ok(channel);
            }
        }
        let connection = self.connector.connect(&self.route).await?;
        let channel = self.channel_on(&connection).await?.ok_or_else(|| {
            Diagnostic::new("the server refuses to open a session")
                .hint("look at MaxSessions in its sshd_config")
        })?;
        self.connections.borrow_mut().push(Rc::new(connection));
        Ok(channel)
    }

    async fn start_as(
        &self,
        code: &str,
        opening: &str,
        privilege: Privilege<'_>,
    ) -> Result<Process, NotStarted> {
        let start = Process::start(self.channel().await?, code, opening, privilege);
        timeout(self.time_limit(), start).await.map_err(|_| timed_out(self.time_limit()))?
    }

    /// `opening` is the start of the code's input.
    pub async fn start(&self, code: &str, as_root: bool, opening: &str) -> Result<Process> {
        let target = &self.route.target;
        if !as_root || target.user == "root" {
            return Ok(self.start_as(code, opening, Privilege::Login).await?);
        }
        let written = self.ssh.sudo_password.as_ref().map(|secret| secret.reveal_for_sudo()).transpose()?;
        let password = written.as_ref().or(self.typed_password.get()).map(String::as_str);
        match self.start_as(code, opening, Privilege::Sudo { password }).await {
            // sudo's messages are translated, so any refusal may be for want of a password.
            Err(NotStarted::Refused(refusal)) if password.is_none() && target.may_ask => {
                let question = format!("sudo password of {}: ", target.user);
                let typed = self.connector.prompts.once(&question).await.ok_or(refusal)?;
                let password = Some(self.typed_password.get_or_init(|| typed).as_str());
                Ok(self.start_as(code, opening, Privilege::Sudo { password }).await?)
            }
            started => Ok(started?),
        }
    }
}

pub fn timed_out(deadline: Duration) -> Diagnostic {
    Diagnostic::new(format!("the host did not finish within {}", humantime::format_duration(deadline)))
        .hint("look at the host's load and disk, and run again")
}
