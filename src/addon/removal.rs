//! Removing an add-on that the inventory no longer has, when the operator asks for it.
//!
//! `helm uninstall` is not used: it would delete definitions and volumes that a chart's templates made.

use serde_json::Value;

use super::drift;
use super::object::Id;
use super::ownership::{AddOns, Ownership};
use super::record::AddOnRecord;
use super::scripts::{self, Inspection, Workspace};
use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe};
use crate::resource::{Change, Need, Resource, Step};
use crate::shell::Script;

pub struct Removal<'a> {
    pub machine: Machine<'a>,
    pub name: &'a str,
    pub record: AddOnRecord,
    pub all: &'a AddOns,
}

impl Removal<'_> {
    fn workspace(&self) -> Workspace<'_> {
        Workspace { machine: self.machine, namespace: &self.record.namespace }
    }
}

impl Resource for Removal<'_> {
    fn probe(&self) -> Probe {
        let stubs: Vec<Value> = self.record.objects.iter().map(Id::stub).collect();
        self.workspace().probe(scripts::put(&stubs).then("look objects live"))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (workspace, mut change) =
            (self.workspace(), Change::new(format!("remove the add-on {}", self.name)));
        if seen.cluster.is_none() {
            return Ok(Need::once_api_answers(change.summary));
        }
        let live = Inspection::of(seen)?.objects("live")?;
        let fates = Ownership::new(self.name, self.all, seen.cluster.as_deref())?.fates(&live, &[])?;
        drift::show(&[], &fates.deleted, drift::OldValues::Hidden, &mut change)?;
        fates.warn_of_kept(&mut change);
        workspace.delete(&fates.deleted, &mut change);
        if self.record.is_chart {
            let forget =
                Script::new("kubectl delete secret -l").arg(format!("owner=helm,name={}", self.name));
            change.then(workspace.step("forgetting the release".into(), forget));
        }
        for machine in self.machine.survey.machines().filter(|_| !self.record.leaves.is_empty()) {
            let files = self
                .record
                .leaves
                .iter()
                .filter(|path| path.starts_with("/etc/cni/") && !path.contains(".."));
            change.then(Step::from(Script::new("rm -f --").args(files)).on(machine.name()));
        }
        change.then(AddOnRecord::delete(self.machine.survey, self.name));
        Ok(change.proven())
    }
}
