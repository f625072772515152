//! The add-ons and objects that the operator asks to have deleted.

use super::AddOn;
use super::object::Id;
use super::record::{self, AddOnRecord};
use crate::diagnostic::{Diagnostic, Findings, Result};
use crate::facts::Survey;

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
