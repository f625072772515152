//! Writes every Secret again, so that etcd holds it as the API servers now write it.

use std::time::Duration;

use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, paths};
use crate::kubeadm::encryption::{Encryption, REWRITE, Stage};
use crate::resource::change::repeating;
use crate::resource::{Change, Need, Resource, Step};
use crate::shell::Script;

pub fn step(plane: Machine) -> Step {
    let (script, _) = repeating(plane.timeout(), plane.kubectl().then(sh!("rewrite_secrets")));
    Step::long("rewriting Secrets", Duration::from_secs(3600), script)
}

pub struct RewriteSecrets<'a> {
    machine: Machine<'a>,
    goal: Stage,
}

fn owing<'a>(machine: Machine<'a>) -> impl Iterator<Item = Machine<'a>> {
    machine.survey.control_plane_machines().filter(|plane| plane.facts.seen.has(&paths::pending(REWRITE)))
}

impl<'a> RewriteSecrets<'a> {
    pub fn new(machine: Machine<'a>, encryption: &Encryption) -> Option<Self> {
        (encryption.is_changing || owing(machine).next().is_some())
            .then_some(Self { machine, goal: encryption.goal })
    }
}

impl Resource for RewriteSecrets<'_> {
    fn need(&self, _: &Observation) -> Result<Need> {
        let form = if self.goal.encrypts() { "encrypted" } else { "in the clear" };
        let mut change = Change::new(format!("write every Secret again, {form}"));
        change.then(step(self.machine));
        for plane in self.machine.survey.control_plane_machines() {
            change.then(Step::from(Script::new("rm -f").arg(paths::pending(REWRITE))).on(plane.name()));
        }
        Ok(change.proven())
    }
}
