//! `run`: an operator's playbook.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;

use clap::builder::Resettable::Reset;

use super::answer::Answering;
use super::brakes::Brakes;
use super::collected::Archive;
use super::console::{Console, SummaryText};
use super::remote::{DrainOptions, Remote};
use super::shared::{CommandResult, load};
use crate::diagnostic::{Diagnostic, Findings};
use crate::engine::Scope;
use crate::inventory::Inventory;
use crate::inventory::playbook::Playbook;
use crate::inventory::values::{Scalar, Share};
use crate::operation::run::RunPlaybook;
use crate::operation::{Error, ErrorKind, Preview, bad_input};
use crate::playbook::custom;
use crate::shell::quote;

const OUT: &str = "Where to write what the playbook collects [default: CLUSTER-PLAYBOOK-TIME.tar.gz], or the plan of --dry-run";

fn for_the_archive_too(out: clap::Arg) -> clap::Arg {
    out.requires(Reset).conflicts_with(Reset).help(OUT)
}

#[derive(clap::Args)]
#[command(mut_arg("out", for_the_archive_too))]
pub struct Run {
    #[command(flatten)]
    pub remote: Remote,
    /// A file, or one that is built in: os-update, reboot or support
    playbook: PathBuf,
    #[command(flatten)]
    answer: Answering,
    /// Roll through the hosts, with this many workers at once: a count or a percentage
    #[arg(long, value_name = "SHARE", value_parser = share)]
    rolling: Option<Share>,
    /// Set one of the playbook's or the hosts' vars, on every host
    #[arg(long = "var", value_name = "NAME=VALUE")]
    vars: Vec<String>,
    /// Run only the tasks with these names or tags
    #[arg(long, value_delimiter = ',')]
    tags: Vec<String>,
    /// Leave out the tasks with these names or tags
    #[arg(long, value_delimiter = ',', value_name = "TAGS")]
    skip_tags: Vec<String>,
    #[command(flatten)]
    losses: DrainOptions,
    #[command(flatten)]
    brakes: Brakes,
}

fn share(text: &str) -> Result<Share, &'static str> {
    Scalar(text.into()).try_into().map_err(|_| "write a count such as 2, or a percentage such as 20%")
}

fn read(arguments: &Run, inventory: &Inventory) -> CommandResult<Playbook> {
    let mut findings = Findings::default();
    let book = Playbook::load(&arguments.playbook, &mut findings);
    book.iter().for_each(|book| custom::check(book, inventory, &mut findings));
    findings.errors.sort_by_key(|error| error.location.as_ref().map(|location| location.line));
    let mut book = book
        .filter(|_| findings.errors.is_empty())
        .ok_or(Error { kind: ErrorKind::BadInput, diagnostics: findings.errors })?;
    for assignment in &arguments.vars {
        let (name, value) =
            assignment.split_once('=').ok_or_else(|| bad_input(Diagnostic::new("--var takes NAME=VALUE")))?;
        let of_hosts = inventory.hosts.values().flat_map(|host| host.vars.keys());
        let known: BTreeSet<_> = book.settings.vars.keys().chain(of_hosts).collect();
        let unknown = Diagnostic::new(format!("--var: the playbook has no var `{name}`"))
            .suggest(name, known.iter().map(|known| &***known));
        let name = known.into_iter().find(|known| ***known == *name).ok_or_else(|| bad_input(unknown))?;
        book.settings.given.insert(name.clone(), Scalar(value.into()));
    }
    if let Some(entry) = book.entries.iter().find(|entry| arguments.rolling.is_some() && entry.is_reordered())
    {
        return Err(bad_input(entry.mistake("it has an order of its own, which --rolling cannot keep")));
    }
    book.settings.rolling = arguments.rolling.clone().or(book.settings.rolling);
    Ok(book)
}

pub async fn run(arguments: &Run) -> CommandResult {
    let (remote, json) = (&arguments.remote, arguments.remote.local.wants_json());
    let (mut inventory, _) = load(&remote.local.inventory)?;
    let book = Rc::new(read(arguments, &inventory)?);
    let rollout = &mut inventory.cluster.rollout;
    rollout.workers = book.settings.rolling.clone().or(rollout.workers.take());
    let scope = Scope { losses: arguments.losses.into(), ..remote.whoever_answers(&inventory)? };
    let (tags, skip_tags) = (&arguments.tags, &arguments.skip_tags);
    let operation = RunPlaybook { scope, book: book.clone(), tags, skip_tags };
    operation.check_offline()?;
    let Answering { dry, out, .. } = &arguments.answer;
    let archive = (!dry.dry_run).then(|| Archive::begin(&book, &inventory, out.as_deref()));
    let archive = archive.transpose().map_err(bad_input)?.flatten();

    let console = Console::for_changing(remote, &arguments.answer)?;
    let pipeline = arguments.brakes.pipeline(&console)?;
    let report = pipeline.run(&operation).await?;
    if let Some(preview) = report.preview {
        let if_empty = Some(format!("the hosts match the playbook {}", book.name));
        return console.show(&Preview { if_empty, ..*preview });
    }
    archive.map(|archive| archive.finish(&report, &inventory, json)).transpose()?;
    let retry = format!("run FILE {}", quote(&arguments.playbook.to_string_lossy()));
    let done = format!("has been through the playbook {}", book.name);
    let next = "status FILE";
    console.conclude(&pipeline, &inventory, &report, &SummaryText { done: &done, next, retry: &retry })
}
