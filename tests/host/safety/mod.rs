//! The rules of docs/safety.md, each tried as an operator could break it.

mod backups;
mod certificates;
mod consent;
mod disruption;
mod etcd_data;
mod etcd_members;
mod etcd_versions;
mod host_state;
mod identity;
mod objects;
mod old_inventories;
mod restoring;
mod secrets;
mod wiping;

use crate::rig::Rig;

/// Settings under which each of the two hosts is listed at the other's address.
fn swapped((one, one_at): (&str, u8), (other, other_at): (&str, u8)) -> String {
    format!("hosts.{one}.address = '192.0.2.{other_at}'\nhosts.{other}.address = '192.0.2.{one_at}'")
}

fn ca(rig: &Rig) -> String {
    rig.on("cp1", "cat /etc/kubernetes/pki/ca.crt")
}

/// The ids of the control plane's processes.
fn processes(rig: &Rig) -> String {
    rig.on("cp1", "pgrep -l '^(etcd|kube-.*)$'")
}
