//! What the commands that reach hosts have in common.

use super::arguments::Remote;
use super::{Ending, Failure, Status, bad_input, unless_errors};
use crate::diagnostic::{Diagnostic, Findings};
use crate::engine::event::Observer;
use crate::engine::fleet::Fleet;
use crate::engine::{self, Surveyed};
use crate::inventory::Inventory;
use crate::inventory::select::select;
use crate::preflight;
use crate::report::progress::Progress;
use crate::transport::{Connector, NewHostKeys};

pub fn connector(remote: &Remote, progress: &Progress) -> Connector {
    Connector::new(match progress.asker() {
        _ if remote.accept_new_host_keys => NewHostKeys::Accept,
        Some(ask) => NewHostKeys::Ask(ask),
        None => NewHostKeys::Refuse,
    })
}

/// Connects, gathers facts, and refuses hosts of another cluster.
pub async fn survey<'a>(
    remote: &Remote,
    inventory: &'a Inventory,
    progress: &Progress,
    tell: Observer<'a>,
) -> Ending<(Fleet<'a>, Surveyed<'a>)> {
    let selected = select(inventory, &remote.limit).map_err(bad_input)?;
    progress.phase("connect");
    let mut fleet = Fleet::new(connector(remote, progress), remote.parallel.get(), tell);
    let surveyed = engine::survey(&mut fleet, inventory, &selected)
        .await
        .map_err(|errors| Failure { status: Status::Failed, errors })?;
    let mut findings = Findings::default();
    preflight::check_belonging(&surveyed.survey, &mut findings);
    unless_errors(findings.errors, Status::Failed)?;
    Ok((fleet, surveyed))
}

pub fn require_cluster(surveyed: &Surveyed) -> Ending<()> {
    let error = || {
        Diagnostic::new("there is no cluster yet")
            .hint(format!("run `kprov apply {}`", surveyed.survey.inventory.file()))
    };
    if surveyed.survey.has_cluster() { Ok(()) } else { Err(error().into()) }
}
