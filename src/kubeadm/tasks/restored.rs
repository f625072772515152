//! What follows an init from a backup: the proof that the API serves the backup's data, and the kubelets' restart.

use serde::Deserialize;

use super::kubelet;
use crate::diagnostic::{Context, Result};
use crate::facts::node::CONTROL_PLANE_LABEL;
use crate::facts::{Machine, Observation, Probe, paths};
use crate::kubeadm::phases::{self, Subcommand};
use crate::resource::{Cause, Change, Need, Resource, Restart};
use crate::shell::Script;

/// The note, among the pending restarts, that a kubelet knows of a newer state than the restored one.
pub const STALE_KUBELET: &str = "kubelet-after-restore";

/// The backup's objects are there already, and these phases would put the inventory's in their place.
pub const SKIPPED_PHASES: [&str; 2] = ["addon", "mark-control-plane"];

#[derive(Deserialize)]
struct Recorded {
    cluster_uid: Option<String>,
}

pub struct RestoredData<'a>(pub Machine<'a>);

impl Resource for RestoredData<'_> {
    fn need(&self, _: &Observation) -> Result<Need> {
        let machine = self.0;
        let recorded: Recorded = serde_json::from_slice(machine.facts.seen.bytes(paths::STAGED_INFO))
            .context(format!("cannot read {}", paths::STAGED_INFO))?;
        let mut change = Change::new("check that the API serves the backup's data, and can read its Secrets");
        let check = sh!("is_the_backups")
            .with("recorded", recorded.cluster_uid.unwrap_or_default())
            .with("staged", paths::STAGED_BACKUP);
        change.wait("checking the restored data", machine.timeout(), machine.kubectl().then(check));
        if !phases::skipped(machine.inventory, Subcommand::Init).contains("mark-control-plane") {
            let mark = sh!("mark_if_new")
                .with("label", CONTROL_PLANE_LABEL)
                .with("node", machine.name())
                .with("config", paths::KUBEADM_CONFIG);
            change.wait("marking the control plane", machine.timeout(), machine.kubectl().then(mark));
        }
        Ok(change.proven())
    }
}

/// Restarts the kubelet with the settings that it has, so that edits which are pending stay so.
pub struct StaleKubelet<'a>(pub Machine<'a>);

impl Resource for StaleKubelet<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([paths::pending(STALE_KUBELET)]).path(kubelet::CONFIG)
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let note = paths::pending(STALE_KUBELET);
        let mut change =
            Change::new("restart the kubelet, since it knows of a newer state than the restored one");
        change.steps.extend([kubelet::restart(self.0), kubelet::await_health(self.0, seen)]);
        change.then(Script::new("rm -f").arg(note));
        change.restarts.push(Restart::Kubelet);
        change.quote_journal("kubelet");
        change.cause = Cause::Membership;
        Ok(change.proven())
    }
}
