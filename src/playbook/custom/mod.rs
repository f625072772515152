//! An operator's playbook as tasks of the graph.

mod guarded;
pub mod hooks;
mod resources;

use std::collections::BTreeSet;
use std::rc::Rc;

pub use self::resources::CustomTask;
use super::{Declared, Hosts, Task, Turn};
use crate::diagnostic::{Diagnostic, Findings, Result};
use crate::facts::{Machine, Survey, paths};
use crate::inventory::Inventory;
use crate::inventory::playbook::kinds::Kind;
use crate::inventory::playbook::{Entry, Playbook};
use crate::inventory::select::select;
use crate::inventory::values::Word;
use crate::kubeadm::tasks::spread_dns::SpreadDns;

type Names = Rc<BTreeSet<String>>;

const END_OF_TURN: &str = "end of turn";

/// A playbook's `hosts`.
#[derive(Debug)]
enum Whom {
    Kind(Hosts),
    Named(BTreeSet<String>),
}

impl Whom {
    fn parse(text: &str, inventory: &Inventory) -> Result<Self> {
        let kind = serde_json::from_value(text.into()).map(Self::Kind);
        kind.or_else(|_| {
            let reworded = |error: Diagnostic| {
                Diagnostic::new(error.message.replace("--limit", "hosts"))
                    .hint(error.hint.clone().unwrap_or_default().replace("--limit", "`hosts`"))
            };
            let hosts = select(inventory, &[text.into()]).map_err(reworded)?;
            Ok(Self::Named(hosts.iter().map(|host| host.name.clone()).collect()))
        })
    }

    fn of(book: &Playbook, entry: &Entry, inventory: &Inventory) -> Result<Self> {
        let location = if entry.heading.hosts.is_some() { &entry.location } else { &book.location };
        let text = entry.heading.hosts.as_ref().or(book.settings.hosts.as_ref());
        Self::parse(text.map_or("all", |text| text), inventory).map_err(|error| error.at(location.clone()))
    }

    fn includes(&self, machine: Machine) -> bool {
        match self {
            Self::Kind(hosts) => Task { hosts: Some(*hosts), ..Task::default() }.is_for(machine),
            Self::Named(names) => names.contains(machine.name()),
        }
    }
}

/// The mistakes that show only beside an inventory.
pub fn check(book: &Playbook, inventory: &Inventory, findings: &mut Findings) {
    let mistakes = book.entries.iter().filter_map(|entry| Whom::of(book, entry, inventory).err());
    mistakes.for_each(|error| findings.error(error));
}

/// The playbook's tasks for the hosts of `among`, the first of them after `start`. `prefix` goes before each name.
fn tasks_of(
    book: &Rc<Playbook>,
    inventory: &Inventory,
    among: &Names,
    prefix: &str,
    start: &str,
) -> Result<Vec<Task>> {
    let whom =
        book.entries.iter().map(|entry| Whom::of(book, entry, inventory)).collect::<Result<Rc<[Whom]>>>()?;
    let named = |names: &[Word]| names.iter().map(|name| format!("{prefix}{name}")).collect::<Vec<_>>();
    let mut tasks: Vec<Task> = Vec::new();
    for (index, Entry { heading, .. }) in book.entries.iter().enumerate() {
        let previous = tasks.last().map_or(start, |task| &task.name).to_owned();
        let order = heading.after.as_deref().map_or(vec![previous], named);
        let own = CustomTask { book: book.clone(), index, whom: whom.clone(), among: among.clone() };
        tasks.push(Task {
            name: format!("{prefix}{}", heading.name),
            tags: heading.tags.iter().map(ToString::to_string).collect(),
            after: [order, named(&heading.on_change)].concat(),
            after_lead: named(&heading.after_lead),
            after_all: named(&heading.after_all),
            resource: Some(Declared::CustomTask(own)),
            ..Task::default()
        });
    }
    Ok(tasks)
}

/// Who goes before whom: a host that an earlier run left drained, then control planes and etcd, then workers.
fn waves(book: &Playbook, survey: &Survey) -> Vec<Names> {
    let wave = |machine: &Machine| match book.is_rolling() && !machine.facts.seen.has(paths::PLAYBOOK_TURN) {
        true => 2 - usize::from(machine.holds_cluster_state()),
        false => 0,
    };
    let members = |number| {
        survey
            .selected_machines()
            .filter(|machine| wave(machine) == number)
            .map(|machine| machine.name().into())
            .collect()
    };
    (0..3).map(members).filter(|names: &BTreeSet<String>| !names.is_empty()).map(Rc::new).collect()
}

/// The tasks of `run`, as far as `--tags` and `--skip-tags` select them.
pub fn tasks(book: &Rc<Playbook>, survey: &Survey, only: &[String], skipped: &[String]) -> Result<Vec<Task>> {
    const START: &str = "start of turn";
    let mut tasks = Vec::new();
    for wave in waves(book, survey) {
        let after_all = Vec::from_iter((!tasks.is_empty()).then(|| END_OF_TURN.into()));
        tasks.push(Task { name: START.into(), after_all, ..Task::default() });
        let mut body = tasks_of(book, survey.inventory, &wave, "", START)?;
        super::select(&mut body, only, skipped)?;
        if book.is_rolling() {
            body.iter_mut().for_each(|task| task.turn = Some(Turn::Within));
            let (after, resource) =
                (Vec::from_iter(body.last().map(|task| task.name.clone())), Some(Declared::EndOfTurn));
            body.push(Task {
                name: END_OF_TURN.into(),
                turn: Some(Turn::Last),
                only: Some(wave),
                after,
                resource,
                ..Task::default()
            });
        }
        tasks.extend(body);
    }
    if !tasks.is_empty() && book.entries.iter().any(|entry| matches!(entry.kind, Kind::Drain(_))) {
        let spread = Task::of_command("spread CoreDNS", |machine| {
            Ok((machine.is_lead() && machine.is_provisioned())
                .then(|| SpreadDns::new(machine))
                .flatten()
                .map(super::boxed))
        });
        tasks.push(Task { after_all: vec![END_OF_TURN.into()], ..spread });
    }
    Ok(tasks)
}
