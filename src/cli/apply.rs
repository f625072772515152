//! `apply`.

use std::path::PathBuf;

use clap::Args;

use super::brakes::Brakes;
use super::console::{Console, SummaryText};
use super::remote::Remote;
use super::saved_plan;
use super::shared::{CommandResult, load};
use super::steering::Steering;
use crate::operation::apply::route;
use crate::operation::bad_input;
use crate::text::counted;

#[derive(Args)]
pub struct Apply {
    #[command(flatten)]
    pub remote: Remote,
    #[command(flatten)]
    pub steering: Steering,
    #[command(flatten)]
    brakes: Brakes,
    /// Change live members without asking
    #[arg(long, short)]
    pub yes: bool,
    /// Go ahead without asking if the changes are those of this saved plan, and refuse if not
    #[arg(long, value_name = "FILE")]
    pub plan: Option<PathBuf>,
}

pub async fn run(arguments: &Apply) -> CommandResult {
    let saved = arguments.plan.as_deref().map(saved_plan::read).transpose().map_err(bad_input)?;
    let (inventory, _) = load(&arguments.remote.local.inventory)?;
    let mut apply = arguments.steering.operation(&inventory, &arguments.remote)?;
    apply.saved = saved.as_ref();
    let console = Console::for_changing(&arguments.remote, arguments.yes);
    let pipeline = arguments.brakes.pipeline(&console)?;
    let report = route::run(&pipeline, apply).await?;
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
        () if report.outcome.changes == 0 => ("matches the inventory and passed verification", "status FILE"),
        () => ("matches the inventory and passed verification", "kubeconfig FILE"),
    };
    let retry = if arguments.steering.multi_minor { "apply FILE --multi-minor" } else { "apply FILE" };
    Ok(console.conclude(&pipeline, &inventory, &report, &SummaryText { done, next, retry }))
}
