//! Host settings for what the distribution runs: SELinux, the firewall and time synchronisation.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::{Port, Server, Subnet};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Selinux {
    #[default]
    Keep,
    Permissive,
    Enforcing,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Firewall {
    /// Lets the cluster through a running [firewalld or ufw](distributions.md#firewalls).
    pub manage: bool,
    /// More CIDRs from which everything is let in.
    pub trusted: Vec<Subnet>,
    /// Ports to open to all, such as `"30000-32767/tcp"`.
    pub ports: Vec<Port>,
}

impl Default for Firewall {
    fn default() -> Self {
        Self { manage: true, trusted: Vec::new(), ports: Vec::new() }
    }
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Time {
    /// Keeps [the clock](distributions.md#time) in sync.
    pub sync: bool,
    /// Added to the time daemon's own.
    pub servers: Vec<Server>,
}
