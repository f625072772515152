//! `doctor`.

use clap::Args;
use serde_json::json;

use super::console::Console;
use super::remote::{Output, Remote};
use super::shared::{CommandResult, Status, load};
use crate::inventory::Inventory;
use crate::operation::doctor;
use crate::report::metrics::Metrics;
use crate::report::{self, findings};

#[derive(Args)]
#[command(mut_arg("output", |arg| arg.value_parser(Output::parser(Some(Output::Prometheus)))))]
pub struct Doctor {
    #[command(flatten)]
    pub remote: Remote,
    #[command(flatten)]
    pub more: super::several::More,
}

pub async fn run(remote: &Remote) -> CommandResult {
    let inventory = load(&remote.local.inventory)?.0;
    let result = examine(remote, &inventory).await;
    // A monitor must see that nothing is known, and not the last good figures.
    if result.is_err() && remote.local.output == Output::Prometheus {
        report::to_stdout(&Metrics::new(&inventory.cluster.name, false, false).text());
    }
    result
}

async fn examine(remote: &Remote, inventory: &Inventory) -> CommandResult {
    let (console, scope) = (Console::for_reading(remote), remote.whoever_answers(inventory)?);
    let pipeline = console.pipeline();
    let (surveyed, exam) = doctor::examine(&pipeline, &scope).await?;
    console.progress.finish();
    doctor::require_any_host(&surveyed)?;
    let (cluster, is_healthy) = (&inventory.cluster.name, exam.findings.is_empty());
    match remote.local.output {
        Output::Json => report::json_result(
            json!({"cluster": cluster, "findings": exam.findings, "checks": exam.checks, "errors": surveyed.unreachable}),
            is_healthy,
        ),
        Output::Prometheus => report::to_stdout(&Metrics::of(&surveyed.survey, &exam).text()),
        _ => report::to_stdout(&findings::text(cluster, &exam)),
    }
    Ok(if is_healthy { Status::Done } else { Status::ReadTheReport })
}
