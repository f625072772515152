//! `keys rotate`.

use clap::Args;

use super::answer::Answering;
use super::console::{Console, SummaryText};
use super::remote::Remote;
use super::shared::{CommandResult, Status, load};
use crate::diagnostic::Diagnostic;
use crate::kubeadm::pki::key_rotation::Key;
use crate::operation::bad_input;
use crate::operation::keys::Rotate;
use crate::operation::keys::Urgency;
use crate::text::age;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    pub remote: Remote,
    key: Key,
    /// Refuse old service account tokens at once, though running pods still hold them
    #[arg(long)]
    now: bool,
    /// End at once on a key that no earlier backup holds, also during a rotation, and revoke every bootstrap token
    #[arg(long)]
    leaked: bool,
    #[command(flatten)]
    answer: Answering,
}

pub async fn rotate(Arguments { remote, key, now, leaked, answer }: &Arguments) -> CommandResult {
    let (inventory, _) = load(&remote.local.inventory)?;
    if !remote.limit.is_empty() {
        return Err(bad_input(
            Diagnostic::new("every control plane must get the new key").hint("leave --limit out"),
        ));
    }
    if *now && *key == Key::Encryption {
        return Err(bad_input(
            Diagnostic::new("--now is only for the service account key").hint("leave it out"),
        ));
    }
    let (urgency, flag) = match (leaked, now) {
        (true, _) => (Urgency::Leaked, " --leaked"),
        (_, true) => (Urgency::Now, " --now"),
        _ => (Urgency::Routine, ""),
    };
    let rotate = Rotate { inventory: &inventory, key: *key, urgency, wait: None.into() };
    let console = Console::for_changing(remote, answer)?;
    let pipeline = console.pipeline();
    let report = pipeline.run(&rotate).await?;

    let again = format!("keys rotate FILE {}{flag}", key.name());
    let (done, next) = match (key, rotate.wait.get()) {
        (Key::Encryption, _) => ("has its Secrets encrypted with a new key".into(), "etcd backup FILE"),
        (Key::ServiceAccount, None) => ("trusts only its new service account key".into(), "etcd backup FILE"),
        (Key::ServiceAccount, Some(seconds)) => {
            let wait = age(seconds);
            (
                format!(
                    "signs with a new key, and still trusts the old one. Run this again in {wait}, when the pods have new tokens"
                ),
                &*again,
            )
        }
    };
    let status = console.conclude(
        &pipeline,
        &inventory,
        &report,
        &SummaryText { done: &done, next, retry: &again },
    )?;
    Ok(if status == Status::Done && report.preview.is_none() && rotate.wait.get().is_some() {
        Status::ReadTheReport
    } else {
        status
    })
}
