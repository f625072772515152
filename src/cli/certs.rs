//! `certs check` and `certs renew`.

use serde_json::json;

use super::acting::{Actor, Wording};
use super::arguments::Remote;
use super::{CommandResult, Status, load, reach};
use crate::engine::event::Event;
use crate::facts::certificates::WARNING_DAYS;
use crate::lifecycle::renew;
use crate::report::progress::Progress;
use crate::report::{self, table};

pub async fn check(remote: &Remote) -> CommandResult {
    let (inventory, _) = load(&remote.local.inventory)?;
    let progress = Progress::new(false);
    let tell = |event: Event| progress.tell(event);
    let (_, surveyed) = reach::cluster(remote, &inventory, &progress, &tell).await?;
    progress.finish();

    let machines = surveyed.survey.selected_machines();
    let all: Vec<_> = machines
        .flat_map(|machine| {
            machine.facts.certificates.iter().map(move |certificate| (machine.name(), certificate))
        })
        .collect();
    if remote.local.wants_json() {
        let row = |(host, one): &(&str, &crate::facts::certificates::Certificate)| json!({"host": host, "name": one.name(), "path": one.path, "expires": one.expires, "days_left": one.days_left, "is_ca": one.is_ca});
        report::json_document(
            &json!({"certificates": all.iter().map(row).collect::<Vec<_>>(), "errors": surveyed.unreachable}),
        );
    } else {
        let rows = all.iter().map(|(host, one)| {
            [(*host).into(), one.name().into(), one.expires.clone(), table::time_left(one.days_left)]
        });
        report::to_stdout(&table::text(["HOST", "CERTIFICATE", "EXPIRES", "LEFT"], rows));
    }
    Ok(match () {
        () if !surveyed.unreachable.is_empty() => Status::Failed,
        () if all.iter().any(|(_, one)| one.days_left < WARNING_DAYS) => Status::ReadTheReport,
        () => Status::Done,
    })
}

pub async fn renew(remote: &Remote, yes: bool) -> CommandResult {
    let (inventory, _) = load(&remote.local.inventory)?;
    let actor = Actor::new(remote.local.wants_json());
    let tell = |event: Event| actor.progress.tell(event);
    let (fleet, surveyed) = reach::cluster(remote, &inventory, &actor.progress, &tell).await?;

    let mut outcome =
        actor.perform(&fleet, &surveyed.survey, &renew::procedure(&surveyed.survey)?, yes).await?;
    outcome.errors.extend(surveyed.unreachable.iter().cloned());
    let wording =
        Wording { done: "has new certificates", next: "kubeconfig FILE", retry: "certs renew FILE" };
    Ok(actor.conclude(&inventory, &outcome, &[], &wording))
}
