//! `doctor`, whose examination `status` shows too. It takes no lock and passes no guard: a guard's refusal is a finding.

use std::time::Duration;

use super::guards::{self, Rules};
use super::{ErrorKind, Pipeline, Result, unless_errors};
use crate::diagnostic::Findings;
use crate::engine::{self, Scope, Surveyed};
use crate::facts::{HostState, Machine, Survey, paths};
use crate::health::{Examination, Examiner, Finding, LOCK, Part, beside_a_run, commands};
use crate::kubeadm::encryption::Encryption;
use crate::user_data;

/// A dead host must not hold up the news of it. A server that lives has ended its handshake long before.
const PATIENCE: Duration = Duration::from_secs(7);

fn mismatches(survey: &Survey) -> Vec<Finding> {
    let mut found = Findings::default();
    guards::identity::check(survey, &mut found);
    // The checks of the host's files say more about that.
    if !survey.machines().any(guards::belonging::has_replaced_ca) {
        guards::belonging::check(survey, &mut found);
    }
    let of_hosts =
        found.errors.iter().map(|error| Finding::from_error(Part::Inventory, error).of_check("inventory"));
    let of_keys = Encryption::new(survey).err().filter(|_| survey.has_cluster()).map(|error| {
        Finding::from_error(Part::Credentials, &error).breaks_anywhere([Part::ApiServer]).of_check("files")
    });
    of_hosts.chain(of_keys).collect()
}

fn operations(survey: &Survey) -> Vec<Finding> {
    let mut found = Findings::default();
    guards::unfinished::check(survey, Rules::default(), &[], &mut found);
    let all_parts =
        [Part::Host, Part::Kubelet, Part::Etcd, Part::Quorum, Part::ApiServer, Part::Api, Part::Endpoint];
    let errors = found
        .errors
        .iter()
        .map(|error| Finding::from_error(Part::Operation, error).breaks_anywhere(all_parts));
    let warnings = found.warnings.iter().map(|warning| Finding::from_warning(Part::Operation, warning));
    let of_host = |machine: Machine| {
        let finding = match machine.facts.state {
            HostState::Joined => {
                Finding::warning(Part::Operation, "the run that added the host did not finish")
                    .command(commands::apply(survey.inventory))
            }
            _ if machine.facts.seen.has(paths::PLAYBOOK_TURN) => {
                Finding::warning(Part::Operation, "a playbook was cut off while this node was drained")
                    .advice("run that playbook again, which uncordons the node")
            }
            _ => return None,
        };
        Some(finding.on(machine))
    };
    let lock = engine::held_by_another(survey)
        .take(1)
        .map(|held| Finding::from_warning(Part::Operation, &held).of_check(LOCK));
    let unfinished = errors.chain(warnings).chain(survey.machines().filter_map(of_host));
    lock.chain(unfinished.map(|finding| finding.of_check("unfinished"))).collect()
}

pub async fn examine<'a>(
    pipeline: &'a Pipeline<'_>,
    scope: &Scope<'a>,
) -> Result<(Surveyed<'a>, Examination)> {
    pipeline.connector.patience.set(Some(PATIENCE));
    let (fleet, surveyed) = pipeline.survey(scope).await?;
    let survey = &surveyed.survey;
    pipeline.phase("examine");
    let tokens = user_data::token::warnings(survey);
    let tokens = tokens.iter().map(|warning| Finding::from_warning(Part::Upkeep, warning).of_check("tokens"));
    let known = [mismatches(survey), operations(survey), tokens.collect()].concat();
    let mut examiner = Examiner::new(&fleet, survey, &surveyed.unreachable);
    // Of a machine that is not the listed host, every check would mislead.
    let strangers: Vec<_> =
        known.iter().filter(|one| one.part == Part::Inventory).map(|one| one.host.clone()).collect();
    examiner.machines.retain(|machine| !strangers.iter().flatten().any(|name| name == machine.name()));
    let mut examination = Examiner { known, ..examiner }.examine().await?;
    if engine::held_by_another(survey).next().is_some() {
        examination.findings = beside_a_run(examination.findings);
    }
    Ok((surveyed, examination))
}

/// With no host at all to look at, the fault is likelier on this side.
pub fn require_any_host(surveyed: &Surveyed) -> Result<()> {
    let errors = if surveyed.survey.facts.is_empty() { surveyed.unreachable.clone() } else { Vec::new() };
    unless_errors(errors, ErrorKind::Failed)
}
