//! The two ends of a node's turn in an upgrade or a playbook: its drain, and its way back into service.

use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe, paths};
use crate::inventory::network::Plugin;
use crate::kubeadm::{drain, version};
use crate::resource::eviction::{Eviction, Moved};
use crate::resource::{Action, Change, Disruption, Need, Resource, Step};
use crate::shell::Script;

/// What the note of a turn holds when kprov, and not somebody else, cordoned the node.
pub const UNCORDON: &str = "uncordon";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Upgrade,
    Playbook,
}

impl Purpose {
    /// The note that lasts until the node is uncordoned, and the record of the pods that were moved.
    pub fn files(self) -> [&'static str; 2] {
        match self {
            Self::Upgrade => [paths::TURN, paths::SETTLING],
            Self::Playbook => [paths::PLAYBOOK_TURN, paths::PLAYBOOK_SETTLING],
        }
    }

    /// Waits for the pods of that record. `seen` has `files`.
    pub fn settle(self, machine: Machine, seen: &Observation) -> Result<Option<Step>> {
        let moved: Vec<Moved> = seen.record(self.files()[1])?;
        Ok((!moved.is_empty())
            .then(|| Action::Settle(Eviction::of(machine.survey, machine.name()), moved).into()))
    }
}

pub struct Drain<'a>(pub Machine<'a>, pub Purpose);

impl Drain<'_> {
    /// Why the node keeps its pods.
    fn exemption(&self) -> Option<&'static str> {
        let Self(machine, purpose) = *self;
        let (policy, view) = (&machine.host.drain, machine.survey.view.as_ref());
        match () {
            () if view.is_some_and(|view| view.nodes().nth(1).is_none()) => {
                Some("the only node is not drained")
            }
            () if !policy.enabled => Some("drain.enabled is false"),
            () if purpose == Purpose::Upgrade
                && !policy.patch_upgrades
                && version::stays_in_its_minor(machine) =>
            {
                Some("a patch upgrade needs no drain here")
            }
            () => None,
        }
    }
}

impl Resource for Drain<'_> {
    fn probe(&self) -> Probe {
        Probe { reads_placement: self.exemption().is_none(), ..Probe::paths([self.1.files()[0]]) }
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (survey, name, [note, record]) = (self.0.survey, self.0.name(), self.1.files());
        let (mut change, mut is_ours, mut moved) = (Change::new("drain the node"), false, Vec::new());
        if let Some(reason) = self.exemption() {
            change.summary = format!("begin its maintenance; {reason}");
        } else {
            let placement = seen.placement.as_deref();
            let Some((placement, node)) = placement.and_then(|all| Some((all, all.node(name)?))) else {
                return Ok(Need::later(change.summary, "the API to answer"));
            };
            let eviction = Eviction::of(survey, name);
            is_ours = !node.is_cordoned();
            moved = eviction.moved(placement, is_ours);
            drain::drain(survey, &eviction, placement, &mut change);
            change.disruption = Disruption::Drains;
        }
        if !seen.has(note) {
            let eviction = std::mem::take(&mut change.steps);
            change.write(seen, record, serde_json::json!(moved).to_string(), 0o600);
            change.write(seen, note, if is_ours { UNCORDON } else { "" }, 0o600);
            change.steps.extend(eviction);
            let uncordon = is_ours.then(|| drain::uncordon(survey, name));
            change.recovery = Some(
                uncordon.into_iter().chain([Script::new("rm -f").args([note, record]).into()]).collect(),
            );
        }
        Ok(change.proven())
    }

    fn plan(&self, seen: &Observation) -> Result<Need> {
        self.need(seen).map(|need| drain::in_plan(need, seen))
    }
}

pub struct Uncordon<'a>(pub Machine<'a>);

impl Resource for Uncordon<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([paths::TURN])
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (machine, survey) = (self.0, self.0.survey);
        let stays_open =
            Drain(machine, Purpose::Upgrade).exemption().is_some() && seen.text(paths::TURN) != UNCORDON;
        let mut change = Change::new(format!(
            "wait for the node to be healthy{}",
            if stays_open { "" } else { ", and uncordon it" }
        ));
        let was_ready = survey
            .view
            .as_ref()
            .and_then(|view| view.node(machine.name()))
            .is_some_and(|node| node.why_not_ready().is_none());
        let ready = if was_ready || machine.inventory.network.plugin != Plugin::None { "True" } else { "" };
        let check = sh!("is_upgraded")
            .with("node", machine.name())
            .with("ready", ready)
            .with("version", machine.inventory.cluster.kubernetes);
        let timeout = machine.timeout();
        change.then(
            Step::wait("waiting for the node to be Ready", timeout, survey.kubectl().then(check))
                .on(&survey.lead.name),
        );
        if machine.host.is_control_plane() {
            change.wait(
                "waiting for the API server",
                timeout,
                machine.kubectl().then("kube get --raw /readyz"),
            );
        }
        if seen.text(paths::TURN) == UNCORDON {
            change.then(drain::uncordon(survey, machine.name()));
        }
        change.then(Script::new("rm -rf").args([paths::TURN, paths::UPGRADE_JOB]));
        change.quote_journal("kubelet");
        Ok(change.proven())
    }
}

/// Waits for the pods that an upgrade has moved. With `ends`, the node's upgrade is over after that.
pub struct Settle<'a> {
    pub machine: Machine<'a>,
    pub ends: bool,
}

impl Resource for Settle<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([paths::SETTLING])
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let has_waited = self.ends && !self.machine.host.hooks.after_uncordon.is_empty();
        let mut change =
            Change::new(if has_waited { "end its upgrade" } else { "wait for the moved pods to be Ready" });
        change.steps.extend(Purpose::Upgrade.settle(self.machine, seen)?.filter(|_| !has_waited));
        change.then(if self.ends { Script::new("rm -f").arg(paths::SETTLING) } else { Script::new(":") });
        Ok(change.proven())
    }
}
