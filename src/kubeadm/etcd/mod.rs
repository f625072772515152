//! etcd: starting from restored data, and members on hosts of their own.

pub mod dedicated;
pub mod listing;
pub mod members;
pub mod membership;
pub mod patch;
pub mod repair;
pub mod service;
pub mod space;
pub mod storage;
pub mod version;

use std::time::Duration;

use super::images;
use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, paths};
use crate::resource::Step;
use crate::shell::Script;
use crate::text::https_url;

pub fn tools() -> Script {
    sh!("tools")
}

/// Runs a command of tools.sh with the tools of the etcd that the host will run.
pub fn with_tools(machine: Machine, words: &[&str]) -> Result<Script> {
    let call = match machine.inventory.cluster.etcd.is_service() {
        true => Script::new("with_etcd_tools ''"),
        false => {
            images::listed(machine.inventory)?.then(r#"with_etcd_tools "$(echo "$images" | grep /etcd:)""#)
        }
    };
    Ok(super::scripts::dismantling_functions().then(tools()).then(call.args(words)))
}

/// `function` is `try_snapshot` or `restore_snapshot`.
pub fn on_snapshot(machine: Machine, function: &str, staged: &str, data_dir: &str) -> Result<Script> {
    with_tools(machine, &[function, staged, data_dir, machine.name(), &https_url(machine.address(), 2380)])
}

/// Fills etcd's data folder from the backup that `etcd restore` left on the host. `seen` has `storage::probe`.
pub fn restore_staged(machine: Machine, seen: &Observation) -> Result<Step> {
    let data_dir = storage::wanted_data_dir(machine, seen)?;
    let script = on_snapshot(machine, "restore_snapshot", paths::STAGED_BACKUP, &data_dir)?;
    Ok(Step::long("restoring etcd's data", Duration::from_secs(3600), script))
}
