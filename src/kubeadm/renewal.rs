//! What `certs renew` and the renewal timer both run.

use serde_json::json;

use super::{config, restart};
use crate::diagnostic::Result;
use crate::document;
use crate::facts::{Machine, paths};
use crate::inventory::Inventory;
use crate::shell::Script;

/// Defines `renew_files`, and its steps for a draft.
pub fn functions(inventory: &Inventory) -> Result<Script> {
    let whole = config::cluster(inventory, super::encryption::Stage::Off)?.document;
    let kept =
        ["apiVersion", "kind", "kubernetesVersion", "certificateValidityPeriod", "encryptionAlgorithm"];
    let config = document::without_blanks(json!(
        kept.map(|key| (key, &whole[key])).into_iter().collect::<indexmap::IndexMap<_, _>>()
    ));
    Ok(sh!("renewal").with("config", document::to_yaml(&config)?))
}

/// etcd reads its certificates at each handshake, so it does not restart.
pub fn of_timer(machine: Machine) -> Result<Script> {
    let renew = functions(machine.inventory)?.then("renew_files");
    if !machine.host.is_control_plane() {
        return Ok(renew);
    }
    let restart = sh!("renewal_timer")
        .then(Script::new("restart_in_turn").args(restart::API_PODS.map(|pod| pod.name())))
        .with("name", machine.name())
        .with("port", machine.inventory.cluster.api_port())
        .with("note", paths::pending(crate::kubeadm::restart::NOTE))
        .with("patience", machine.timeout().as_secs())
        .with("seconds", 20);
    Ok(renew.then(machine.kubectl()).then(restart::functions()).then(restart))
}
