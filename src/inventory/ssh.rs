//! How a host is reached. What the inventory leaves unset comes from OpenSSH's configuration.

use std::fmt;
use std::num::NonZeroU16;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::{self, MapAccess, Visitor, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::decode::invalid;
use super::local::{LocalPath, Secret};
use super::values::{GoDuration, SshHost, Text};

pub const STANDARD_PORT: u16 = 22;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Ssh {
    /// What SSH dials, which may be an alias; `address` by default.
    pub host: Option<SshHost>,
    /// The SSH configuration's, if it has one.
    #[serde(serialize_with = "port_or_standard")]
    pub port: Option<NonZeroU16>,
    /// By default the SSH configuration's, or your own name. A user other than root needs sudo.
    pub user: Option<Text>,
    /// By default the SSH configuration's, or `~/.ssh/id_ed25519`, `id_ecdsa` and `id_rsa`. ssh-agent is
    /// tried after it.
    pub key: Option<LocalPath>,
    /// The key's. Without it kprov asks.
    pub passphrase: Option<Secret>,
    /// The login's. Without it kprov asks.
    pub password: Option<Secret>,
    /// By default the SSH configuration's, or `~/.ssh/known_hosts`. `/etc/ssh/ssh_known_hosts` is read too.
    pub known_hosts: Option<LocalPath>,
    /// Without it kprov asks, if sudo wants one.
    pub sudo_password: Option<Secret>,
    /// For connecting, and for each step of logging in. By default `ConnectTimeout`, or `30s`.
    pub timeout: Option<GoDuration>,
    /// An OpenSSH configuration, in place of `~/.ssh/config`.
    pub config: Option<LocalPath>,
    /// `"USER@HOST:PORT"`, or a table. See [bastions](ssh.md#bastions).
    #[serde(deserialize_with = "text_or_table")]
    #[schemars(schema_with = "super::schema::text_or::<Bastion>")]
    pub bastion: Option<Bastion>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Bastion {
    /// A name, an address or an alias.
    pub host: Option<SshHost>,
    /// By default the SSH configuration's, or 22.
    pub port: Option<NonZeroU16>,
    /// By default the SSH configuration's, or `ssh.user`.
    pub user: Option<Text>,
    /// `ssh.key` by default.
    pub key: Option<LocalPath>,
    /// Without it kprov asks.
    pub password: Option<Secret>,
}

impl Ssh {
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout.as_ref().map(GoDuration::get)
    }
}

impl Bastion {
    /// Reads `[USER@]HOST[:PORT]`, as `ssh -J` does.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_start_matches("ssh://");
        let (user, place) = text.rsplit_once('@').map_or((None, text), |(user, place)| (Some(user), place));
        let (host, port) = match place.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, Some(port)),
            _ => (place, None),
        };
        if user.is_some_and(|user| user.contains([',', ':'])) {
            return None;
        }
        Some(Self {
            host: Some(host.trim_matches(['[', ']']).to_owned().try_into().ok()?),
            port: port.map(str::parse).transpose().ok()?,
            user: user.map(|user| user.to_owned().try_into()).transpose().ok()?,
            ..Self::default()
        })
    }
}

fn port_or_standard<S: Serializer>(port: &Option<NonZeroU16>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u16(port.map_or(STANDARD_PORT, NonZeroU16::get))
}

fn text_or_table<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Bastion>, D::Error> {
    deserializer.deserialize_struct("Bastion", &["host", "port", "user", "key", "password"], Either).map(Some)
}

struct Either;

impl<'de> Visitor<'de> for Either {
    type Value = Bastion;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a bastion")
    }

    // The text is not echoed, since a password in it is a likely reason.
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Bastion, E> {
        let hint = "write \"USER@HOST:PORT\"; for a chain, name an SSH alias that has a ProxyJump";
        Bastion::parse(text).ok_or_else(|| E::custom(invalid("not a valid bastion", hint)))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Bastion, A::Error> {
        Bastion::deserialize(MapAccessDeserializer::new(map))
    }
}
