//! `etcd defrag`.

use super::answer::Answering;
use super::console::{Console, SummaryText};
use super::remote::Remote;
use super::shared::{CommandResult, load};
use crate::operation::defrag::Defrag;

pub async fn run(remote: &Remote, answer: &Answering) -> CommandResult {
    let (inventory, _) = load(&remote.local.inventory)?;
    let defrag = Defrag { scope: remote.whoever_answers(&inventory)? };
    let console = Console::for_changing(remote, answer)?;
    let pipeline = console.pipeline();
    let report = pipeline.run(&defrag).await?;
    let text =
        SummaryText { done: "has a defragmented etcd", next: "doctor FILE", retry: "etcd defrag FILE" };
    console.conclude(&pipeline, &inventory, &report, &text)
}
