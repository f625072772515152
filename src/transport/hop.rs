//! One SSH server on the way to a host, with all that it takes to log in to it.

use std::path::PathBuf;
use std::time::Duration;

use super::options::{Options, in_ssh_folder};
use crate::inventory::local::Secret;
use crate::inventory::ssh::STANDARD_PORT;

const DEFAULT_KEYS: [&str; 3] = ["id_ed25519", "id_ecdsa", "id_rsa"];
const DEFAULT_PATIENCE: Duration = Duration::from_secs(30);
const METHODS: &str = "publickey,keyboard-interactive,password";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strictness {
    Refuse,
    Ask,
    Accept,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Key,
    Interactive,
    Password,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Named {
    InInventory,
    InConfig,
    ByDefault,
}

pub struct Hop {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub proxy_command: Option<String>,
    pub time_limit: Duration,
    /// Whether the operator has chosen that limit.
    pub has_own_limit: bool,
    pub is_bastion: bool,
    pub key_alias: Option<String>,
    /// A new key is added to the first.
    pub known_hosts: Vec<PathBuf>,
    pub global_known_hosts: Vec<PathBuf>,
    pub revoked_keys: Option<PathBuf>,
    pub strictness: Strictness,
    pub hashes_names: bool,
    pub methods: Vec<Method>,
    pub keys: Vec<(PathBuf, Named)>,
    pub certificates: Vec<PathBuf>,
    pub identities_only: bool,
    pub agent: Option<PathBuf>,
    pub may_ask: bool,
    pub password: Option<Secret>,
    pub passphrase: Option<Secret>,
}

/// What the `%` tokens of ssh_config(5) stand for.
pub struct Tokens(Vec<(char, String)>);

impl Tokens {
    pub fn expand(&self, text: &str) -> String {
        let (mut expanded, mut rest) = (String::new(), text.chars());
        while let Some(next) = rest.next() {
            let Some(token) = (next == '%').then(|| rest.next()).flatten() else {
                expanded.push(next);
                continue;
            };
            match self.0.iter().find(|(name, _)| *name == token) {
                Some((_, value)) => expanded += value,
                None => expanded.extend(['%', token]),
            }
        }
        expanded
    }

    fn path(&self, text: &str) -> PathBuf {
        let text = text.strip_prefix("~/").map_or(text.into(), |rest| format!("%d/{rest}"));
        let variables = std::env::vars_os().filter(|_| text.contains("${"));
        let fill = |path: String, (name, value): (std::ffi::OsString, std::ffi::OsString)| {
            path.replace(&format!("${{{}}}", name.display()), &value.to_string_lossy())
        };
        variables.fold(self.expand(&text), fill).into()
    }

    /// `ssh -G` joins these with spaces, which a path may hold too.
    fn paths(&self, list: &str) -> Vec<PathBuf> {
        let lines = list.replace(" /", "\n/").replace(" ~/", "\n~/");
        lines.lines().filter(|path| *path != "none").map(|path| self.path(path)).collect()
    }
}

fn methods(options: &Options) -> Vec<Method> {
    let method = |name| match name {
        "publickey" => Some((Method::Key, "pubkeyauthentication")),
        "keyboard-interactive" => Some((Method::Interactive, "kbdinteractiveauthentication")),
        "password" => Some((Method::Password, "passwordauthentication")),
        _ => None,
    };
    let preferred = options.get("preferredauthentications").unwrap_or(METHODS).split(',').filter_map(method);
    preferred.filter(|(_, switch)| !options.is_off(switch)).map(|(method, _)| method).collect()
}

fn agent(options: &Options, tokens: &Tokens) -> Option<PathBuf> {
    let variable = match options.get("identityagent").unwrap_or("SSH_AUTH_SOCK") {
        "none" => return None,
        name @ "SSH_AUTH_SOCK" => name,
        name if name.starts_with('$') && !name.starts_with("${") => name.trim_start_matches('$'),
        path => return Some(tokens.path(path)),
    };
    std::env::var_os(variable).map(PathBuf::from)
}

impl Hop {
    /// The hop as OpenSSH would make it. `user` and `port` stand for its `-l` and `-p`.
    pub fn new(
        name: &str,
        user: Option<&str>,
        port: Option<u16>,
        options: &Options,
        defaults: &Options,
    ) -> (Self, Tokens) {
        let local_user = defaults.get("user").map(String::from).or(std::env::var("USER").ok());
        let own_user = || std::env::var("USER").ok().or(local_user.clone()).unwrap_or("root".into());
        let user = user.or(options.get("user")).map_or_else(own_user, String::from);
        let host = options.get("hostname").unwrap_or(name).to_owned();
        let port = port.or(options.get("port").and_then(|port| port.parse().ok())).unwrap_or(STANDARD_PORT);
        let key_alias = options.get("hostkeyalias").map(String::from);
        let machine = gethostname::gethostname().to_string_lossy().into_owned();
        let tokens = Tokens(vec![
            ('%', "%".into()),
            ('d', std::env::home_dir().unwrap_or_default().to_string_lossy().into()),
            ('h', host.clone()),
            ('k', key_alias.clone().unwrap_or(name.into())),
            ('L', machine.split('.').next().unwrap_or_default().into()),
            ('l', machine),
            ('n', name.into()),
            ('p', port.to_string()),
            ('r', user.clone()),
            ('u', local_user.unwrap_or_default()),
        ]);
        let configured = |keyword| {
            Some(options.all(keyword)).filter(|values| !values.is_empty() && *values != defaults.all(keyword))
        };
        let paths = |values: Vec<&str>| values.into_iter().map(|path| tokens.path(path)).collect::<Vec<_>>();
        let keys = match configured("identityfile") {
            Some(files) => paths(files).into_iter().map(|path| (path, Named::InConfig)).collect(),
            None => DEFAULT_KEYS.map(|name| (in_ssh_folder(name), Named::ByDefault)).into(),
        };
        let seconds = options
            .get("connecttimeout")
            .and_then(|seconds| seconds.parse().ok())
            .filter(|seconds| *seconds > 0);
        let hop = Self {
            proxy_command: options.get("proxycommand").map(|command| tokens.expand(command)),
            time_limit: seconds.map_or(DEFAULT_PATIENCE, Duration::from_secs),
            has_own_limit: seconds.is_some(),
            is_bastion: false,
            known_hosts: match configured("userknownhostsfile") {
                Some(files) => tokens.paths(&files.concat()),
                None => ["known_hosts", "known_hosts2"].map(in_ssh_folder).into(),
            },
            global_known_hosts: tokens
                .paths(options.get("globalknownhostsfile").unwrap_or("/etc/ssh/ssh_known_hosts")),
            revoked_keys: options
                .get("revokedhostkeys")
                .filter(|path| *path != "none")
                .map(|path| tokens.path(path)),
            strictness: match options.get("stricthostkeychecking") {
                Some("yes" | "true") => Strictness::Refuse,
                Some("no" | "false" | "accept-new") => Strictness::Accept,
                _ => Strictness::Ask,
            },
            hashes_names: options.is_on("hashknownhosts"),
            methods: methods(options),
            keys,
            certificates: paths(options.all("certificatefile")),
            identities_only: options.is_on("identitiesonly"),
            agent: agent(options, &tokens),
            may_ask: !options.is_on("batchmode"),
            password: None,
            passphrase: None,
            host,
            port,
            user,
            key_alias,
        };
        (hop, tokens)
    }

    /// Such as "the bastion jump.example.com port 22".
    pub fn title(&self) -> String {
        format!("{}{} port {}", if self.is_bastion { "the bastion " } else { "" }, self.host, self.port)
    }

    /// Hops of one identity can share a connection.
    pub fn identity(&self) -> String {
        format!("{:?}", (&self.user, &self.host, self.port, &self.proxy_command, &self.keys))
    }
}
