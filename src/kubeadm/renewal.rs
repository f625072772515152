//! What `certs renew` and the renewal timer both run.

use serde_json::json;

use super::{config, scripts};
use crate::diagnostic::Result;
use crate::document;
use crate::inventory::Inventory;
use crate::shell::Script;

/// Defines `renew_files` and `restart_pods`.
pub fn functions(inventory: &Inventory) -> Result<Script> {
    let whole = config::cluster(inventory, super::encryption::Stage::Off)?.document;
    let kept =
        ["apiVersion", "kind", "kubernetesVersion", "certificateValidityPeriod", "encryptionAlgorithm"];
    let config = document::without_blanks(json!(
        kept.map(|key| (key, &whole[key])).into_iter().collect::<indexmap::IndexMap<_, _>>()
    ));
    Ok(scripts::processes()
        .then(crate::facts::missing_files())
        .then(Script::new(include_str!("renewal.sh")))
        .with("config", document::to_yaml(&config)?))
}
