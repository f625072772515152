//! The two operations of an adoption: taking the hosts over, and the `apply` that was shown with it.

use super::live::LiveCluster;
use super::take_over;
use crate::diagnostic::Diagnostic;
use crate::engine::{Fleet, Outcome, Scope};
use crate::facts::Survey;
use crate::operation::apply::Apply;
use crate::operation::guards::Rules;
use crate::operation::{Approval, ErrorKind, FollowUp, Operation, Result, Start, unless_errors};
use crate::plan::edits::Edits;
use crate::plan::review::Purpose;
use crate::plan::review::{Entry, Review};
use crate::plan::saved::{Contents, SavedPlan};
use crate::plan::{Plan, consent};
use crate::playbook::Task;
use std::cell::OnceCell;

pub struct TakeOver<'a> {
    pub live: &'a LiveCluster,
    /// What follows, and its part of the plan.
    pub apply: &'a Apply<'a>,
    pub shown: &'a OnceCell<Vec<Entry>>,
}

impl Operation for TakeOver<'_> {
    fn purpose(&self, survey: &Survey) -> Option<Purpose> {
        Some(format!("Adopt: cluster {}, which kprov then manages.", survey.inventory.cluster.name).into())
    }

    fn scope(&self) -> Scope<'_> {
        self.apply.scope()
    }

    fn rules(&self) -> Rules {
        self.apply.rules()
    }

    async fn tasks(&self, start: Start<'_>) -> Result<Vec<Task>> {
        unless_errors(start.surveyed.unreachable.clone(), ErrorKind::Failed)?;
        // Its guards must pass before the first change.
        self.apply.tasks(start).await?;
        Ok(take_over::tasks(&start.surveyed.survey, self.live)?)
    }

    fn verifies(&self, _: &Survey, _: &Outcome) -> bool {
        false
    }

    async fn follow_up_plan(&self, Start { pipeline, fleet, surveyed }: Start<'_>) -> Result<FollowUp> {
        let survey = &surveyed.survey;
        let (afterwards, mut tasks) =
            (take_over::afterwards(survey, self.live)?, take_over::tasks(survey, self.live)?);
        let own: Vec<String> = tasks.iter().map(|task| task.name.clone()).collect();
        tasks.extend(self.apply.load_tasks(pipeline, &afterwards).await?);
        let review = async |plan: &Plan| {
            self.apply.check_plan(plan)?;
            FollowUp::of(plan, survey)
        };
        let mut later = pipeline.with_plan_of(fleet, &afterwards, &tasks, Edits::Made, review).await?;
        later.changes.retain(|entry| !own.contains(&entry.change.task));
        self.shown.get_or_init(|| later.changes.clone());
        Ok(later)
    }
}

/// `apply`, which asks again only if it needs more than the adoption's plan showed.
pub struct ApplyAsShown<'a> {
    pub apply: &'a Apply<'a>,
    pub shown: Vec<Entry>,
    /// Its own plan, if that keeps within what was shown.
    pub covered: OnceCell<SavedPlan>,
}

impl Operation for ApplyAsShown<'_> {
    fn scope(&self) -> Scope<'_> {
        self.apply.scope()
    }

    fn rules(&self) -> Rules {
        self.apply.rules()
    }

    fn approval(&self) -> Approval<'_> {
        self.covered.get().map_or(Approval::IfLive, Approval::Saved)
    }

    async fn tasks(&self, start: Start<'_>) -> Result<Vec<Task>> {
        self.apply.tasks(start).await
    }

    fn check_plan(&self, plan: &Plan) -> Result<()> {
        self.apply.check_plan(plan)?;
        let mut asking =
            plan.changes().filter(|(task, machine, change)| consent::is_needed(task, *machine, change));
        let is_covered = asking.all(|(task, machine, change)| {
            self.shown.iter().any(|Entry { hosts, change: shown }| {
                shown.task == task.name
                    && hosts.contains(&machine.host.name)
                    && shown.drains >= change.drains()
                    && change.restarts.iter().all(|restart| shown.restarts.contains(&restart.to_string()))
            })
        });
        if is_covered {
            let own =
                SavedPlan::new(Review::of(plan, &self.scope().inventory.cluster.name), &Contents::of(plan)?)?;
            self.covered.get_or_init(|| own);
        }
        Ok(())
    }

    async fn gather_extra_facts<'s>(&self, fleet: &Fleet<'_>, survey: Survey<'s>) -> Survey<'s> {
        self.apply.gather_extra_facts(fleet, survey).await
    }

    fn drift(&self, survey: &Survey) -> Vec<Diagnostic> {
        self.apply.drift(survey)
    }

    async fn faults(&self, fleet: &Fleet<'_>, survey: &Survey<'_>, plan: &Plan<'_>) -> Vec<Diagnostic> {
        self.apply.faults(fleet, survey, plan).await
    }

    fn verifies(&self, survey: &Survey, outcome: &Outcome) -> bool {
        self.apply.verifies(survey, outcome)
    }
}
