//! `reset`: wipes hosts.

use futures_util::future::try_join_all;

use super::acting::{Actor, Wording};
use super::arguments::Reset;
use super::{CommandResult, bad_input, load, reach};
use crate::diagnostic::{Diagnostic, Result};
use crate::engine::Scope;
use crate::engine::event::Event;
use crate::engine::fleet::Fleet;
use crate::facts::etcd::Etcd;
use crate::facts::paths;
use crate::facts::survey::{Machine, Survey};
use crate::lifecycle::Job;
use crate::lifecycle::reset::Wipe;

pub const TASK: &str = "reset";

pub async fn run(arguments: &Reset) -> CommandResult {
    let remote = &arguments.remote;
    let (inventory, _) = load(&remote.local.inventory)?;
    let scope = Scope { rejoining: None, ..reach::whoever_answers(remote, &inventory)? };
    if arguments.all != remote.limit.is_empty()
        || !arguments.all && scope.selected.len() == inventory.hosts.len()
    {
        let error = Diagnostic::new("reset needs either --limit with some of the hosts, or --all");
        return Err(bad_input(error.hint("wiping every host takes --all")));
    }
    let actor = Actor::new(remote.local.wants_json());
    let tell = |event: Event| actor.progress.tell(event);
    let (fleet, surveyed) = reach::survey(remote, &inventory, &scope, &actor.progress, &tell).await?;
    let survey = &surveyed.survey;
    let is_selected =
        |error: &&Diagnostic| scope.selected.iter().any(|host| error.host.as_ref() == Some(&host.name));
    let missed: Vec<Diagnostic> = surveyed.unreachable.iter().filter(is_selected).cloned().collect();
    missed.iter().for_each(|error| tell(Event::Failed { error }));
    if !arguments.all {
        refuse_to_strand_etcd(&fleet, survey).await?;
    }

    let procedure = vec![wipes(&fleet, survey.selected_machines()).await?];
    let mut outcome = actor.perform(&fleet, survey, &procedure, arguments.yes).await?;
    outcome.errors.extend(missed);
    let retry = if arguments.all {
        "reset FILE --all".into()
    } else {
        format!("reset FILE --limit {}", crate::shell::quote(&remote.limit.join(",")))
    };
    Ok(actor.conclude(
        &inventory,
        &outcome,
        &[],
        &Wording { done: "is wiped from the selected hosts", next: "plan FILE", retry: &retry },
    ))
}

/// Hosts that kprov has never changed need none.
pub async fn wipes<'a>(
    fleet: &Fleet<'_>,
    machines: impl IntoIterator<Item = Machine<'a>>,
) -> Result<Vec<Job<'a>>> {
    let jobs =
        machines.into_iter().filter(|machine| machine.facts.seen.has(paths::FORMAT)).map(async |machine| {
            let wipe = Wipe::new(machine);
            let change = wipe
                .change(&fleet.observe(machine.name(), wipe.probe()).await?)
                .map_err(|error| error.on(machine.name()))?;
            Ok(Job { machine, task: TASK, change })
        });
    try_join_all(jobs).await
}

/// A member that is wiped stays in the list of the others, as a vote that never comes.
async fn refuse_to_strand_etcd(fleet: &Fleet<'_>, survey: &Survey<'_>) -> Result<()> {
    let mut etcd = Etcd::default();
    for staying in survey.etcd_machines().filter(|machine| !machine.is_selected()) {
        etcd.learn(&fleet.observe(staying.name(), Etcd::probe(staying)).await?);
    }
    for machine in survey.selected_machines().filter(|machine| machine.facts.is_node()) {
        if etcd.member_at(machine.address())?.is_some() {
            let error = Diagnostic::new("the host is a member of an etcd that goes on").on(machine.name());
            return Err(error.hint(format!(
                "use `kprov remove {} {}`",
                survey.inventory.file(),
                machine.name()
            )));
        }
    }
    Ok(())
}
