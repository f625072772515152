//! What must hold before a stage begins.

use super::breakage;
use super::cluster::Progress;
use super::goal::Goal;
use crate::diagnostic::Diagnostic;
use crate::engine::{Fleet, Surveyed};
use crate::facts::pki::CLUSTER_CA;
use crate::facts::rotation::Stage;
use crate::facts::{HostState, Machine};
use crate::kubeadm::version;
use crate::operation::kubeconfig::record::Record;
use crate::operation::{ErrorKind, Pipeline, Result, bad_input, unless_errors};
use crate::text::joined;

/// A node that missed a stage would be shut out by the next.
pub fn check_is_whole(surveyed: &Surveyed) -> Result<()> {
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
    let nodes = survey.nodes();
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

/// Before the stage from which clients of the old CA alone are turned away.
pub async fn check_breakage(
    pipeline: &Pipeline<'_>,
    fleet: &Fleet<'_>,
    lead: Machine<'_>,
    goal: &Goal,
    allows_breakage: bool,
) -> Result<()> {
    let (survey, rotation) = (lead.survey, &goal.rotation);
    let Some(ca) = rotation.cas.get(CLUSTER_CA) else { return Ok(()) };
    let is_breaking =
        goal.stage == Stage::Distrust || goal.stage == Stage::Reissue && ca.cross_certificate.is_none();
    if !is_breaking || rotation.stage(survey) >= goal.stage {
        return Ok(());
    }
    let seen = fleet.observe(lead.name(), breakage::probe(lead)).await?;
    let found = breakage::find(
        survey,
        ca,
        Progress::of_survey(rotation, survey)?.map(|done| done.trusted_since),
        &seen,
    )?;
    let old = format!("sha256:{}", crate::kubeadm::config::JoinSecrets::fresh(&ca.old.certificate)?.ca_hash);
    let handed_out = Record::read(fleet.session(lead.name())?, lead).await?.valid()?;
    let users = joined(handed_out.iter().filter(|issued| issued.ca == old).map(|issued| &issued.user), ", ");
    pipeline.guard(ErrorKind::Failed, |findings| {
        let ending =
            Diagnostic::new("kubeconfigs and user-data from before the stage `reissue` will stop working");
        let ending = if users.is_empty() {
            ending
        } else {
            ending.caused_by(format!("kprov has handed some out, for {users}"))
        };
        findings.warn(ending.hint("make new ones with `kprov kubeconfig` and `kprov user-data`"));
        if allows_breakage { findings.warnings.extend(found) } else { findings.errors.extend(found) }
    })
}
