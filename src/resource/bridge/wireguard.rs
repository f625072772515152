//! A node's key for WireGuard. The private half stays on the node, which puts the public half on its own Node.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::diagnostic::Result;
use crate::facts::node::Node;
use crate::facts::survey::Helper;
use crate::facts::{Machine, Observation, Probe};
use crate::resource::{Cause, Change, Need, Resource};
use crate::shell::Script;

/// Beside those of wg-quick, Calico, Flannel and Cilium.
pub const PORT: u16 = 51830;
/// routes.sh names it too. No backup holds it.
const KEY: &str = "/var/lib/kprov/wireguard.key";
const ANNOTATION: &str = "kprov/wireguard-key";
const PUBLIC: &str = "public key";

/// A node writes its own annotation, so anything but a key counts as none.
pub fn public_key(node: Node<'_>) -> Option<&str> {
    node.annotation(ANNOTATION).filter(|text| BASE64_STANDARD.decode(text).is_ok_and(|key| key.len() == 32))
}

fn on_node(machine: Machine, script: Script) -> Script {
    let script = machine.kubectl_as_kubelet().then(script);
    script.with("key", KEY).with("node", machine.name()).with("annotation", ANNOTATION)
}

/// For a node that no longer uses its key.
pub fn forget(machine: Machine) -> Script {
    on_node(machine, Script::new(r#"rm -f "$key"; kube annotate node "$node" "$annotation-""#))
}

pub struct Key<'a>(Machine<'a>);

impl<'a> Key<'a> {
    pub fn new(machine: Machine<'a>) -> Option<Self> {
        machine.needs(Helper::Wireguard).then_some(Self(machine))
    }
}

impl Resource for Key<'_> {
    fn probe(&self) -> Probe {
        Probe::default().command(PUBLIC, Script::new(r#"wg pubkey <"$key""#).with("key", KEY)).cluster()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (machine, summary) = (self.0, "give the node a key for WireGuard, and publish its public half");
        let Some(node) = seen.cluster.as_ref().and_then(|view| view.node(machine.name())) else {
            return Ok(Need::later(summary, "the node to register"));
        };
        if seen.printed(PUBLIC).is_ok_and(|own| public_key(node) == Some(own.trim())) {
            return Ok(Need::Nothing);
        }
        // A restore brings the Node back with an older key, or with none.
        let mut change = Change { cause: Cause::Membership, ..Change::new(summary) };
        change.wait("publishing the key", machine.timeout(), on_node(machine, sh!("publish_key")));
        Ok(change.proven())
    }
}
