//! The folders in which containerd and the kubelet keep their data.

use std::path::Path;

use crate::diagnostic::{Diagnostic, Result};
use crate::facts::Machine;
use crate::shell::quote_if_needed;

/// Running containers hold mounts below the old folder, so a node moves only by leaving the cluster.
pub fn check_unmoved(machine: Machine, program: &str, from: &str, to: &str) -> Result<()> {
    if !machine.facts.is_node() || Path::new(from) == Path::new(to) {
        return Ok(());
    }
    let (file, name) = (quote_if_needed(machine.inventory.file()), machine.name());
    let steps = match machine.host.holds_cluster_state() && machine.survey.state_holders().count() == 1 {
        true => format!("kprov etcd backup {file} --out move.tar && kprov etcd restore {file} move.tar"),
        false => format!("kprov remove {file} {name} && kprov apply {file} --rejoin {name} --limit {name}"),
    };
    Err(Diagnostic::new(format!("{program}'s data cannot move from {from} to {to} on a live node"))
        .caused_by("its running pods would stay behind, where nothing manages them")
        .hint(format!("put {program}.data_dir back, or keep it and run `{steps}`")))
}
