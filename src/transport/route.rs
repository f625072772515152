//! The hops to a host. The inventory's settings win over the configuration's, as ssh's own flags do.

use std::num::NonZeroU16;
use std::path::Path;

use super::hop::{Hop, Method, Named};
use super::options::SshConfig;
use crate::diagnostic::{Diagnostic, Result};
use crate::inventory::local::{LocalPath, Secret};
use crate::inventory::ssh::{Bastion, Ssh};

const MAX_HOPS: usize = 10;

pub struct Route {
    /// The nearest first.
    pub bastions: Vec<Hop>,
    pub target: Hop,
}

struct Router<'a> {
    config: &'a SshConfig,
    file: Option<&'a Path>,
    ssh: &'a Ssh,
}

impl Router<'_> {
    /// The hop, and the value of its ProxyJump.
    async fn hop(&self, name: &str, user: Option<&str>, port: Option<NonZeroU16>) -> Result<(Hop, String)> {
        let flags = [user.map(|user| format!("-l{user}")), port.map(|port| format!("-p{port}"))];
        let arguments = flags.into_iter().flatten().chain([name.to_owned()]).collect();
        let (options, defaults) =
            (self.config.resolve(self.file, arguments).await?, self.config.defaults().await);
        let (mut hop, tokens) = Hop::new(name, user, port.map(NonZeroU16::get), &options, &defaults);
        hop.time_limit = self.ssh.timeout().unwrap_or(hop.time_limit);
        hop.has_own_limit |= self.ssh.timeout().is_some();
        hop.passphrase = self.ssh.passphrase.clone();
        Ok((hop, tokens.expand(options.get("proxyjump").unwrap_or_default())))
    }

    async fn bastion(&self, bastion: &Bastion, user: Option<&str>) -> Result<(Hop, String)> {
        let (mut hop, jumps) =
            self.hop(bastion.host.as_deref().unwrap_or_default(), user, bastion.port).await?;
        hop.is_bastion = true;
        hop.known_hosts.splice(..0, self.ssh.known_hosts.iter().map(|file| file.0.clone()));
        Ok((hop, jumps))
    }

    /// The inventory's bastion is logged in to like its hosts, unless it or the configuration says otherwise.
    async fn own_bastion(&self, bastion: &Bastion) -> Result<(Hop, String)> {
        let options =
            self.config.resolve(self.file, bastion.host.iter().map(ToString::to_string).collect()).await?;
        let defaults = self.config.defaults().await;
        let configured = options.get("user").filter(|user| Some(*user) != defaults.get("user"));
        let user = bastion.user.as_deref().or(configured).or(self.ssh.user.as_deref());
        let (mut hop, jumps) = self.bastion(bastion, user).await?;
        add_credentials(&mut hop, bastion.key.as_ref().or(self.ssh.key.as_ref()), bastion.password.as_ref());
        Ok((hop, jumps))
    }
}

fn add_credentials(hop: &mut Hop, key: Option<&LocalPath>, password: Option<&Secret>) {
    if let Some(LocalPath(key)) = key {
        hop.keys.retain(|(path, named)| *named != Named::ByDefault && path != key);
        hop.keys.insert(0, (key.clone(), Named::InInventory));
    }
    hop.password = password.cloned();
    let (has_key, has_password) = (key.is_some(), password.is_some());
    for (method, is_given) in
        [(Method::Key, has_key), (Method::Password, has_password), (Method::Interactive, has_password)]
    {
        if is_given && !hop.methods.contains(&method) {
            hop.methods.push(method);
        }
    }
}

impl Route {
    /// `file` is that of `--ssh-config`.
    pub async fn to(ssh: &Ssh, config: &SshConfig, file: Option<&Path>) -> Result<Self> {
        let router = Router { config, file: file.or(ssh.config.as_ref().map(|file| file.0.as_path())), ssh };
        let name = ssh.host.as_deref().unwrap_or_default();
        let (mut target, mut jumps) = router.hop(name, ssh.user.as_deref(), ssh.port).await?;
        add_credentials(&mut target, ssh.key.as_ref(), ssh.password.as_ref());
        if let Some(LocalPath(file)) = &ssh.known_hosts {
            target.known_hosts = vec![file.clone()];
        }
        let mut bastions = Vec::new();
        if let Some(bastion) = &ssh.bastion {
            let (hop, further) = router.own_bastion(bastion).await?;
            bastions.push(hop);
            jumps = further;
        }
        // Of a chain, only the nearest hop's own ProxyJump counts.
        while !jumps.is_empty() {
            for jump in std::mem::take(&mut jumps).rsplit(',') {
                let refusal = |why: &str| {
                    Diagnostic::new(format!("the ProxyJump to {jump} {why}"))
                        .hint("fix the SSH configuration")
                };
                if bastions.len() == MAX_HOPS {
                    return Err(refusal("leads round in a circle"));
                }
                let bastion = Bastion::parse(jump).ok_or_else(|| refusal("is not USER@HOST:PORT"))?;
                let (hop, further) = router.bastion(&bastion, bastion.user.as_deref()).await?;
                bastions.insert(0, hop);
                jumps = further;
            }
        }
        Ok(Self { bastions, target })
    }
}
