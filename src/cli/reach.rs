//! What the commands that reach hosts have in common.

use std::rc::Rc;

use super::arguments::Remote;
use super::{CommandError, CommandResult, Status, bad_input, unless_errors};
use crate::diagnostic::{Diagnostic, Findings};
use crate::engine::event::{Event, Observer};
use crate::engine::fleet::Fleet;
use crate::engine::{self, Scope, Surveyed};
use crate::inventory::Inventory;
use crate::inventory::select::select;
use crate::preflight;
use crate::report::progress::Progress;
use crate::transport::{Connector, NewHostKeys};

pub fn connector(remote: &Remote, progress: &Progress) -> Rc<Connector> {
    let new_keys = match progress.asker() {
        _ if remote.accept_new_host_keys => NewHostKeys::Accept,
        Some(ask) => NewHostKeys::Ask(ask),
        None => NewHostKeys::Refuse,
    };
    Connector::new(new_keys, progress.secret_asker(), remote.ssh_config.clone())
}

/// The hosts of `--limit`, as far as they answer and have not been removed.
pub fn whoever_answers<'a>(remote: &Remote, inventory: &'a Inventory) -> CommandResult<Scope<'a>> {
    let selected = select(inventory, &remote.limit).map_err(bad_input)?;
    Ok(Scope { selected, does_without_control_planes: true, rejoining: Some(&[]), ..Scope::default() })
}

/// Connects, gathers facts, and refuses hosts of a cluster of another name.
pub async fn survey<'a>(
    remote: &Remote,
    inventory: &'a Inventory,
    scope: &Scope<'a>,
    progress: &Progress,
    tell: Observer<'a>,
) -> CommandResult<(Fleet<'a>, Surveyed<'a>)> {
    progress.phase("connect");
    let mut fleet = Fleet::new(connector(remote, progress), remote.parallel.get(), tell);
    let surveyed = engine::survey(&mut fleet, inventory, scope)
        .await
        .map_err(|errors| CommandError { status: Status::Failed, errors })?;
    check(progress, Status::Failed, |findings| {
        preflight::check_name(&surveyed.survey, scope.adopts, findings)
    })?;
    Ok((fleet, surveyed))
}

/// For a command on a cluster that exists: as `survey`, of the hosts that answer. It tells of the others.
pub async fn cluster<'a>(
    remote: &Remote,
    inventory: &'a Inventory,
    progress: &Progress,
    tell: Observer<'a>,
) -> CommandResult<(Fleet<'a>, Surveyed<'a>)> {
    let (fleet, surveyed) =
        survey(remote, inventory, &whoever_answers(remote, inventory)?, progress, tell).await?;
    require_cluster(&surveyed, progress)?;
    surveyed.unreachable.iter().for_each(|error| tell(Event::Failed { error }));
    Ok((fleet, surveyed))
}

/// Prints a check's warnings, and fails with its errors.
pub fn check(progress: &Progress, status: Status, run: impl FnOnce(&mut Findings)) -> CommandResult<()> {
    let mut findings = Findings::default();
    run(&mut findings);
    findings.warnings.iter().for_each(|warning| progress.warn(warning));
    unless_errors(findings.errors, status)
}

/// Fails unless there is a cluster, and every host that answers is of it.
pub fn require_cluster(surveyed: &Surveyed, progress: &Progress) -> CommandResult<()> {
    let survey = &surveyed.survey;
    if !survey.has_cluster() {
        let none = Diagnostic::new("no control plane that answers has a cluster")
            .hint(format!("`kprov apply {}` makes one", survey.inventory.file()));
        return unless_errors(surveyed.unreachable.iter().cloned().chain([none]).collect(), Status::Failed);
    }
    check(progress, Status::Failed, |findings| preflight::check_belonging(survey, findings))
}
