//! How nodes take turns, and how each is drained.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::selector::Selector;
use super::values::{GoDuration, Share, Version, Word};

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Rollout {
    /// How many workers restart at once: `"25%"` or `2`. By default a fifth, besides those of a group with its own
    /// `max_unavailable`.
    pub workers: Option<Share>,
    /// Groups whose nodes go first, one group after the other. See [waves](runbooks/upgrade.md#waves).
    pub order: Vec<Word>,
    /// How long `apply` and `run` wait after a node, before another takes its place.
    pub pause: Option<GoDuration>,
    /// How long anything may take to become healthy; `4m` by default.
    pub timeout: Option<GoDuration>,
    /// The releases through which [`--multi-minor`](runbooks/upgrade.md#several-minors) goes, one for a minor.
    pub via: Vec<Version>,
}

impl Rollout {
    pub fn workers_at_once(&self, workers: usize) -> usize {
        self.workers.as_ref().map_or((workers / 5).max(1), |share| share.of(workers))
    }

    /// How long anything may take to become healthy.
    pub fn timeout(&self) -> Duration {
        self.timeout.as_ref().map_or(Duration::from_secs(240), GoDuration::get)
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Drain {
    /// `false` leaves the pods where they are, in every command that would drain.
    pub enabled: bool,
    /// `false` leaves them for an upgrade within one minor.
    pub patch_upgrades: bool,
    /// How long a drain may take, with its waits for Jobs and budgets. By default `cluster.rollout.timeout`.
    pub timeout: Option<GoDuration>,
    /// How long each pod gets to stop, in place of its own `terminationGracePeriodSeconds`.
    pub grace_period: Option<GoDuration>,
    /// Evicts nothing until the node's running Jobs have ended.
    pub wait_for_jobs: bool,
    /// Lets a drain delete emptyDir data, as `--delete-local-data` does.
    pub delete_local_data: bool,
    /// The pods that a drain neither evicts nor waits for, such as `"app=ceph"`.
    pub skip: Option<Selector>,
}

impl Default for Drain {
    fn default() -> Self {
        let (timeout, grace_period, wait_for_jobs, delete_local_data, skip) = Default::default();
        Self {
            enabled: true,
            patch_upgrades: true,
            timeout,
            grace_period,
            wait_for_jobs,
            delete_local_data,
            skip,
        }
    }
}
