//! How far each control plane has come in `keys rotate`. A key's file alone cannot tell, as it is read only at a restart.

use serde::{Deserialize, Serialize};

use crate::diagnostic::Result;
use crate::facts::{Machine, Survey, paths};
use crate::shell::Script;

const FORMAT: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Key {
    /// Signs the tokens of service accounts
    ServiceAccount,
    /// Encrypts Secrets in etcd
    Encryption,
}

/// No control plane begins one before all have done the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Round {
    /// Verify or read with the new key.
    Accept,
    /// Sign or write with it.
    Use,
    /// Verify with no other.
    Retire,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Progress {
    /// The new key's name or id.
    pub key: String,
    pub round: Round,
    pub is_done: bool,
    /// By the host's clock.
    pub at: i64,
}

impl Key {
    pub fn name(self) -> &'static str {
        match self {
            Self::ServiceAccount => "service-account",
            Self::Encryption => "encryption",
        }
    }

    pub fn record_path(self) -> String {
        format!("{}rotate.{}", paths::UNFINISHED, self.name())
    }

    pub fn is_rotating(self, survey: &Survey) -> bool {
        survey.control_plane_machines().any(|plane| plane.facts.seen.has(&self.record_path()))
    }

    pub fn progress(self, plane: Machine) -> Result<Option<Progress>> {
        plane.facts.versioned(&self.record_path(), FORMAT).map_err(|error| error.on(plane.name()))
    }

    pub fn record(self, new_key: &str, round: Round, is_done: bool) -> Script {
        sh!("record_round")
            .with("path", self.record_path())
            .with("format", FORMAT)
            .with("key", serde_json::json!(new_key))
            .with("round", serde_json::json!(round))
            .with("is_done", is_done)
    }
}
