//! `certs rotate-ca`.

use clap::Args;

use super::answer::Answering;
use super::console::{Console, SummaryText};
use super::remote::Remote;
use super::shared::{CommandResult, load};
use crate::facts::rotation::Stage;
use crate::operation::rotate_ca::Ca;
use crate::operation::rotate_ca::{self, Request};

#[derive(Args)]
pub struct RotateCa {
    #[command(flatten)]
    pub remote: Remote,
    /// The CAs to rotate, joined by commas [default: all]
    #[arg(long, value_enum, value_delimiter = ',')]
    ca: Vec<Ca>,
    /// Go on, or back, to this stage [default: the next]
    #[arg(long, value_enum, value_name = "STAGE")]
    to: Option<Stage>,
    /// Distrust the old CA though pods, webhooks or nodes still depend on it
    #[arg(long)]
    allow_breakage: bool,
    /// End at once on CAs that no earlier backup holds, also during a rotation, and revoke every bootstrap token
    #[arg(long, conflicts_with_all = ["to", "allow_breakage"])]
    leaked: bool,
    #[command(flatten)]
    answer: Answering,
}

pub async fn run(arguments: &RotateCa) -> CommandResult {
    let RotateCa { remote, ca, to, allow_breakage, leaked, answer } = arguments;
    let (inventory, _) = load(&remote.local.inventory)?;
    let scope = remote.whoever_answers(&inventory)?;
    let request = Request {
        scope,
        cas: ca,
        to: *to,
        allows_breakage: *allow_breakage || *leaked,
        is_after_leak: *leaked,
    };
    let console = Console::for_changing(remote, answer)?;
    let pipeline = console.pipeline();
    let stages = rotate_ca::stages(&pipeline, &request).await?;
    let report = rotate_ca::run(&pipeline, &request, &stages).await?;

    let goal = stages.last().copied().unwrap_or(Stage::None);
    let (done, next) = match goal {
        Stage::None => ("trusts only its old CAs", "status FILE"),
        Stage::Trust => (
            "trusts the old and the new CAs. Restart your pods before the stage `distrust`, so that they load both",
            "certs rotate-ca FILE",
        ),
        Stage::Reissue => {
            ("has certificates of the new CAs, and still trusts the old", "certs rotate-ca FILE")
        }
        Stage::Distrust => ("trusts only its new CAs", "etcd backup FILE"),
    };
    let named = ca.iter().filter_map(|ca| {
        clap::ValueEnum::to_possible_value(ca).map(|one| format!(" --ca {}", one.get_name()))
    });
    let flag = if *allow_breakage { " --allow-breakage" } else { "" };
    let way = if *leaked { "--leaked".into() } else { format!("--to {goal}") };
    let retry = format!("certs rotate-ca FILE {way}{}{flag}", named.collect::<String>());
    console.conclude(&pipeline, &inventory, &report, &SummaryText { done, next, retry: &retry })
}
