//! `etcd restore`: from a backup, or from the data of a member that survived. A rerun finishes one that was cut off.

mod room;
mod source;
mod tasks;

use std::rc::Rc;

pub use self::source::Request;
use self::tasks::Restore;
use super::apply::{self, Apply, Selection};
use super::common_tasks::closing;
use super::guards::Rules;
use super::{Approval, ErrorKind, FollowUp, Operation, Pipeline, Report, Result, Start, bad_input};
use crate::engine::{self, Outcome, Scope};
use crate::facts::{Survey, paths};
use crate::inventory::{Host, Inventory};
use crate::kubeadm::backup;
use crate::kubeadm::encryption::Encryption;
use crate::plan::Plan;
use crate::plan::edits::Edits;
use crate::plan::review::Purpose;
use crate::playbook::Task;
use crate::preflight;
use crate::resource::Step;
use crate::shell::Script;

pub async fn run(pipeline: &Pipeline<'_>, inventory: &mut Inventory, request: Request) -> Result<Report> {
    let bundle = apply::open_bundle(inventory, None)?;
    let restore = Rc::new(source::resolve(pipeline, inventory, request).await?);
    inventory.cluster.kubernetes = restore.record.kubernetes;
    inventory.forget(&restore.record.left_out);

    let everyone: Vec<String> = inventory.hosts.keys().cloned().collect();
    let scope = Scope { rejoining: Some(&everyone), bundle, ..Scope::of(inventory) };
    let rebuild = Rebuild(Apply::new(scope, Selection::default())?);
    let report = pipeline.run(&TakeApart { restore, rebuild: &rebuild }).await?;
    Ok(pipeline.then(report, &rebuild).await)
}

struct TakeApart<'a> {
    restore: Rc<Restore>,
    rebuild: &'a Rebuild<'a>,
}

impl Operation for TakeApart<'_> {
    fn purpose(&self, _: &Survey) -> Option<Purpose> {
        Some(Purpose {
            what: "Restore: the control planes are rebuilt, and lose whatever the restored data lacks."
                .into(),
            outage: Some("the API, until the first control plane is rebuilt".into()),
        })
    }

    fn scope(&self) -> Scope<'_> {
        self.rebuild.scope()
    }

    fn rules(&self) -> Rules {
        Rules { tears_down: true, ..self.rebuild.rules() }
    }

    /// The rebuild reports a worker that does not answer.
    fn needs(&self, _: &str) -> bool {
        false
    }

    async fn tasks(&self, Start { pipeline, surveyed, .. }: Start<'_>) -> Result<Vec<Task>> {
        pipeline.guard(ErrorKind::Failed, |findings| {
            source::check_hosts(&self.restore, &surveyed.survey, findings)
        })?;
        Ok(self.restore.tasks(&surveyed.survey)?)
    }

    fn verifies(&self, _: &Survey, _: &Outcome) -> bool {
        false
    }

    /// Plans the rebuild on the hosts as they will be. That proves its secrets, charts and files while the cluster still runs.
    async fn follow_up_plan(&self, Start { pipeline, fleet, surveyed }: Start<'_>) -> Result<FollowUp> {
        let survey = &surveyed.survey;
        let facts = survey
            .machines()
            .map(|machine| (machine.name(), self.restore.facts_afterwards(machine)))
            .collect();
        let selected: Vec<&Host> = survey.selected_machines().map(|machine| machine.host).collect();
        let later = Survey::new(survey.inventory, facts, &selected)?.given(
            survey.bundle.clone(),
            survey.losses,
            &survey.rejoining,
        );
        let later = engine::with_archived_images(later, Edits::Pending).map_err(bad_input)?;
        let tasks = self.rebuild.checked_tasks(pipeline, &later).await?;
        let show = async |plan: &Plan| FollowUp::of(plan, survey);
        pipeline.with_plan_of(fleet, &later, &tasks, Edits::Pending, show).await
    }
}

/// The tasks of `apply`. They build the control planes from the inventory, and leave its other edits pending.
struct Rebuild<'a>(Apply<'a>);

impl Rebuild<'_> {
    async fn checked_tasks(&self, pipeline: &Pipeline<'_>, survey: &Survey<'_>) -> Result<Vec<Task>> {
        pipeline.guard(ErrorKind::Failed, |findings| {
            super::guards::preflight(survey, findings);
            preflight::check_tunnel_stays(survey, findings);
        })?;
        Encryption::new(survey)?;
        let mut tasks = self.0.load_tasks(pipeline, survey).await?;
        // A removal that was under way was one from the data that is gone now.
        let forget = Step::from(Script::new("rm -rf").arg(paths::UNFINISHED));
        let on_each = |step: Step| survey.state_holders().map(move |holder| step.clone().on(holder.name()));
        let steps = on_each(forget).chain(on_each(backup::tidy(survey.inventory))).collect();
        tasks.push(closing("record-restore", "restore", steps, survey, &tasks));
        Ok(tasks)
    }
}

impl Operation for Rebuild<'_> {
    fn scope(&self) -> Scope<'_> {
        self.0.scope()
    }

    fn rules(&self) -> Rules {
        Rules { allows_unfinished_restore: true, ..self.0.rules() }
    }

    fn approval(&self) -> Approval<'_> {
        Approval::GivenEarlier
    }

    async fn tasks(&self, Start { pipeline, surveyed, .. }: Start<'_>) -> Result<Vec<Task>> {
        source::check_is_staged(&surveyed.survey)?;
        self.checked_tasks(pipeline, &surveyed.survey).await
    }

    fn verifies(&self, _: &Survey, _: &Outcome) -> bool {
        true
    }
}
