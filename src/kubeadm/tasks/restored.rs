//! What follows an init from a backup: the proof that the API serves the backup's data, and the kubelets' restart.

use serde::Deserialize;

use super::kubelet;
use crate::diagnostic::{Context, Result};
use crate::facts::node::CONTROL_PLANE_LABEL;
use crate::facts::paths;
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Machine;
use crate::kubeadm::phases::{self, Subcommand};
use crate::resource::change::{Change, Restart, Step};
use crate::resource::{Need, Resource};
use crate::shell::Script;

/// The note, among the pending restarts, that a kubelet knows of a newer state than the restored one.
pub const STALE_KUBELET: &str = "kubelet-after-restore";

/// The backup's objects are there already, and these phases would put the inventory's in their place.
pub const SKIPPED_PHASES: [&str; 2] = ["addon", "mark-control-plane"];

/// A single object is read from etcd, never from the API server's cache. Older backups record no UID.
const IS_THE_BACKUPS: &str = r#"uid=$(kube get namespace kube-system -o jsonpath={.metadata.uid})
differs() { echo "the API serves the cluster $uid, which is not the backup's" && exit 99; }
[ -n "$uid" ]
[ "$uid" = "${recorded:-$uid}" ] || differs
[ ! -e "$staged/etcd.db" ] || grep -qazF "$uid" "$staged/etcd.db" || differs
cmp -s /etc/kubernetes/pki/ca.crt "$staged/pki/ca.crt" || { echo "the CA is not the backup's" && exit 99; }
kube get secrets --all-namespaces -o name >/dev/null"#;

const MARK_IF_NEW: &str = r#"marked=$(kube get nodes -l "$label" --field-selector "metadata.name=$node" -o name)
[ -n "$marked" ] || kubeadm init phase mark-control-plane --config "$config""#;

#[derive(Deserialize)]
struct Recorded {
    cluster_uid: Option<String>,
}

pub struct RestoredData<'a>(pub Machine<'a>);

impl Resource for RestoredData<'_> {
    fn probe(&self) -> Probe {
        Probe::default()
    }

    fn need(&self, _: &Observation) -> Result<Need> {
        let machine = self.0;
        let recorded: Recorded = serde_json::from_slice(machine.facts.seen.bytes(paths::STAGED_INFO))
            .context(format!("cannot read {}", paths::STAGED_INFO))?;
        let mut change = Change::new("check that the API serves the backup's data, and can read its Secrets");
        let check = Script::new(IS_THE_BACKUPS)
            .with("recorded", recorded.cluster_uid.unwrap_or_default())
            .with("staged", paths::STAGED_BACKUP);
        change.then(Step::wait(
            "checking the restored data",
            machine.timeout(),
            machine.kubectl().then(check),
        ));
        if !phases::skipped(machine.inventory, Subcommand::Init).contains("mark-control-plane") {
            let mark = Script::new(MARK_IF_NEW)
                .with("label", CONTROL_PLANE_LABEL)
                .with("node", machine.name())
                .with("config", paths::KUBEADM_CONFIG);
            change.then(Step::wait(
                "marking the control plane",
                machine.timeout(),
                machine.kubectl().then(mark),
            ));
        }
        change.proves_itself = true;
        Ok(change.into())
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
        (change.follows_membership, change.proves_itself) = (true, true);
        Ok(change.into())
    }
}
