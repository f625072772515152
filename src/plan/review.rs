//! A plan as people and programs read it: diffs, no secrets, and equal changes folded across hosts.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

pub use super::diff::unified;
use super::diff::{Syntax, for_people};
use super::graph::Vertex;
use super::slots::{self, Foresight};
use super::{Plan, disruption};
use crate::facts::probe::File;
use crate::facts::{Machine, paths};
use crate::inventory::Version;
use crate::kubeadm::version;
use crate::playbook::Declared;
use crate::resource::change::FileEdit;
use crate::resource::eviction::Concern;
use crate::resource::{Need, only_gains_block};

/// Of a plan as JSON output.
const FORMAT: u32 = 1;
/// The note on an object that an add-on will create.
pub(super) const NEW_OBJECT: &str = "new object";

/// What only a plan's text uses. It is neither saved nor compared, so it cannot void a saved plan.
#[derive(Clone, Debug, Default)]
pub struct Unsaved<T>(pub T);

impl<T> PartialEq for Unsaved<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Unsaved<T> {}

impl<T> Hash for Unsaved<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// A command's own headline.
#[derive(Clone, Debug)]
pub struct Purpose {
    /// A sentence.
    pub what: String,
    /// What is down, and for how long, if the restarts do not tell.
    pub outage: Option<String>,
}

impl From<String> for Purpose {
    fn from(what: String) -> Self {
        Self { what, outage: None }
    }
}

#[derive(Clone, Debug, Default)]
pub struct PlanNotes {
    pub purpose: Option<Purpose>,
    /// The version of the cluster, if the run creates it.
    pub creates: Option<Version>,
    /// The hosts with work that are not in the cluster yet.
    pub new_hosts: IndexSet<String>,
}

/// When a host's change comes in the run, and what it finds.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// The vertex with which its rollout begins or else its own, its wave, and its own vertex.
    pub order: (usize, usize, usize),
    /// An index of the plan's waves.
    pub wave: Option<usize>,
    /// It is one of kprov's own tasks, on a host that is not in the cluster yet.
    pub is_set_up: bool,
}

#[derive(Clone, Debug, Default)]
pub struct ChangeNotes {
    /// One for each host of the entry.
    pub places: Vec<Place>,
    /// Its hosts wait for rolling slots, outside any wave.
    pub rolls: bool,
    pub takes_api_down: bool,
}

/// What is new as a whole, and no operator's own text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bulk {
    /// A script or a service of kprov's.
    Program,
    Settings,
    /// kprov's block in somebody else's file.
    Block,
    Object,
}

#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub bulk: Option<Bulk>,
    /// In place of the exact diff. It is empty if nothing changes its meaning.
    pub for_people: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Review {
    pub format: u32,
    pub cluster: String,
    #[serde(default)]
    pub upgrade: Option<Upgrade>,
    /// The hosts that take their turns together, in order.
    #[serde(default)]
    pub waves: Vec<Vec<String>>,
    pub changes: Vec<Entry>,
    #[serde(skip)]
    pub notes: Unsaved<PlanNotes>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upgrade {
    pub from: Version,
    pub to: Version,
    /// The stops in between.
    pub route: Vec<Waypoint>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waypoint {
    pub kubernetes: Version,
    /// The workers that cannot stay behind here.
    pub workers: Vec<String>,
    /// The add-ons that get a version in between here.
    pub add_ons: BTreeMap<String, Version>,
}

impl Upgrade {
    fn of(plan: &Plan) -> Option<Self> {
        let survey = plan.survey().filter(|_| {
            plan.work().any(|(node, _)| matches!(node.task.resource, Some(Declared::KubeadmUpgrade)))
        })?;
        let from = survey.selected_machines().filter_map(version::of_node).min()?;
        Some(Self { from, to: survey.inventory.cluster.kubernetes, route: Vec::new() })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub hosts: Vec<String>,
    #[serde(flatten)]
    pub change: Shown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shown {
    pub task: String,
    pub summary: String,
    /// What is broken, if the change is a repair.
    #[serde(default)]
    pub reasons: Vec<String>,
    /// Set when the details are known only during `apply`.
    pub awaiting: Option<String>,
    pub restarts: Vec<String>,
    pub drains: bool,
    /// What the drain does to each workload.
    #[serde(default)]
    pub impact: Vec<Concern>,
    pub diffs: Vec<ShownDiff>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub notes: Unsaved<ChangeNotes>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ShownDiff {
    pub subject: String,
    /// Such as "new file", or a change of mode.
    pub note: Option<String>,
    pub unified: String,
    #[serde(skip)]
    pub reading: Unsaved<Reading>,
}

impl PlanNotes {
    fn of(plan: &Plan) -> Self {
        let is_init = |(node, _): (&Vertex, _)| {
            matches!(node.task.resource, Some(Declared::InitOrJoin))
                && node.machine.is_some_and(|one| one.is_lead())
        };
        let survey = plan.survey().filter(|_| plan.work().any(is_init));
        let new = plan.work().filter_map(|(node, _)| node.machine).filter(|machine| !machine.facts.is_node());
        let new: IndexSet<&str> = new.map(|machine| machine.name()).collect();
        let listed = plan.survey().into_iter().flat_map(|survey| survey.inventory.hosts.keys());
        Self {
            purpose: None,
            creates: survey.map(|survey| survey.inventory.cluster.kubernetes),
            new_hosts: listed.filter(|name| new.contains(name.as_str())).cloned().collect(),
        }
    }
}

impl Review {
    pub fn of(plan: &Plan, cluster: &str) -> Self {
        let Foresight { waves, turns } = slots::foresee(plan);
        let work =
            plan.graph.nodes.iter().zip(&plan.needs).enumerate().filter(|(_, (_, need))| need.is_work());
        let shown = work.filter_map(|(index, (node, need))| {
            let machine = node.machine?;
            // What is known only later would most likely be an edit.
            if need.change().is_none() && plan.graph.edits.are_pending_for(node.task, machine) {
                return None;
            }
            let (mut shown, turn) = (show(&node.task.name, machine, need), turns.get(&index).copied());
            let (start, wave) = turn.unwrap_or((index, 0));
            let is_set_up =
                !machine.facts.is_node() && need.change().is_none_or(|one| !one.from_user_playbook);
            shown.notes.0.places.push(Place {
                order: (start, wave, index),
                wave: turn.map(|_| wave),
                is_set_up,
            });
            shown.notes.0.rolls &= turn.is_none();
            Some((machine.name(), shown))
        });
        Self {
            upgrade: Upgrade::of(plan),
            waves,
            notes: Unsaved(PlanNotes::of(plan)),
            ..Self::fold(cluster, shown)
        }
    }

    pub fn empty(cluster: &str) -> Self {
        Self::fold(cluster, std::iter::empty())
    }

    pub(super) fn fold<'a>(cluster: &str, changes: impl Iterator<Item = (&'a str, Shown)>) -> Self {
        let mut folded: IndexMap<Shown, (Vec<String>, Vec<Place>)> = IndexMap::new();
        for (host, mut change) in changes {
            let own = std::mem::take(&mut change.notes.0.places);
            let (hosts, places) = folded.entry(change).or_default();
            hosts.push(host.into());
            places.extend(own);
        }
        let entry = |(mut change, (hosts, places)): (Shown, _)| {
            change.notes.0.places = places;
            Entry { hosts, change }
        };
        let changes = folded.into_iter().map(entry).collect();
        Self { format: FORMAT, cluster: cluster.into(), changes, ..Self::default() }
    }
}

fn show(task: &str, machine: Machine, need: &Need) -> Shown {
    let shown = Shown { task: task.into(), ..Shown::default() };
    match need {
        Need::Nothing | Need::Unknown | Need::Pending(_) => shown,
        Need::Later { summary, awaiting } => {
            Shown { summary: summary.clone(), awaiting: Some(awaiting.clone()), ..shown }
        }
        Need::Change(change) => {
            let files = change.edits().filter(|edit| !edit.path.starts_with(paths::STATE));
            let files = files.map(|edit| file_diff(edit, !change.from_user_playbook));
            let others = change.diffs.iter().filter(|diff| diff.before != diff.after);
            let others = others.map(|diff| ShownDiff::of(&diff.subject, &diff.before, &diff.after, None));
            let new = change.new_objects.iter().map(|object| {
                let mut diff = ShownDiff::of(&object.subject, "", &object.after, None);
                (diff.note, diff.reading.0.bulk) = (Some(NEW_OBJECT.into()), Some(Bulk::Object));
                diff
            });
            let outage = disruption::outage(machine, change);
            let (rolls, takes_api_down) = (slots::needs_slot(machine, change), outage.is_some());
            Shown {
                summary: change.summary.clone(),
                reasons: change.reasons.clone(),
                restarts: change.restarts.iter().map(ToString::to_string).collect(),
                drains: change.drains(),
                impact: change.impact.clone(),
                diffs: files.chain(others).chain(new).collect(),
                warnings: change.warnings.iter().cloned().chain(outage).collect(),
                notes: Unsaved(ChangeNotes { places: Vec::new(), rolls, takes_api_down }),
                ..shown
            }
        }
    }
}

impl ShownDiff {
    pub fn of(subject: &str, before: &str, after: &str, syntax: Option<Syntax>) -> Self {
        let reading = Unsaved(Reading { bulk: None, for_people: Some(for_people(before, after, syntax)) });
        Self { subject: subject.into(), note: None, unified: unified(before, after), reading }
    }
}

/// `is_own` is false for an operator's playbook, of whose files every character is shown.
fn file_diff(edit: &FileEdit, is_own: bool) -> ShownDiff {
    let text = |file: &Option<File>| {
        file.iter().map(|file| String::from_utf8_lossy(&file.bytes)).collect::<String>()
    };
    let note = match (&edit.before, &edit.after) {
        (None, Some(new)) => Some(format!("new, mode {:04o}", new.mode)),
        (Some(_), None) => Some("removed".into()),
        (Some(old), Some(new)) if old.mode != new.mode => {
            Some(format!("mode {:04o} to {:04o}", old.mode, new.mode))
        }
        _ => None,
    };
    let (path, before, after) = (&edit.path, text(&edit.before), text(&edit.after));
    let is_binary = [&edit.before, &edit.after].into_iter().flatten().any(|file| file.bytes.contains(&0));
    let mut diff = match edit.is_secret || is_binary {
        true => {
            let kind = if edit.is_secret { "secret" } else { "binary" };
            let note = format!("{}, {kind}", note.as_deref().unwrap_or("changed"));
            ShownDiff { subject: path.clone(), note: Some(note), ..ShownDiff::default() }
        }
        false => {
            ShownDiff { note, ..ShownDiff::of(path, &before, &after, Syntax::of(path).filter(|_| is_own)) }
        }
    };
    let is_program = !diff.unified.is_empty() && (after.starts_with("#!") || path.ends_with(".service"));
    diff.reading.0.bulk = match &edit.before {
        _ if !is_own => None,
        None => Some(if is_program { Bulk::Program } else { Bulk::Settings }),
        Some(_) => only_gains_block(&before, &after).then_some(Bulk::Block),
    };
    diff
}
