//! Scripts for a database that has reached its quota.

use std::time::Duration;

use crate::facts::Machine;
use crate::facts::etcd::gateway;
use crate::resource::Step;
use crate::shell::Script;

/// For a compaction or a defragmentation.
pub const DEADLINE: Duration = Duration::from_secs(30 * 60);

/// Runs `script` with `etcd_api` for the host's member, and the functions of space.sh.
pub fn on_member(machine: Machine, script: Script) -> Script {
    let functions = gateway(machine.address()).then(sh!("space"));
    functions.then(script).with("seconds", DEADLINE.as_secs())
}

/// For a restored member that is running.
pub fn clear_restored_alarms(machine: Machine) -> Step {
    Step::long("checking etcd's alarms", DEADLINE, on_member(machine, Script::new("clear_restored_alarms")))
}
