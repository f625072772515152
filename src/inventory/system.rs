//! Host settings for what the distribution runs: SELinux, the firewall and time synchronisation.

use serde::{Deserialize, Serialize};

use super::values::{Port, Server, Subnet};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Selinux {
    #[default]
    Keep,
    Permissive,
    Enforcing,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Firewall {
    pub manage: bool,
    pub trusted: Vec<Subnet>,
    pub ports: Vec<Port>,
}

impl Default for Firewall {
    fn default() -> Self {
        Self { manage: true, trusted: Vec::new(), ports: Vec::new() }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Time {
    pub sync: bool,
    pub servers: Vec<Server>,
}
