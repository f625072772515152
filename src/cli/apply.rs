//! `apply`.

use clap::Args;

use super::answer::Answering;
use super::brakes::Brakes;
use super::console::{Console, SummaryText};
use super::remote::Remote;
use super::shared::{CommandResult, load};
use super::steering::Steering;
use crate::operation::Preview;
use crate::operation::apply::route;
use crate::text::counted;

#[derive(Args)]
pub struct Apply {
    #[command(flatten)]
    pub remote: Remote,
    #[command(flatten)]
    pub steering: Steering,
    #[command(flatten)]
    brakes: Brakes,
    #[command(flatten)]
    pub answer: Answering,
}

pub async fn run(arguments: &Apply) -> CommandResult {
    let (inventory, _) = load(&arguments.remote.local.inventory)?;
    let apply = arguments.steering.operation(&inventory, &arguments.remote)?;
    let console = Console::for_changing(&arguments.remote, &arguments.answer)?;
    let pipeline = arguments.brakes.pipeline(&console)?;
    let is_partial = !arguments.remote.limit.is_empty() || apply.is_partial();
    let report = route::run(&pipeline, apply).await?;
    if let Some(preview) = report.preview {
        return console.show(&Preview { is_partial, ..*preview });
    }
    let ways = counted(report.drift.len(), "way");
    let drifts =
        format!("passed verification, but differs from the inventory in {ways} that apply cannot fix");
    let (done, next) = match () {
        () if report.checks.is_empty() => {
            ("was not verified, as only some tasks were selected", "apply FILE")
        }
        () if !report.drift.is_empty() => (&*drifts, "plan FILE"),
        () if !arguments.remote.limit.is_empty() => {
            ("matches the inventory and passed verification, on the selected hosts", "plan FILE")
        }
        () if report.outcome.changed_tasks.contains("init") => {
            ("matches the inventory and passed verification", "kubeconfig FILE")
        }
        () => ("matches the inventory and passed verification", "status FILE"),
    };
    let retry = if arguments.steering.multi_minor { "apply FILE --multi-minor" } else { "apply FILE" };
    console.conclude(&pipeline, &inventory, &report, &SummaryText { done, next, retry })
}
