//! A host's last task. Once it is done the host is a live member, which no run changes unasked.

use serde_json::{Value, json};

use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, paths};
use crate::inventory::Target;
use crate::resource::{Cause, Change, Need, Resource};
use crate::shell::Script;

/// The patches that kubeadm reads once, when the node joins.
pub fn join_patches(machine: Machine) -> Vec<Value> {
    let patches = machine.host.patches.iter().map(|patch| &patch.written);
    patches
        .filter(|patch| matches!(patch.target, Target::KubeadmInit | Target::KubeadmJoin))
        .map(|patch| json!(patch))
        .collect()
}

/// Whether the inventory's init and join patches differ from those that this node joined with.
pub fn has_late_join_patches(machine: Machine) -> bool {
    let without_paths = |patches: Vec<Value>| -> Vec<Value> {
        patches
            .into_iter()
            .map(|patch| if patch["file"].is_null() { patch } else { patch["target"].clone() })
            .collect()
    };
    let recorded = machine.facts.seen.record(paths::JOIN_PATCHES_RECORD);
    machine.is_provisioned()
        && recorded.is_ok_and(|recorded| without_paths(recorded) != without_paths(join_patches(machine)))
}

pub struct Finish<'a>(pub Machine<'a>);

impl Resource for Finish<'_> {
    fn need(&self, _: &Observation) -> Result<Need> {
        let mut change = Change::new("record that the node is complete");
        if self.0.host.is_control_plane() {
            let record = sh!("record_uid").with("file", paths::CLUSTER_UID);
            change.wait("reading the cluster's UID", self.0.timeout(), self.0.kubectl().then(record));
        }
        change.then(Script::new("rm -rf").args([
            paths::BUILDING,
            paths::STAGED_BACKUP,
            paths::JOB,
            paths::INIT_IN_PLACE,
        ]));
        Ok(change.proven())
    }
}

/// An adopted host's last task. Until then only `adopt` goes on with it.
pub struct Adopted;

impl Resource for Adopted {
    fn need(&self, _: &Observation) -> Result<Need> {
        let mut change = Change::new("record that the host is adopted");
        change.then(Script::new("mv").args([paths::ADOPTING, paths::ADOPTED]));
        change.cause = Cause::Routine;
        Ok(change.proven())
    }
}
