//! A playbook's reboot, and the end of a host's turn in one.

use std::time::Duration;

use super::turn::{Purpose, UNCORDON};
use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe, paths};
use crate::kubeadm::drain;
use crate::kubeadm::etcd::members;
use crate::resource::{Action, Change, Need, Resource, Restart};
use crate::shell::Script;

/// Waits until the host is as well as it was when the run began.
fn await_health(machine: Machine, change: &mut Change) {
    let timeout = machine.timeout();
    if machine.holds_etcd() {
        change.wait("waiting for etcd", timeout, members::has_leader(machine));
    }
    if machine.host.is_control_plane() {
        let is_ready = machine.kubectl().with("seconds", 10).then("kube get --raw /readyz");
        change.wait("waiting for the API server", timeout, is_ready);
    }
    if let Some(node) = machine.survey.view.as_ref().and_then(|view| view.node(machine.name())) {
        let ready = if node.why_not_ready().is_none() { "True" } else { "" };
        let check = machine
            .kubectl_as_kubelet()
            .then(sh!("has_reported"))
            .with("node", node.name())
            .with("ready", ready);
        change.wait("waiting for the node to be Ready", timeout, check);
    }
    change.quote_journal("kubelet");
}

pub struct Reboot<'a>(pub Machine<'a>, pub Duration);

impl Resource for Reboot<'_> {
    fn need(&self, _: &Observation) -> Result<Need> {
        let Self(machine, timeout) = *self;
        let mut change = Change::new("reboot");
        change.then(Action::Reboot(timeout));
        change.proves_itself = true;
        if !machine.facts.is_node() {
            return Ok(change.into());
        }

        change.restarts.push(Restart::Host);
        change.restarts.extend(machine.holds_etcd().then_some(Restart::Etcd));
        await_health(machine, &mut change);
        Ok(change.into())
    }
}

/// Waits for a host to be healthy after its part of a rolling playbook, and uncordons it.
pub struct EndOfTurn<'a>(pub Machine<'a>);

impl Resource for EndOfTurn<'_> {
    fn probe(&self) -> Probe {
        Probe::paths(Purpose::Playbook.files())
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let machine = self.0;
        if !seen.has(paths::PLAYBOOK_TURN) {
            return Ok(Need::Nothing);
        }
        let is_ours = seen.text(paths::PLAYBOOK_TURN) == UNCORDON;
        let mut change = Change::new(format!(
            "wait for the node to be healthy{}",
            if is_ours { ", and uncordon it" } else { "" }
        ));
        await_health(machine, &mut change);
        change.steps.extend(is_ours.then(|| drain::uncordon(machine.survey, machine.name())));
        change.steps.extend(Purpose::Playbook.settle(machine, seen)?);
        change.then(Script::new("rm -f").args(Purpose::Playbook.files()));
        Ok(change.into())
    }
}
