//! `etcd restore`.

use std::path::PathBuf;

use clap::Args;

use super::answer::Answering;
use super::console::{Console, SummaryText};
use super::remote::Remote;
use super::shared::{CommandResult, load};
use crate::diagnostic::Diagnostic;
use crate::kubeadm::backup::age::Identities;
use crate::operation::bad_input;
use crate::operation::restore::{self, Request};
use crate::shell::quote_if_needed;

#[derive(Args)]
pub struct Restore {
    #[command(flatten)]
    pub remote: Remote,
    /// A file that `etcd backup`, the backup timer or an upgrade made
    #[arg(required_unless_present = "from_member", conflicts_with = "from_member")]
    pub backup: Option<PathBuf>,
    /// A file of age private keys, for an encrypted backup; may be repeated
    #[arg(long, value_name = "FILE", conflicts_with = "from_member")]
    pub identity: Vec<PathBuf>,
    /// When the quorum is lost: use this host's data
    #[arg(long, value_name = "HOST")]
    pub from_member: Option<String>,
    /// Also replace a cluster whose CA is not the backup's; its keys and etcd's data are set aside
    #[arg(long)]
    pub allow_other_ca: bool,
    #[command(flatten)]
    pub answer: Answering,
}

pub async fn run(arguments: &Restore) -> CommandResult {
    let Restore { remote, backup, identity, from_member, allow_other_ca, answer } = arguments;
    let (mut inventory, _) = load(&remote.local.inventory)?;
    if !remote.limit.is_empty() {
        return Err(bad_input(
            Diagnostic::new("a restore is of the whole cluster").hint("leave --limit out"),
        ));
    }
    let request = Request {
        backup: backup.clone(),
        identities: Identities::load(identity).map_err(bad_input)?,
        from_member: from_member.clone(),
        allows_other_ca: *allow_other_ca,
    };
    let console = Console::for_changing(remote, answer)?;
    let pipeline = console.pipeline();
    let report = restore::run(&pipeline, &mut inventory, request).await?;

    let quoted = |path: &PathBuf| quote_if_needed(&path.to_string_lossy());
    let source = match backup {
        Some(path) => {
            identity.iter().fold(quoted(path), |words, file| format!("{words} --identity {}", quoted(file)))
        }
        None => format!("--from-member {}", from_member.as_deref().unwrap_or_default()),
    };
    // Checks run only once the control planes are restored, and a second restore would lose what was written since.
    let retry = match report.checks.is_empty() {
        true => {
            format!("etcd restore FILE {source}{}", if *allow_other_ca { " --allow-other-ca" } else { "" })
        }
        false => "apply FILE".into(),
    };
    let next = if report.outcome.left_pending > 0 { "plan FILE" } else { "status FILE" };
    let text = SummaryText { done: "is restored and passed verification", next, retry: &retry };
    console.conclude(&pipeline, &inventory, &report, &text)
}
