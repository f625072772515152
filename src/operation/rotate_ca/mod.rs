//! `certs rotate-ca`: one operation for each stage, each on fresh facts.

mod begin;
mod breakage;
mod checks;
mod cluster;
#[cfg(test)]
mod decision_tests;
mod goal;
mod host_cas;
mod kubelet;
mod route;
mod tasks;

use std::rc::Rc;

pub use self::begin::Ca;
use self::cluster::Progress;
use self::goal::Goal;
use self::route::{route, route_after_leak};
use super::guards::{self, Rules};
use super::{FollowUp, Operation, Pipeline, Report, Result, Start, bad_input};
use crate::diagnostic::Diagnostic;
use crate::engine::{Fleet, Outcome, Scope};
use crate::facts::rotation::{Rotation, Stage};
use crate::facts::{Machine, Survey};
use crate::kubeadm::pki::own_ca;
use crate::plan::Plan;
use crate::plan::review::Purpose;
use crate::plan::saved::Contents;
use crate::playbook::Task;
use crate::text::joined;

pub struct Request<'a> {
    pub scope: Scope<'a>,
    pub cas: &'a [Ca],
    /// By default the stage that is under way, or else the next.
    pub to: Option<Stage>,
    pub allows_breakage: bool,
    /// A rotation that has begun is ended first, since backups hold its new keys.
    pub is_after_leak: bool,
}

/// The stages to run, in order.
pub async fn stages(pipeline: &Pipeline<'_>, request: &Request<'_>) -> Result<Vec<Stage>> {
    let (_, surveyed) = pipeline.survey(&request.scope).await?;
    guards::require_cluster(&surveyed)?;
    let survey = &surveyed.survey;
    if request.is_after_leak {
        let open = survey.rotation()?.map(|one| (one.stage(survey), one.is_new_ca_in_use(survey)));
        return route_after_leak(open).map_err(bad_input);
    }
    let Some(rotation) = survey.rotation()? else {
        return match request.to.unwrap_or(Stage::Trust) {
            Stage::None => Ok(Vec::new()),
            to => route(Stage::None, to, false).map_err(bad_input),
        };
    };
    let named: std::collections::BTreeSet<&str> = request.cas.iter().map(|ca| ca.credential()).collect();
    if !named.is_empty() && !named.into_iter().eq(rotation.cas.keys()) {
        let error = Diagnostic::new(format!(
            "a rotation of other CAs is under way: {}",
            joined(rotation.cas.keys(), ", ")
        ));
        return Err(bad_input(error.hint("finish it first, with no --ca")));
    }
    let begun = rotation.stage(survey);
    let is_reached = begun == Stage::None
        || Progress::of_survey(rotation, survey)?.is_some_and(|done| done.stage == begun);
    let to = request.to.unwrap_or(if is_reached { begun.next() } else { begun });
    route(begun, to, rotation.is_new_ca_in_use(survey)).map_err(bad_input)
}

pub async fn run(pipeline: &Pipeline<'_>, request: &Request<'_>, stages: &[Stage]) -> Result<Report> {
    let mut report = Report::default();
    for (index, stage) in stages.iter().copied().enumerate() {
        let operation = RotateCa { request, stage, later: &stages[index + 1..] };
        report = match report.outcome.changes == 0 && pipeline.has_succeeded(&report) {
            true => pipeline.run(&operation).await?,
            false => pipeline.then(report, &operation).await,
        };
    }
    Ok(report)
}

struct RotateCa<'a> {
    request: &'a Request<'a>,
    stage: Stage,
    later: &'a [Stage],
}

impl RotateCa<'_> {
    async fn begin(&self, fleet: &Fleet<'_>, lead: Machine<'_>) -> Result<Rotation> {
        if lead.survey.view.is_none() || self.stage != Stage::Trust {
            let error = Diagnostic::new("a rotation begins only while the API answers");
            return Err(error.hint("`kprov doctor` looks for the cause").into());
        }
        let chosen = begin::choose(lead.survey, self.request.cas)?;
        let seen = fleet.observe(lead.name(), begin::probe(lead, &chosen)?).await?;
        Ok(begin::rotation(lead, &chosen, &seen)?)
    }
}

impl Operation for RotateCa<'_> {
    fn purpose(&self, _: &Survey) -> Option<Purpose> {
        let goal = match self.stage {
            Stage::None => "back to the old CAs alone",
            Stage::Trust => "stage `trust`; both are trusted, and the old ones sign",
            Stage::Reissue => "stage `reissue`; both are trusted, and the new ones sign",
            Stage::Distrust => "stage `distrust`; what only the old ones signed is shut out",
        };
        let onward =
            self.later.last().map(|last| format!(" It then goes on to `{last}`.")).unwrap_or_default();
        Some(format!("Rotate the CAs: {goal}.{onward}").into())
    }

    fn scope(&self) -> Scope<'_> {
        self.request.scope.clone()
    }

    fn rules(&self) -> Rules {
        Rules { rotates_cas: true, ..Rules::default() }
    }

    async fn tasks(&self, Start { pipeline, fleet, surveyed }: Start<'_>) -> Result<Vec<Task>> {
        guards::require_cluster(surveyed)?;
        checks::check_is_whole(surveyed)?;
        let survey = &surveyed.survey;
        let lead = survey.machine(survey.lead).ok_or_else(|| Diagnostic::new("no control plane answers"))?;
        let rotation = match survey.rotation()? {
            Some(rotation) => rotation.clone(),
            None => self.begin(fleet, lead).await?,
        };
        let goal = Goal { rotation, stage: self.stage, revokes_tokens: self.request.is_after_leak };
        checks::check_breakage(pipeline, fleet, lead, &goal, self.request.allows_breakage).await?;
        Ok(tasks::of_stage(&Rc::new(goal), survey)?)
    }

    fn verifies(&self, _: &Survey, _: &Outcome) -> bool {
        self.later.is_empty()
    }

    async fn follow_up_plan(&self, Start { surveyed, .. }: Start<'_>) -> Result<FollowUp> {
        let earlier = std::iter::once(&self.stage).chain(self.later);
        Ok(Vec::from_iter(
            self.later
                .iter()
                .zip(earlier)
                .map(|(stage, earlier)| tasks::preview(&surveyed.survey, *stage, *earlier)),
        )
        .into())
    }

    /// A rotation that has not begun draws its CAs in each run, unless the inventory gives one.
    fn contents(&self, plan: &Plan) -> Result<Contents> {
        if plan.survey().map(Survey::rotation).transpose()?.flatten().is_some() {
            return Ok(Contents::of(plan)?);
        }
        let own = own_ca::pair(self.request.scope.inventory)?.map(|pair| pair.certificate);
        Ok(Contents::drawn_afresh(plan, &own.unwrap_or_default()))
    }
}
