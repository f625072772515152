//! How a host is reached. What the inventory leaves unset comes from OpenSSH's configuration.

use std::fmt;
use std::num::NonZeroU16;
use std::time::Duration;

use serde::de::{self, MapAccess, Visitor, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::decode::invalid;
use super::local::{LocalPath, Secret};
use super::values::{GoDuration, SshHost, Text};

pub const STANDARD_PORT: u16 = 22;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ssh {
    pub host: Option<SshHost>,
    #[serde(serialize_with = "port_or_standard")]
    pub port: Option<NonZeroU16>,
    pub user: Option<Text>,
    pub key: Option<LocalPath>,
    pub passphrase: Option<Secret>,
    pub password: Option<Secret>,
    pub known_hosts: Option<LocalPath>,
    pub sudo_password: Option<Secret>,
    pub timeout: Option<GoDuration>,
    pub config: Option<LocalPath>,
    #[serde(deserialize_with = "text_or_table")]
    pub bastion: Option<Bastion>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Bastion {
    pub host: Option<SshHost>,
    pub port: Option<NonZeroU16>,
    pub user: Option<Text>,
    pub key: Option<LocalPath>,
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
