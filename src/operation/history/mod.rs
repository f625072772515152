//! `history`, and the record that every command which changes hosts leaves in it.

mod author;
mod journal;

use futures_util::future::join_all;

pub use self::author::Invocation;
pub use self::journal::Journal;
use super::{ErrorKind, Pipeline, Result, unless_errors};
use crate::engine::{Fleet, Scope};
use crate::facts::{Machine, Survey, paths};
use crate::history::store::{self, History};

/// One round trip to each control plane that kprov has been on.
async fn gather(fleet: &Fleet<'_>, survey: &Survey<'_>) -> History {
    let planes = survey.control_plane_machines().filter(|plane| plane.facts.is_managed());
    let ask =
        async |plane: Machine| (plane.host.name.clone(), fleet.observe(plane.name(), store::probe()).await);
    let mut history = History::default();
    join_all(planes.map(ask)).await.into_iter().for_each(|(host, seen)| history.add(&host, seen));
    history
}

pub struct Reading {
    pub history: History,
    /// What the locks that are held say.
    pub locks: Vec<String>,
}

/// It needs no API and passes no guard, so that it works on a broken cluster.
pub async fn read(pipeline: &Pipeline<'_>, scope: Scope<'_>) -> Result<Reading> {
    let selected = Vec::from_iter(scope.inventory.control_planes());
    // With no host to lead, no API is asked, and so none that hangs is waited for.
    let names = Vec::from_iter(selected.iter().map(|plane| plane.name.clone()));
    let scope = Scope { selected, leaving: &names, ..scope };
    let (fleet, surveyed) = pipeline.survey(&scope).await?;
    let survey = &surveyed.survey;
    if survey.control_plane_machines().next().is_none() {
        unless_errors(surveyed.unreachable.clone(), ErrorKind::Failed)?;
    }
    surveyed.unreachable.iter().for_each(|error| pipeline.warn(error));
    let locked = survey.machines().filter(|machine| machine.facts.is_locked);
    let locks = locked.map(|machine| machine.facts.seen.text(paths::LOCK)).collect();
    Ok(Reading { history: gather(&fleet, survey).await, locks })
}
