//! Restarting the components that hold a wrong certificate or key, or that died for lack of one.

use super::repair::Certificates;
use super::{BadFile, users};
use crate::diagnostic::Result;
use crate::facts::paths;
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Machine;
use crate::inventory::patch::Target;
use crate::kubeadm::restart;
use crate::resource::change::Change;
use crate::resource::{Need, Resource};
use crate::shell::Script;

/// How the name of the note begins that a pod must restart for new credentials.
pub const NOTE: &str = "credentials.";

pub fn note(pod: Target) -> String {
    format!("{NOTE}{}", pod.name())
}

/// With the API down, a process may be one that is about to exit again.
fn is_serving(machine: Machine, pod: Target) -> bool {
    machine.facts.is_running(&pod.name()) && (machine.survey.view.is_some() || pod != Target::KubeApiserver)
}

/// A process that serves has read a file that is missing or damaged now while it was still whole, and is left alone.
pub fn owe(machine: Machine, replaced: &[BadFile], change: &mut Change) {
    for pod in Target::PODS {
        let is_affected = |file: &BadFile| {
            let files = file.credential().into_iter().flat_map(|credential| credential.files());
            let reads_it = files.into_iter().any(|path| users(machine, &path).contains(&pod.name()));
            reads_it && (file.is_loadable() || !is_serving(machine, pod))
        };
        if replaced.iter().any(is_affected) {
            change.mark_pending(&note(pod));
        }
    }
}

pub struct Reload<'a>(Machine<'a>);

impl<'a> Reload<'a> {
    /// `None` unless a restart is owed, or may be once the certificates are repaired.
    pub fn new(machine: Machine<'a>) -> Option<Self> {
        let is_owed = Target::PODS.iter().any(|pod| machine.facts.seen.has(&paths::pending(&note(*pod))));
        (is_owed || Certificates::new(machine).is_some()).then_some(Self(machine))
    }
}

impl Resource for Reload<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([paths::PENDING, paths::MANIFESTS])
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (machine, mut change) = (self.0, Change::new("restart what reads the new certificates and keys"));
        let note_of = |pod: &Target| paths::pending(&note(*pod));
        let owed: Vec<Target> = Target::PODS.into_iter().filter(|pod| seen.has(&note_of(pod))).collect();
        restart::pods(machine, &owed, seen, &mut change);
        change.steps.extend(owed.iter().map(|pod| Script::new("rm -f").arg(note_of(pod)).into()));
        Ok(change.into())
    }
}
