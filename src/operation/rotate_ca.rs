//! `certs rotate-ca`: one operation for each stage, each on fresh facts.

use std::rc::Rc;

use super::guards::{self, Rules};
use super::kubeconfig::record::Record;
use super::{Approval, ErrorKind, Operation, Pipeline, Report, Result, bad_input, unless_errors};
use crate::diagnostic::{self, Diagnostic};
use crate::engine::fleet::Fleet;
use crate::engine::{Outcome, Scope, Surveyed};
use crate::facts::HostState;
use crate::facts::pki::CLUSTER_CA;
use crate::facts::rotation::{Rotation, Stage};
use crate::facts::survey::{Machine, Survey};
use crate::inventory::Inventory;
use crate::kubeadm::version;
use crate::lifecycle::rotate_ca::begin::{self, Ca};
use crate::lifecycle::rotate_ca::{Goal, Progress, breakage};
use crate::playbook::Task;
use crate::text::joined;

pub struct Request<'a> {
    pub inventory: &'a Inventory,
    pub scope: Scope<'a>,
    pub cas: &'a [Ca],
    /// By default the stage that is under way, or else the next.
    pub to: Option<Stage>,
    pub allows_breakage: bool,
    /// A rotation that has begun is ended first, since backups hold its new keys.
    pub is_after_leak: bool,
}

/// Going forward begins with the stage that has begun, since hosts may have joined or a run may have been cut off.
fn route(begun: Stage, to: Stage, is_new_ca_in_use: bool) -> diagnostic::Result<Vec<Stage>> {
    match to {
        _ if begun == Stage::Distrust && to < begun => {
            Err(Diagnostic::new("the old CA is distrusted on some hosts already, so there is no way back")
                .hint("finish the rotation with --to distrust"))
        }
        Stage::None if is_new_ca_in_use => Ok(vec![Stage::Trust, Stage::None]),
        _ if to <= begun => Ok(vec![to]),
        _ => Ok(Stage::ALL
            .into_iter()
            .filter(|stage| (begun.max(Stage::Trust)..=to).contains(stage))
            .collect()),
    }
}

/// Ends the rotation that is `open` at a stage by the shorter way, and then goes through a whole new one.
fn route_after_leak(open: Option<(Stage, bool)>) -> diagnostic::Result<Vec<Stage>> {
    let end = |(begun, is_in_use): (Stage, bool)| {
        route(begun, if is_in_use { Stage::Distrust } else { Stage::None }, is_in_use)
    };
    Ok([open.map(end).transpose()?.unwrap_or_default(), route(Stage::None, Stage::Distrust, false)?].concat())
}

fn progress(survey: &Survey, rotation: &Rotation) -> diagnostic::Result<Option<Progress>> {
    survey.view.as_ref().map_or(Ok(None), |view| Progress::of(rotation, view))
}

/// The stages to run, in order.
pub async fn stages(pipeline: &Pipeline<'_>, request: &Request<'_>) -> Result<Vec<Stage>> {
    let (_, surveyed) = pipeline.survey(request.inventory, &request.scope).await?;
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
    let is_reached =
        begun == Stage::None || progress(survey, rotation)?.is_some_and(|done| done.stage == begun);
    let to = request.to.unwrap_or(if is_reached { begun.next() } else { begun });
    route(begun, to, rotation.is_new_ca_in_use(survey)).map_err(bad_input)
}

pub async fn run(pipeline: &Pipeline<'_>, request: &Request<'_>, stages: &[Stage]) -> Result<Report> {
    let mut report = Report::default();
    for (index, stage) in stages.iter().copied().enumerate() {
        let operation = RotateCa { request, stage, verifies: index + 1 == stages.len() };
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
    verifies: bool,
}

/// A node that missed a stage would be shut out by the next.
fn check_is_whole(surveyed: &Surveyed) -> Result<()> {
    let survey = &surveyed.survey;
    unless_errors(surveyed.unreachable.clone(), ErrorKind::Failed)?;
    let is_left_out = |name: &&String| {
        !survey.selected.contains(name.as_str()) && !surveyed.removed.contains(&name.as_str())
    };
    let left_out = survey.inventory.hosts.keys().filter(is_left_out);
    let is_member = |name: &&String| {
        survey
            .facts
            .get(name.as_str())
            .map_or(survey.view.is_none() || survey.node(name).is_some(), |facts| facts.is_node())
    };
    let left_out = joined(left_out.filter(is_member), ", ");
    let refusal = |message: String, hint: &str| Err(bad_input(Diagnostic::new(message).hint(hint)));
    if !left_out.is_empty() {
        return refusal(
            format!("a rotation needs every node, and --limit leaves out {left_out}"),
            "drop --limit",
        );
    }
    let nodes = survey.view.iter().flat_map(|view| view.nodes());
    let strangers =
        nodes.filter(|node| node.is_control_plane() && !survey.inventory.hosts.contains_key(node.name()));
    if let Some(name) = strangers.map(|node| node.name()).next() {
        return refusal(
            format!("the control plane {name} is not in the inventory"),
            "list it, or take it out with `kprov remove --unlisted`",
        );
    }
    let is_unfinished =
        |machine: Machine| version::is_upgrading(machine) || machine.facts.state == HostState::Bootstrapping;
    if survey.machines().any(is_unfinished) || survey.endpoint_move()?.is_some() {
        return refusal(
            "an upgrade, a join or a move of the endpoint is pending".into(),
            "`kprov apply` first",
        );
    }
    Ok(())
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

    /// Before the stage from which clients of the old CA alone are turned away.
    async fn check_breakage(
        &self,
        pipeline: &Pipeline<'_>,
        fleet: &Fleet<'_>,
        lead: Machine<'_>,
        rotation: &Rotation,
    ) -> Result<()> {
        let survey = lead.survey;
        let Some(ca) = rotation.cas.get(CLUSTER_CA) else { return Ok(()) };
        let is_breaking =
            self.stage == Stage::Distrust || self.stage == Stage::Reissue && ca.cross_certificate.is_none();
        if !is_breaking || rotation.stage(survey) >= self.stage {
            return Ok(());
        }
        let seen = fleet.observe(lead.name(), breakage::probe(lead)).await?;
        let found =
            breakage::find(survey, ca, progress(survey, rotation)?.map(|done| done.trusted_since), &seen)?;
        let old =
            format!("sha256:{}", crate::kubeadm::config::JoinSecrets::fresh(&ca.old.certificate)?.ca_hash);
        let handed_out = Record::read(fleet.session(lead.name())?, lead).await?.valid()?;
        let users =
            joined(handed_out.iter().filter(|issued| issued.ca == old).map(|issued| &issued.user), ", ");
        pipeline.guard(ErrorKind::Failed, |findings| {
            let ending = Diagnostic::new(
                "kubeconfigs and user-data from before the stage `reissue` will stop working",
            );
            let ending = if users.is_empty() {
                ending
            } else {
                ending.caused_by(format!("kprov has handed some out, for {users}"))
            };
            findings.warn(ending.hint("make new ones with `kprov kubeconfig` and `kprov user-data`"));
            if self.request.allows_breakage {
                findings.warnings.extend(found)
            } else {
                findings.errors.extend(found)
            }
        })
    }
}

impl Operation for RotateCa<'_> {
    fn inventory(&self) -> &Inventory {
        self.request.inventory
    }

    fn scope(&self) -> Scope<'_> {
        self.request.scope.clone()
    }

    fn rules(&self) -> Rules {
        Rules { rotates_cas: true, ..Rules::default() }
    }

    fn approval(&self) -> Approval<'_> {
        Approval::Always
    }

    async fn tasks(
        &self,
        pipeline: &Pipeline<'_>,
        fleet: &Fleet<'_>,
        surveyed: &Surveyed<'_>,
    ) -> Result<Vec<Task>> {
        guards::require_cluster(surveyed)?;
        check_is_whole(surveyed)?;
        let survey = &surveyed.survey;
        let lead = survey.machine(survey.lead).ok_or_else(|| Diagnostic::new("no control plane answers"))?;
        let rotation = match survey.rotation()? {
            Some(rotation) => rotation.clone(),
            None => self.begin(fleet, lead).await?,
        };
        self.check_breakage(pipeline, fleet, lead, &rotation).await?;
        Ok(Rc::new(Goal { rotation, stage: self.stage, revokes_tokens: self.request.is_after_leak })
            .tasks(survey)?)
    }

    fn verifies(&self, _: &Survey, _: &Outcome) -> bool {
        self.verifies
    }
}

#[cfg(test)]
mod tests {
    use super::Stage::{Distrust, None, Reissue, Trust};
    use super::*;

    #[test]
    fn no_stage_is_skipped_in_either_direction_and_the_last_has_no_way_back() {
        assert_eq!(route(None, Distrust, false), Ok(vec![Trust, Reissue, Distrust]));
        assert_eq!(route(Trust, Reissue, false), Ok(vec![Trust, Reissue]));
        assert_eq!(route(Reissue, None, true), Ok(vec![Trust, None]));
        assert_eq!(route(Trust, None, true), Ok(vec![Trust, None]));
        assert_eq!(route(Trust, None, false), Ok(vec![None]));
        assert_eq!(route(Distrust, Distrust, true), Ok(vec![Distrust]));
        assert!(route(Distrust, Reissue, true).is_err());
    }

    #[test]
    fn after_a_leak_a_rotation_that_has_begun_is_ended_and_a_whole_new_one_follows() {
        assert_eq!(route_after_leak(Option::None), Ok(vec![Trust, Reissue, Distrust]));
        assert_eq!(route_after_leak(Some((Trust, false))), Ok(vec![None, Trust, Reissue, Distrust]));
        assert_eq!(
            route_after_leak(Some((Reissue, true))),
            Ok(vec![Reissue, Distrust, Trust, Reissue, Distrust])
        );
    }
}
