//! Removing an add-on that the inventory no longer has, when the operator asks for it.
//!
//! `helm uninstall` is not used: it would delete definitions and volumes that a chart's templates made.

use serde_json::Value;

use super::object::Id;
use super::ownership::{AddOns, Ownership};
use super::record::{self, AddOnRecord};
use super::scripts::{self, Inspection, Workspace};
use super::{AddOn, drift};
use crate::diagnostic::{Diagnostic, Findings, Result};
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::{Machine, Survey};
use crate::resource::change::{Change, Step};
use crate::resource::{Need, Resource};
use crate::shell::Script;

/// What `--remove-addons` and `--delete-objects` name.
#[derive(Clone, Debug, Default)]
pub struct Removals {
    pub remove_addons: Vec<String>,
    pub delete_objects: Vec<String>,
}

impl Removals {
    pub fn names(&self, id: &Id) -> bool {
        self.delete_objects.iter().any(|name| id.to_string().eq_ignore_ascii_case(name))
    }

    /// Refuses a name of `--delete-objects` that is not among the `deletions` of a whole plan.
    pub fn check_effect(&self, deletions: &[&str]) -> Result<()> {
        let is_idle = |name: &&String| !deletions.iter().any(|deleted| deleted.eq_ignore_ascii_case(name));
        self.delete_objects.iter().find(is_idle).map_or(Ok(()), |name| {
            Err(Diagnostic::new(format!("--delete-objects: no `{name}` leaves an add-on in this run"))
                .hint("name it as the plan's warning does, or take it out"))
        })
    }

    /// Reports the add-ons that were dropped, and refuses names that would have no effect.
    pub fn check(&self, survey: &Survey, wanted: &[AddOn], findings: &mut Findings) {
        let view = survey.view.as_deref();
        let installed = view.into_iter().flat_map(record::names);
        let dropped: Vec<&str> =
            installed.filter(|name| wanted.iter().all(|one| one.name != *name)).collect();
        for name in dropped.iter().filter(|name| !self.remove_addons.iter().any(|one| one == *name)) {
            let warning =
                Diagnostic::new(format!("the add-on {name} is in the cluster but not in the inventory"));
            findings
                .warn(warning.hint(format!("it is left alone; list it, or run with --remove-addons {name}")));
        }
        for name in self.remove_addons.iter().filter(|name| !dropped.contains(&name.as_str())) {
            let error = Diagnostic::new(format!(
                "--remove-addons: `{name}` is no add-on that the inventory has dropped"
            ));
            findings.error(
                error.suggest(name, dropped.iter().copied()).or_hint("take it out of the inventory first"),
            );
        }
        let records = view.into_iter().flat_map(record::names).flat_map(|name| AddOnRecord::read(view, name));
        let known: Vec<String> = records.flat_map(|record| record.objects).map(|id| id.to_string()).collect();
        for name in
            self.delete_objects.iter().filter(|name| !known.iter().any(|id| id.eq_ignore_ascii_case(name)))
        {
            let error = Diagnostic::new(format!("--delete-objects: no add-on has `{name}`"));
            findings.error(error.suggest(name, known.iter().map(String::as_str)));
        }
    }
}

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
        self.workspace().probe(scripts::put(&stubs).then(Script::new("look objects live")))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (workspace, mut change) =
            (self.workspace(), Change::new(format!("remove the add-on {}", self.name)));
        if seen.cluster.is_none() {
            return Ok(Need::later(change.summary, "the API to answer"));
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
        change.proves_itself = true;
        Ok(change.into())
    }
}
