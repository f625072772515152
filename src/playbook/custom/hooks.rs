//! Hooks, spliced into kprov's own tasks.

use std::collections::BTreeSet;
use std::rc::Rc;

use indexmap::IndexMap;

use super::tasks_of;
use crate::diagnostic::{Findings, Result};
use crate::inventory::{Host, Inventory};
use crate::playbook::{State, Task, Turn};

pub fn check(inventory: &Inventory, findings: &mut Findings) {
    let books = inventory.hosts.values().take(1).flat_map(|host| host.hooks.loaded.values());
    books.for_each(|book| super::check(book, inventory, findings));
}

/// A hook's tasks for these hosts, one after the other. The first bears the hook's name, and does nothing.
pub fn tasks<'a>(
    inventory: &Inventory,
    hook: &str,
    hosts: impl IntoIterator<Item = &'a Host>,
) -> Result<Vec<Task>> {
    // Hosts with one list of files share its tasks.
    let mut lists: IndexMap<Vec<_>, (&Host, BTreeSet<String>)> = IndexMap::new();
    for host in hosts.into_iter().filter(|host| !host.hooks.at(hook).is_empty()) {
        let files = host.hooks.at(hook).iter().map(|file| &file.0).collect();
        lists.entry(files).or_insert((host, BTreeSet::new())).1.insert(host.name.clone());
    }
    let mut tasks =
        Vec::from_iter((!lists.is_empty()).then(|| Task { name: hook.into(), ..Task::default() }));
    for (files, (host, names)) in lists {
        let among = Rc::new(names);
        for book in files.into_iter().filter_map(|file| host.hooks.loaded.get(file)) {
            let start = tasks.last().map_or(hook, |task| &task.name).to_owned();
            tasks.extend(tasks_of(book, inventory, &among, &format!("{hook}/"), &start)?);
        }
    }
    tasks.iter_mut().for_each(|task| task.tags.extend(["hooks".into(), hook.into()]));
    Ok(tasks)
}

/// The hook that comes right before one of kprov's tasks.
fn before(task: &Task) -> Option<&'static str> {
    Some(match task.name.as_str() {
        "prepared" => "after_prepare",
        "init" | "join" => "before_join",
        // Until `finish`, a host is not done with; so a hook that fails is tried again.
        "finish" => "after_join",
        "upgrade" => "before_upgrade",
        "uncordon" => "after_upgrade",
        _ if task.turn == Some(Turn::Last) => "after_uncordon",
        _ => return None,
    })
}

pub fn insert(built_in: &mut Vec<Task>, inventory: &Inventory) -> Result<()> {
    let mut all = tasks(inventory, "before_prepare", inventory.hosts.values())?;
    let start = all.last().map(|task| task.name.clone());
    for mut task in built_in.drain(..) {
        task.after.extend(start.clone().filter(|_| task.after.is_empty()));
        let hook = before(&task).map(|hook| tasks(inventory, hook, inventory.hosts.values()));
        let mut hook = hook.transpose()?.unwrap_or_default();
        for step in &mut hook {
            (step.hosts, step.upgrading, step.turn) =
                (task.hosts, task.upgrading, task.turn.map(|_| Turn::Within));
            step.settling = task.settling;
            step.state = if task.name == "finish" { Some(State::Unfinished) } else { task.state };
        }
        if let Some(first) = hook.first_mut() {
            (first.after, first.after_lead, first.after_all) =
                (task.after.clone(), task.after_lead.clone(), task.after_all.clone());
        }
        task.after.extend(hook.last().map(|last| last.name.clone()));
        all.extend(hook.into_iter().chain([task]));
    }
    *built_in = all;
    Ok(())
}
