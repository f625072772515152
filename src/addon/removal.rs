//! Removing an add-on that the inventory no longer has, when the operator asks for it.
//!
//! `helm uninstall` is not used: it would delete definitions and volumes that a chart's templates made.

use serde_json::Value;

use super::object::{self, Id};
use super::record::{self, AddOnRecord};
use super::scripts::{self, Inspection, Workspace};
use super::{AddOn, drift};
use crate::diagnostic::{Diagnostic, Findings, Result};
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::{Machine, Survey};
use crate::resource::change::{Change, Step};
use crate::resource::{Need, Resource};
use crate::shell::Script;
use crate::text::joined;

/// What `--remove-addons` and `--delete-objects` name.
#[derive(Clone, Debug, Default)]
pub struct Removals {
    pub remove_addons: Vec<String>,
    pub delete_objects: Vec<String>,
}

fn is_named(id: &Id, name: &str) -> bool {
    id.to_string().eq_ignore_ascii_case(name)
}

impl Removals {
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
        let records = self.remove_addons.iter().flat_map(|name| AddOnRecord::read(view, name));
        let objects: Vec<Id> = records.flat_map(|record| record.objects).collect();
        let choices: Vec<String> = objects.iter().filter(|id| id.holds_data()).map(Id::to_string).collect();
        for name in self.delete_objects.iter().filter(|name| !objects.iter().any(|id| is_named(id, name))) {
            let error = Diagnostic::new(format!("--delete-objects: those add-ons have no `{name}`"));
            findings.error(error.suggest(name, choices.iter().map(String::as_str)));
        }
    }
}

pub struct Removal<'a> {
    pub machine: Machine<'a>,
    pub name: &'a str,
    pub record: AddOnRecord,
    pub removals: &'a Removals,
    pub wanted: &'a [AddOn],
}

impl Removal<'_> {
    fn workspace(&self) -> Workspace<'_> {
        Workspace { machine: self.machine, namespace: &self.record.namespace }
    }

    /// Another add-on may have taken the object over.
    fn is_ours(&self, live: &Value) -> bool {
        let own = self.record.is_chart.then_some((self.name, self.record.namespace.as_str()));
        object::release_of(live).is_none_or(|release| Some(release) == own)
            && self.wanted.iter().all(|add_on| Id::of(live).find_in(add_on.objects()).is_none())
    }

    fn stays(&self, live: &Value) -> bool {
        let id = Id::of(live);
        (id.holds_data() || live["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep")
            && !self.removals.delete_objects.iter().any(|name| is_named(&id, name))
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
        let (kept, removed): (Vec<&Value>, Vec<&Value>) =
            live.iter().filter(|live| self.is_ours(live)).partition(|live| self.stays(live));
        let removed: Vec<Id> = removed.into_iter().map(Id::of).collect();
        drift::show(&[], &removed, drift::OldValues::Hidden, &mut change)?;
        if !kept.is_empty() {
            let names = joined(kept.into_iter().map(Id::of), ",");
            change.warnings.push(format!("these stay unless --delete-objects names them: {names}"));
        }
        workspace.delete(&removed, &mut change);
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
