//! Restarting the components that hold a wrong certificate or key, or that died for lack of one.

use super::repair::Certificates;
use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe, paths};
use crate::inventory::Target;
use crate::kubeadm::restart::{self, note};
use crate::resource::{Change, Need, Resource};
use crate::shell::Script;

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
