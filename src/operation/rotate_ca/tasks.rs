//! The tasks of one stage. Each compares what a host has with what the stage calls for, so the same tasks go forward,
//! go back, and finish a run that was cut off.

use super::goal::Goal;
use super::host_cas::RotateHostCas;
use super::{cluster, kubelet};
use crate::addon::restart::RestartSystemPods;
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::rotation::{Rotation, Stage};
use crate::facts::{Machine, Observation, Probe, Survey, paths};
use crate::kubeadm::{backup, join_token};
use crate::plan::review::{Entry, Shown};
use crate::playbook::{Task, boxed, in_stages};
use crate::resource::{Change, Need, Resource, Step};
use crate::shell::Script;
use std::rc::Rc;

type Factory = for<'a> fn(Machine<'a>, Rc<Goal>) -> Result<Option<Box<dyn Resource + 'a>>>;

pub fn of_stage(goal: &Rc<Goal>, survey: &Survey) -> Result<Vec<Task>> {
    let task = |name, resource: Factory| {
        let goal = goal.clone();
        Task::of_command(name, move |machine| match machine.facts.is_node() {
            true => resource(machine, goal.clone()),
            false => Ok(None),
        })
    };
    let backup = survey
        .rotation()?
        .is_none()
        .then(|| backup::change(survey.inventory, &format!("before-ca-rotation-{}", goal.rotation.id)));
    // Before the stage and after it, since whoever has the old CA can make new ones until it is distrusted.
    let revoke = |name| {
        let lead = survey.machine(survey.lead).filter(|_| goal.revokes_tokens && survey.view.is_some());
        Task::fixed(name, lead.map(|lead| (lead.name(), join_token::revoke_all(lead))))
    };
    let stages = [
        Task::fixed("backup", backup.map(|change| (survey.lead.name.as_str(), change))),
        revoke("revoke-tokens"),
        task("keep-cas", |machine, goal| Ok(machine.host.is_control_plane().then(|| boxed(Keep(goal))))),
        task("control-plane", |machine, goal| {
            Ok(machine.holds_cluster_state().then(|| boxed(RotateHostCas(machine, goal))))
        }),
        task("kubelet", |machine, goal| Ok(kubelet::Kubelet::new(machine, goal).map(boxed))),
        task("serving-certificate", |machine, goal| {
            Ok(kubelet::ServingRequest::new(machine, &goal)?.map(boxed))
        }),
        task("publish", |machine, goal| {
            Ok(machine.is_lead().then(|| boxed(cluster::Publish(machine, goal))))
        }),
        task("restart-system-pods", |machine, goal| {
            let is_due = machine.is_lead() && goal.cluster_ca().is_some() && goal.stage.trusts_both();
            let annotation = ("kprov/ca-rotation", goal.rotation.id.clone());
            is_due.then(|| RestartSystemPods::new(machine, annotation).map(boxed)).transpose()
        }),
        revoke("revoke-tokens-again"),
        task("finish", |machine, goal| {
            Ok((machine.host.is_control_plane() && !goal.stage.trusts_both())
                .then(|| boxed(SetAside(machine, goal))))
        }),
    ];
    Ok(in_stages(stages.map(|task| vec![task])))
}

/// What the plan of the `earlier` stage shows of the one after it.
pub fn preview(survey: &Survey, stage: Stage, earlier: Stage) -> Entry {
    let change = Shown {
        task: stage.to_string(),
        summary: format!("go on to the stage {stage}: {}", stage.summary()),
        awaiting: Some(format!("the stage {earlier}")),
        warnings: vec!["it restarts what reads the CAs on these hosts, one control plane at a time".into()],
        ..Shown::default()
    };
    let nodes = survey.selected_machines().filter(|machine| machine.facts.is_node());
    Entry { hosts: nodes.map(|machine| machine.name().into()).collect(), change }
}

/// Every control plane has both pairs before any host changes.
struct Keep(Rc<Goal>);

impl Resource for Keep {
    fn probe(&self) -> Probe {
        Probe::paths([paths::ROTATION])
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let present = serde_json::from_slice::<Rotation>(seen.bytes(paths::ROTATION));
        if present.is_ok_and(|present| present.id != self.0.rotation.id) {
            let error =
                Diagnostic::new(format!("{} is of another rotation, and holds its keys", paths::ROTATION));
            return Err(error.hint("if another run has begun one meanwhile, run again"));
        }
        let mut change = Change::new("keep the old and the new CAs");
        change.write_secret(seen, paths::ROTATION, Some(&self.0.rotation.to_text()));
        Ok(change.into())
    }
}

struct SetAside<'a>(Machine<'a>, Rc<Goal>);

impl Resource for SetAside<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([paths::ROTATION])
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let aside = format!("{}/ca-rotation-{}.json", paths::BACKUPS, self.1.rotation.id);
        let mut change =
            Change::new(format!("end the rotation, and keep both sets of CAs in {}", paths::BACKUPS));
        let script = Script::new(r#"install -D -m 600 "$record" "$aside"; sync "$aside"; rm "$record""#);
        let script = script.with("record", paths::ROTATION).with("aside", aside);
        if seen.has(paths::ROTATION) {
            change.steps.extend(
                (self.1.stage == Stage::Distrust).then(|| Step::put_record(backup::KEYS_RETIRED, "")),
            );
            change.steps.extend([script.into(), backup::tidy(self.0.inventory)]);
        }
        Ok(change.into())
    }
}
