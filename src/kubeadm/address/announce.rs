//! The end of a node's move, once the API answers.

use crate::facts::survey::address::NOTE;
use crate::facts::{Machine, paths};
use crate::resource::{Change, Unconditional};
use crate::shell::Script;

/// It uses the kubelet's credentials, and so also proves the node's own way to the API.
pub fn announce(machine: Machine) -> Option<Unconditional> {
    if !machine.is_moving() {
        return None;
    }
    let mut change = Change::new(
        "once the Node has its new address, restart its DaemonSet pods that use the host's network",
    );
    let kube = machine.kubectl_as_kubelet().with("node", machine.name());
    for address in machine.addresses() {
        let check = kube.clone().then(sh!("is_reported")).with("address", address);
        change.wait(format!("waiting for the Node to report {address}"), machine.timeout(), check);
    }
    change.long(
        "restarting the pods on the host's network",
        machine.timeout(),
        kube.then(sh!("restart_host_pods")),
    );
    change.then(Script::new("rm -f").arg(paths::pending(NOTE)));
    change.quote_journal("kubelet");
    Some(Unconditional(change))
}
