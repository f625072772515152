//! `run`: an operator's playbook.

use std::rc::Rc;

use super::guards::Rules;
use super::{Approval, ErrorKind, Operation, Result, Start, bad_input};
use crate::diagnostic::Diagnostic;
use crate::engine::{Outcome, Scope};
use crate::facts::Survey;
use crate::inventory::playbook::Playbook;
use crate::plan::review::Purpose;
use crate::playbook::{Task, custom};

pub struct RunPlaybook<'a> {
    pub scope: Scope<'a>,
    pub book: Rc<Playbook>,
    pub tags: &'a [String],
    pub skip_tags: &'a [String],
}

impl RunPlaybook<'_> {
    /// Finds the mistakes in the tags, which need no connection to show.
    pub fn check_offline(&self) -> Result<()> {
        self.tasks_for(&Survey::offline(self.scope.inventory, &self.scope.selected)?).map(drop)
    }

    fn tasks_for(&self, survey: &Survey) -> Result<Vec<Task>> {
        custom::tasks(&self.book, survey, self.tags, self.skip_tags).map_err(bad_input)
    }
}

impl Operation for RunPlaybook<'_> {
    fn purpose(&self, _: &Survey) -> Option<Purpose> {
        Some(format!("Run: the playbook {}.", self.book.name).into())
    }

    /// A broken cluster is what one collects from. Anything else may restart a member, and must see them all.
    fn scope(&self) -> Scope<'_> {
        Scope { does_without_control_planes: self.book.only_collects(), ..self.scope.clone() }
    }

    fn rules(&self) -> Rules {
        Rules { only_collects: self.book.only_collects(), pauses: true, ..Rules::default() }
    }

    fn approval(&self) -> Approval<'_> {
        Approval::IfLiveForAllTasks
    }

    async fn tasks(&self, Start { pipeline, surveyed, .. }: Start<'_>) -> Result<Vec<Task>> {
        let survey = &surveyed.survey;
        let is_rolling = self.book.is_rolling() && !self.book.only_collects();
        pipeline.guard(ErrorKind::Failed, |findings| {
            for machine in survey.machines().filter(|machine| is_rolling && machine.is_mid_upgrade()) {
                let error = Diagnostic::new("an upgrade has left this host drained").on(machine.name());
                findings.error(error.hint("finish it with `kprov apply` first"));
            }
        })?;
        self.tasks_for(survey)
    }

    fn verifies(&self, survey: &Survey, outcome: &Outcome) -> bool {
        survey.has_cluster() && outcome.changes > 0 && !self.book.only_collects()
    }
}
