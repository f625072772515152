//! `run`: an operator's playbook, on the engine of `apply`.

use std::path::PathBuf;
use std::rc::Rc;

use console::Style;

use super::acting::{Actor, Wording};
use super::arguments::Remote;
use super::collected::Archive;
use super::{CommandError, CommandResult, Status, bad_input, load, reach, unless_errors};
use crate::diagnostic::{Diagnostic, Findings};
use crate::engine::event::Event;
use crate::engine::fleet::Fleet;
use crate::engine::{self, Consent, Scope};
use crate::facts::survey::{Losses, Survey};
use crate::inventory::Inventory;
use crate::inventory::playbook::Playbook;
use crate::inventory::values::{Scalar, Share};
use crate::kubeadm::encryption::Encryption;
use crate::plan::Plan;
use crate::plan::graph::Graph;
use crate::plan::review::Review;
use crate::playbook::{Task, custom};
use crate::report::progress::Progress;
use crate::shell::quote;
use crate::{preflight, report};

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    pub remote: Remote,
    /// A file, or one that is built in: os-update, reboot or support
    playbook: PathBuf,
    /// Show what it would do, and change nothing
    #[arg(long, conflicts_with_all = ["yes", "out"])]
    dry_run: bool,
    /// Change live members without asking
    #[arg(long, short)]
    yes: bool,
    /// Go through the hosts in turns, with this many workers at once: a count or a percentage
    #[arg(long, value_name = "SHARE", value_parser = share)]
    rolling: Option<Share>,
    /// Set one of the playbook's vars
    #[arg(long = "var", value_name = "NAME=VALUE")]
    vars: Vec<String>,
    /// Run only the tasks with these names or tags
    #[arg(long, value_delimiter = ',')]
    tags: Vec<String>,
    /// Leave out the tasks with these names or tags
    #[arg(long, value_delimiter = ',', value_name = "TAGS")]
    skip_tags: Vec<String>,
    /// Where to write what the playbook collects [default: CLUSTER-PLAYBOOK-TIME.tar.gz]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    losses: Losses,
}

fn share(text: &str) -> Result<Share, &'static str> {
    text.to_owned().try_into().map_err(|_| "write a count such as 2, or a percentage such as 20%")
}

fn read(arguments: &Run, inventory: &Inventory) -> CommandResult<Playbook> {
    let mut findings = Findings::default();
    let book = Playbook::load(&arguments.playbook, &mut findings);
    book.iter().for_each(|book| custom::check(book, inventory, &mut findings));
    findings.errors.sort_by_key(|error| error.location.as_ref().map(|location| location.line));
    let mut book = book
        .filter(|_| findings.errors.is_empty())
        .ok_or(CommandError { status: Status::BadInput, errors: findings.errors })?;
    for assignment in &arguments.vars {
        let (name, value) =
            assignment.split_once('=').ok_or_else(|| bad_input(Diagnostic::new("--var takes NAME=VALUE")))?;
        let vars = &mut book.settings.vars;
        let unknown = Diagnostic::new(format!("--var: the playbook has no var `{name}`"))
            .suggest(name, vars.keys().map(|known| &**known));
        *vars.iter_mut().find(|(known, _)| ***known == *name).ok_or_else(|| bad_input(unknown))?.1 =
            Scalar(value.into());
    }
    if let Some(entry) = book.entries.iter().find(|entry| arguments.rolling.is_some() && entry.is_reordered())
    {
        return Err(bad_input(entry.mistake("it has an order of its own, which --rolling cannot keep")));
    }
    book.settings.rolling = arguments.rolling.clone().or(book.settings.rolling);
    Ok(book)
}

/// Probes for an operator's tasks, and hands their plan to `then`.
pub async fn with_plan<T>(
    fleet: &Fleet<'_>,
    survey: &Survey<'_>,
    tasks: &[Task],
    then: impl AsyncFnOnce(&Plan) -> CommandResult<T>,
) -> CommandResult<T> {
    let (encryption, mut findings) = (Encryption::untouched(), Findings::default());
    let mut graph = Graph::new(tasks, survey, &encryption).map_err(bad_input)?;
    let seen = engine::observe(fleet, &mut graph, &mut findings).await;
    unless_errors(std::mem::take(&mut findings.errors), Status::Failed)?;
    let plan = Plan::new(&graph, seen, &mut findings);
    unless_errors(findings.errors, Status::Failed)?;
    then(&plan).await
}

fn check(book: &Playbook, survey: &Survey, is_dry: bool, findings: &mut Findings) {
    if book.only_collects() {
        return;
    }
    preflight::check_belonging(survey, findings);
    let list = if is_dry { &mut findings.warnings } else { &mut findings.errors };
    list.extend(engine::held_by_another(survey).take(1));
    for machine in survey.machines().filter(|machine| book.is_rolling() && machine.is_in_turn()) {
        let error = Diagnostic::new("an upgrade has left this host drained").on(machine.name());
        findings.error(error.hint("finish it with `kprov apply` first"));
    }
}

pub async fn run(arguments: &Run) -> CommandResult {
    let (remote, json) = (&arguments.remote, arguments.remote.local.wants_json());
    let (mut inventory, _) = load(&remote.local.inventory)?;
    let book = Rc::new(read(arguments, &inventory)?);
    let rollout = &mut inventory.cluster.rollout;
    rollout.workers = book.settings.rolling.clone().or(rollout.workers.take());
    // A broken cluster is what one collects from. Anything else may restart a member, and must see them all.
    let scope = Scope {
        does_without_control_planes: book.only_collects(),
        ..reach::whoever_answers(remote, &inventory)?
    };
    let tasks = |survey: &Survey| {
        custom::tasks(&book, survey, &arguments.tags, &arguments.skip_tags).map_err(bad_input)
    };
    tasks(&Survey::offline(&inventory, &scope.selected)?)?;
    let archive =
        Archive::begin(&book, &inventory, arguments.out.as_deref(), arguments.dry_run).map_err(bad_input)?;

    let (actor, quiet) = ((!arguments.dry_run).then(|| Actor::new(json)), Progress::new(false));
    let progress = actor.as_ref().map_or(&quiet, |actor| &actor.progress);
    let tell = |event: Event| progress.tell(event);
    let (fleet, mut surveyed) = reach::survey(remote, &inventory, &scope, progress, &tell).await?;
    surveyed.unreachable.iter().for_each(|error| tell(Event::Failed { error }));
    surveyed.survey.losses = arguments.losses;
    let (survey, unreachable) = (&surveyed.survey, &surveyed.unreachable);
    progress.phase("plan");
    reach::check(progress, Status::Failed, |findings| check(&book, survey, arguments.dry_run, findings))?;

    let carry_out = async |plan: &Plan| {
        let review = Review::of(plan, &inventory.cluster.name);
        let Some(actor) = &actor else {
            progress.finish();
            match (json, plan.is_empty()) {
                (true, _) => report::json_document(&review),
                (false, true) => {
                    report::to_stdout(&format!("No changes: the hosts match the playbook {}.\n", book.name))
                }
                (false, false) => report::to_stdout(&report::plan::text(&review, &Style::new())),
            }
            return Ok(if unreachable.is_empty() && fleet.given_up().is_empty() {
                Status::Done
            } else {
                Status::Failed
            });
        };
        if plan.changes_live_members() {
            actor.confirm(&review, arguments.yes).await?;
        }
        progress.phase("change");
        // A guard may yet change its mind, which the plan has said.
        let consent =
            if arguments.yes || plan.changes_live_members() { Consent::Anything } else { Consent::Planned };
        let work = engine::apply(&fleet, survey, plan, consent, &actor.stop);
        let mut outcome = match plan.is_empty() || book.only_collects() {
            true => actor.interruptibly(async { Ok(work.await) }).await?,
            false => actor.interruptibly(engine::with_locks(&fleet, survey, work)).await?,
        };
        outcome.errors.extend(unreachable.iter().cloned());
        archive.map(|archive| archive.finish(&fleet, &inventory, &outcome.errors, json)).transpose()?;
        let retry = format!("run FILE {}", quote(&arguments.playbook.to_string_lossy()));
        let done = format!("has been through the playbook {}", book.name);
        let next = if book.is_rolling() { "verify FILE" } else { "status FILE" };
        Ok(actor.conclude(&inventory, &outcome, &[], &Wording { done: &done, next, retry: &retry }))
    };
    with_plan(&fleet, survey, &tasks(survey)?, carry_out).await
}
