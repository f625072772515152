//! `certs check` and `certs renew`.

use serde_json::json;

use super::answer::Answering;
use super::console::{Console, SummaryText};
use super::remote::Remote;
use super::shared::{CommandResult, Status, load};
use crate::facts::certificates::WARNING_DAYS;
use crate::operation::guards::missing_files;
use crate::operation::renew::Renew;
use crate::report::{self, table};

pub async fn check(remote: &Remote) -> CommandResult {
    let (inventory, _) = load(&remote.local.inventory)?;
    let console = Console::for_reading(remote);
    let pipeline = console.pipeline();
    let (_, surveyed) = pipeline.survey_cluster(&remote.whoever_answers(&inventory)?).await?;
    let missing = missing_files::warnings(&surveyed.survey);
    missing.iter().for_each(|warning| pipeline.warn(warning));
    console.progress.finish();

    let machines = surveyed.survey.selected_machines();
    let all: Vec<_> = machines
        .flat_map(|machine| {
            machine.facts.certificates.iter().map(move |certificate| (machine.name(), certificate))
        })
        .collect();
    let status = match () {
        () if !surveyed.unreachable.is_empty() => Status::Failed,
        () if !missing.is_empty() || all.iter().any(|(_, one)| one.days_left < WARNING_DAYS) => {
            Status::ReadTheReport
        }
        () => Status::Done,
    };
    if remote.local.wants_json() {
        let row = |(host, one): &(&str, &crate::facts::certificates::Certificate)| json!({"host": host, "name": one.name(), "path": one.path, "expires": one.expires, "days_left": one.days_left, "is_ca": one.is_ca});
        report::json_result(
            json!({"certificates": all.iter().map(row).collect::<Vec<_>>()}),
            status == Status::Done,
        );
    } else {
        let rows = all.iter().map(|(host, one)| {
            [(*host).into(), one.name().into(), one.expires.clone(), table::time_left(one.days_left)]
        });
        report::to_stdout(&table::text(["HOST", "CERTIFICATE", "EXPIRES", "LEFT"], rows));
    }
    Ok(status)
}

pub async fn renew(remote: &Remote, answer: &Answering) -> CommandResult {
    let (inventory, _) = load(&remote.local.inventory)?;
    let renew = Renew { scope: remote.whoever_answers(&inventory)? };
    let console = Console::for_changing(remote, answer)?;
    let pipeline = console.pipeline();
    let report = pipeline.run(&renew).await?;
    let text =
        SummaryText { done: "has new certificates", next: "kubeconfig FILE", retry: "certs renew FILE" };
    console.conclude(&pipeline, &inventory, &report, &text)
}
