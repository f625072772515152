//! etcd: backups, starting from restored data, and members on hosts of their own.

pub mod dedicated;
pub mod members;
pub mod service;

use std::time::Duration;

use super::images;
use crate::diagnostic::Result;
use crate::facts::survey::Machine;
use crate::resource::change::Step;
use crate::shell::Script;
use crate::text::https_url;

fn tools() -> Script {
    Script::new(include_str!("tools.sh"))
}

/// Defines `make_backup FILE` and `keep_backups FOLDER COUNT`.
pub fn backup_functions() -> Script {
    tools().then(super::scripts::api_files()).then(Script::new(include_str!("backup.sh")))
}

pub fn make_backup(path: &str) -> Step {
    Step::long(
        "backing etcd up",
        Duration::from_secs(3600),
        backup_functions().then(Script::new("make_backup").arg(path)),
    )
}

/// Fills etcd's data folder from what `etcd restore` left on the host.
pub fn restore_seed(machine: Machine) -> Result<Step> {
    let call = Script::new(r#"with_etcd_tools "$(echo "$images" | grep /etcd:)" restore_seed"#);
    let script = tools()
        .then(images::listed(machine.inventory)?)
        .then(call.arg(machine.name()).arg(https_url(machine.address(), 2380)));
    Ok(Step::long("restoring etcd's data", Duration::from_secs(3600), script))
}
