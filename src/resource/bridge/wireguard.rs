//! A node's key for WireGuard. The private half stays on the node, which puts the public half on its own Node.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::diagnostic::{Diagnostic, Result};
use crate::facts::node::Node;
use crate::facts::survey::Helper;
use crate::facts::{Machine, Observation, Probe};
use crate::resource::{Cause, Change, Need, Resource};
use crate::shell::Script;
use crate::text::joined;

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
        let is_left_out =
            |other: &Node| !other.is_silent() && !machine.survey.selected.contains(other.name());
        let left_out = joined(machine.survey.nodes().filter(is_left_out).map(Node::name), ", ");
        if public_key(node).is_some()
            && !seen.succeeded(PUBLIC)
            && machine.facts.is_node()
            && !left_out.is_empty()
        {
            let refusal =
                format!("the node needs a new key for WireGuard, and this run would not tell {left_out}");
            change.blockers.push(Diagnostic::new(refusal).hint("apply without --limit"));
        }
        change.wait("publishing the key", machine.timeout(), on_node(machine, sh!("publish_key")));
        Ok(change.proven())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::facts::fixture::Fixture;

    #[test]
    fn a_lost_key_is_replaced_only_in_a_run_that_tells_every_node() {
        let key = BASE64_STANDARD.encode([1; 32]);
        let mut cluster = Fixture::with(&["cp1", "w1"], "network.tunnel = 'wireguard'");
        cluster.nodes.pop();
        cluster
            .objects
            .push(json!({"kind": "Node", "metadata": {"name": "w1", "annotations": {ANNOTATION: key}}}));
        let blockers = |selected: &[&str], seen: Observation| {
            let survey = cluster.survey(selected);
            let seen = Observation { cluster: survey.view.clone(), ..seen };
            let need = Key::new(survey.machines().last().unwrap()).unwrap().need(&seen).unwrap();
            need.change().map(|change| change.blockers.len())
        };

        assert_eq!(blockers(&["w1"], Observation::default().with_output(PUBLIC, &key)), None);
        assert_eq!(blockers(&["w1"], Observation::default()), Some(1));
        assert_eq!(blockers(&["cp1", "w1"], Observation::default()), Some(0));
    }
}
