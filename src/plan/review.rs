//! A plan as people and programs read it: diffs, no secrets, and equal changes folded across hosts.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use similar::TextDiff;

use super::{Plan, disruption, slots};
use crate::facts::probe::File;
use crate::facts::{Machine, paths};
use crate::inventory::Version;
use crate::kubeadm::version;
use crate::playbook::Declared;
use crate::resource::Need;
use crate::resource::change::FileEdit;
use crate::resource::eviction::Concern;
use crate::secret;

/// Of a plan as JSON output.
const FORMAT: u32 = 1;
/// The note on an object that an add-on will create.
pub(super) const NEW_OBJECT: &str = "new object";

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
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ShownDiff {
    pub subject: String,
    /// Such as "new file", or a change of mode.
    pub note: Option<String>,
    pub unified: String,
}

impl Review {
    pub fn of(plan: &Plan, cluster: &str) -> Self {
        let shown = plan.work().filter_map(|(node, need)| {
            let machine = node.machine?;
            // What is known only later would most likely be an edit.
            let is_pending = need.change().is_none() && plan.graph.edits.are_pending_for(node.task, machine);
            (!is_pending).then(|| (machine.name(), show(&node.task.name, machine, need)))
        });
        Self { upgrade: Upgrade::of(plan), waves: slots::waves_of(plan), ..Self::fold(cluster, shown) }
    }

    pub fn empty(cluster: &str) -> Self {
        Self::fold(cluster, std::iter::empty())
    }

    pub(super) fn fold<'a>(cluster: &str, changes: impl Iterator<Item = (&'a str, Shown)>) -> Self {
        let mut folded: IndexMap<Shown, Vec<String>> = IndexMap::new();
        changes.for_each(|(host, change)| folded.entry(change).or_default().push(host.into()));
        let changes = folded.into_iter().map(|(change, hosts)| Entry { hosts, change }).collect();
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
            let files = change.edits().filter(|edit| !edit.path.starts_with(paths::STATE)).map(file_diff);
            let others = change.diffs.iter().filter(|diff| diff.before != diff.after).map(|diff| ShownDiff {
                subject: diff.subject.clone(),
                note: None,
                unified: unified(&diff.before, &diff.after),
            });
            let new = change.new_objects.iter().map(|object| ShownDiff {
                subject: object.subject.clone(),
                note: Some(NEW_OBJECT.into()),
                unified: unified("", &object.after),
            });
            Shown {
                summary: change.summary.clone(),
                reasons: change.reasons.clone(),
                restarts: change.restarts.iter().map(ToString::to_string).collect(),
                drains: change.drains(),
                impact: change.impact.clone(),
                diffs: files.chain(others).chain(new).collect(),
                warnings: change
                    .warnings
                    .iter()
                    .cloned()
                    .chain(disruption::outage(machine, change))
                    .collect(),
                ..shown
            }
        }
    }
}

fn file_diff(edit: &FileEdit) -> ShownDiff {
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
    let subject = edit.path.clone();
    let is_binary = [&edit.before, &edit.after].into_iter().flatten().any(|file| file.bytes.contains(&0));
    match edit.is_secret || is_binary {
        true => ShownDiff {
            subject,
            note: Some(
                note.unwrap_or("changed".into()) + if edit.is_secret { ", secret" } else { ", binary" },
            ),
            unified: String::new(),
        },
        false => ShownDiff { subject, note, unified: unified(&text(&edit.before), &text(&edit.after)) },
    }
}

pub fn unified(before: &str, after: &str) -> String {
    let diff = TextDiff::from_lines(before, after).unified_diff().context_radius(2).to_string();
    diff.split_inclusive('\n').map(|line| secret::mask_settings(&secret::mask(line))).collect()
}
