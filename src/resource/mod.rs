//! Things that a host must have. A resource describes commands and never runs them.

pub mod bridge;
pub mod bundled_images;
mod bundled_packages;
pub mod change;
pub mod coexistence;
pub mod containerd;
pub mod content;
pub mod crio;
pub mod custom;
pub mod data_dir;
#[cfg(test)]
pub mod decision_fixture;
pub mod dns;
pub mod eviction;
pub mod firewall;
pub mod flannel;
pub mod host_names;
pub mod images;
pub mod kernel;
pub mod kube_vip;
pub mod listed_packages;
pub mod loopback;
pub mod node;
pub mod optional;
pub mod package_manager;
pub mod packages;
pub mod payload;
pub mod release;
pub mod restart;
pub mod runtime_classes;
pub mod selinux;
pub mod serving_certificate;
pub mod swap;
pub mod time;
pub mod trust_store;
pub mod unit;

pub use self::change::{Action, Cause, Change, Diff, Disruption, Restart, Step};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::{Observation, Probe};
use crate::shell::Script;

pub trait Resource {
    fn probe(&self) -> Probe {
        Probe::default()
    }

    fn need(&self, seen: &Observation) -> Result<Need>;

    /// For the lead, while the need is `Later`: succeeds once another look is worth its cost.
    fn watch(&self) -> Option<Script> {
        None
    }

    /// Whether it can decide from a recent view of the cluster that another task took. Hosts get to a task one by one,
    /// and would each list the whole cluster.
    fn takes_recent_view(&self) -> bool {
        false
    }

    /// What a plan shows, before the tasks that this one comes after have run.
    fn plan(&self, seen: &Observation) -> Result<Need> {
        self.need(seen)
    }

    /// Stands for what it will write, as far as the change in a plan does not. It may hold secrets.
    fn content(&self) -> Result<String> {
        Ok(String::new())
    }

    /// What a node that joins by itself does. Nobody looks at it first, so by default it is taken for blank.
    fn at_boot(&self) -> Result<Need> {
        self.need(&Observation::default())
    }

    /// What a plan says of one that needs nothing now, but may after these tasks on its host.
    fn may_run(&self, _earlier: &[&str]) -> Option<String> {
        None
    }
}

#[derive(Clone, Debug)]
pub enum Need {
    Nothing,
    Change(Box<Change>),
    /// Depends on something that the cluster does not show yet. The engine waits and asks again.
    Later {
        summary: String,
        awaiting: String,
    },
    /// Only in a plan: the cluster's API is down, and without it there is no telling.
    Unknown,
    /// No resource says this. It names an edit that the run leaves to the next `apply`, or why that cannot be made.
    Pending(String),
}

impl Need {
    pub fn later(summary: impl Into<String>, awaiting: impl Into<String>) -> Self {
        Self::Later { summary: summary.into(), awaiting: awaiting.into() }
    }

    pub fn once_api_answers(summary: impl Into<String>) -> Self {
        Self::later(summary, "the API to answer")
    }

    /// Whether a plan lists it.
    pub fn is_work(&self) -> bool {
        matches!(self, Self::Change(_) | Self::Later { .. })
    }

    pub fn change(&self) -> Option<&Change> {
        if let Self::Change(change) = self { Some(change) } else { None }
    }
}

impl Change {
    /// The need for a change whose own steps show that it has worked.
    pub fn proven(self) -> Need {
        Self { proves_itself: true, ..self }.into()
    }
}

impl From<Change> for Need {
    fn from(change: Change) -> Self {
        if change.steps.is_empty() { Self::Nothing } else { Self::Change(Box::new(change)) }
    }
}

/// A change that a command asks for whatever the host is like. Its steps must prove it.
pub struct Unconditional(pub Change);

impl Resource for Unconditional {
    fn need(&self, _: &Observation) -> Result<Need> {
        Ok(self.0.clone().proven())
    }
}

/// Stands for a resource that the host's settings cannot be made into.
pub struct Refused(pub Diagnostic);

impl Resource for Refused {
    fn need(&self, _: &Observation) -> Result<Need> {
        Err(self.0.clone())
    }
}

pub const OWNED_HEADER: &str = "# Written by kprov, which replaces any edit.\n";

const BEGIN: &str = "# BEGIN kprov\n";
const END: &str = "# END kprov\n";

/// Whether somebody else's file gains kprov's block, and is otherwise as it was.
pub fn only_gains_block(before: &str, after: &str) -> bool {
    after
        .strip_prefix(before)
        .is_some_and(|added| added.trim_start().starts_with(BEGIN) && added.ends_with(END))
}

/// Somebody else's file with kprov's block set to `lines`. All other bytes stay.
fn with_block(file: &[u8], lines: &[String]) -> Vec<u8> {
    let old: Vec<&[u8]> = file.split_inclusive(|byte| *byte == b'\n').collect();
    let find = |marker: &str| old.iter().rposition(|line| line.trim_ascii() == marker.trim().as_bytes());
    let (before, after) = match (find(BEGIN), find(END)) {
        (Some(begin), Some(end)) if begin < end => (&old[..begin], &old[end + 1..]),
        _ => (&old[..], &[][..]),
    };
    let mut new = before.concat();
    if !lines.is_empty() {
        if !new.is_empty() && !new.ends_with(b"\n") {
            new.push(b'\n');
        }
        new.extend(format!("{BEGIN}{}\n{END}", lines.join("\n")).bytes());
    }
    new.extend(after.concat());
    new
}
