//! Rounds over the control planes, each of which writes a key's file and restarts what reads it.

use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Survey};
use crate::inventory::Target;
use crate::kubeadm::pki::key_rotation::{Key, Progress, Round};
use crate::kubeadm::{backup, join_token, restart};
use crate::playbook::{Task, in_stages};
use crate::resource::{Change, Step};
use crate::shell::Script;

/// How soon the old key must go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// Pods get the time to renew their tokens.
    Routine,
    Now,
    /// Also a key of a rotation that has begun counts as leaked, since backups hold it.
    Leaked,
}

pub struct Plane<'a> {
    machine: Machine<'a>,
    /// The key's files, as the rounds so far will leave them.
    files: Observation,
    /// The latest round that it has begun, and whether it is done.
    pub reached: Option<(Round, bool)>,
}

/// What one round does on each control plane.
pub struct Edit<'a> {
    pub round: Round,
    pub summary: &'a str,
    pub path: &'static str,
    pub content: &'a str,
    /// Whether a file serves the round as it is.
    pub suffices: &'a dyn Fn(&str) -> bool,
    pub readers: &'a [Target],
    /// Proves it on the restarted API server. It has `kube`.
    pub check: Option<Script>,
    pub warnings: Vec<String>,
}

pub struct Rotation<'a> {
    key: Key,
    new_key: String,
    pub planes: Vec<Plane<'a>>,
    pub tasks: Vec<Task>,
}

pub fn records(key: Key, survey: &Survey) -> Result<Vec<Progress>> {
    survey.control_plane_machines().filter_map(|plane| key.progress(plane).transpose()).collect()
}

impl<'a> Rotation<'a> {
    pub fn new(key: Key, new_key: String, planes: Vec<(Machine<'a>, Observation)>) -> Result<Self> {
        let mut rotation = Self { key, new_key, planes: Vec::new(), tasks: Vec::new() };
        for (machine, files) in planes {
            let own = key.progress(machine)?.filter(|progress| progress.key == rotation.new_key);
            rotation.planes.push(Plane { machine, files, reached: own.map(|own| (own.round, own.is_done)) });
            if machine.is_lead() && !key.is_rotating(machine.survey) {
                let backup =
                    backup::change(machine.inventory, &format!("before-{}-key-rotation", key.name()));
                rotation.tasks.push(Task::fixed("backup", [(machine.name(), backup)]));
            }
        }
        Ok(rotation)
    }

    /// Says whether any control plane has this round still to do.
    pub fn add_round(&mut self, name: &str, edit: &Edit) -> bool {
        let mut changes = Vec::new();
        // A lone API server meets no other's tokens or Secrets, so one restart serves this round and the next.
        let restarts = self.planes.len() > 1 || edit.round != Round::Accept;
        for plane in &mut self.planes {
            if plane.reached < Some((edit.round, true)) || !(edit.suffices)(&plane.files.text(edit.path)) {
                changes.push((plane.machine.name(), plane.change(self.key, &self.new_key, edit, restarts)));
            }
        }
        let is_due = !changes.is_empty();
        self.tasks.extend(is_due.then(|| Task::fixed(name, changes)));
        is_due
    }

    pub fn finish(mut self, lead: Machine, urgency: Urgency) -> Vec<Task> {
        if urgency == Urgency::Leaked {
            self.tasks.push(Task::fixed("revoke-tokens", [(lead.name(), join_token::revoke_all(lead))]));
        }
        let forget = Step::from(Script::new("rm -f").arg(self.key.record_path()));
        let steps = self.planes.iter().map(|plane| forget.clone().on(plane.machine.name())).collect();
        let change = Change { steps, ..Change::new("record that the rotation is finished") };
        self.tasks.push(Task::fixed("record-rotation", [(lead.name(), change)]));
        self.into_tasks()
    }

    pub fn into_tasks(self) -> Vec<Task> {
        in_stages(self.tasks.into_iter().map(|task| vec![task]))
    }
}

impl Plane<'_> {
    fn change(&mut self, key: Key, new_key: &str, edit: &Edit, restarts: bool) -> Change {
        let (machine, mut change) = (self.machine, Change::new(edit.summary));
        change.then(key.record(new_key, edit.round, false));
        change.write_secret(&self.files, edit.path, Some(edit.content));
        let written = change.edits().filter_map(|edit| Some((edit.path.clone(), edit.after.clone()?)));
        self.files.files.extend(written);
        if !restarts {
            // The round stays open in the record, in case a second control plane joins before the next.
            return change;
        }
        restart::pods(machine, edit.readers, &machine.facts.seen, &mut change);
        if let Some(check) = &edit.check {
            let check = machine.kubectl().then(check.clone()).with("seconds", 10);
            change.wait("checking the API server's keys", machine.timeout(), check);
        }
        change
            .steps
            .extend((edit.round == Round::Retire).then(|| Step::put_record(backup::KEYS_RETIRED, "")));
        change.then(key.record(new_key, edit.round, true));
        change.warnings.extend(edit.warnings.iter().cloned());
        self.reached = Some((edit.round, true));
        change
    }
}
