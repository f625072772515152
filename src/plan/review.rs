//! A plan as people and programs read it: diffs, no secrets, and equal changes folded across hosts.

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use similar::TextDiff;

use super::{Plan, rewording};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::paths;
use crate::facts::probe::File;
use crate::resource::Need;
use crate::resource::change::FileEdit;
use crate::resource::images::PULL_WHICHEVER;
use crate::secret;
use crate::text::joined;

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Review {
    pub format: u32,
    pub cluster: String,
    pub changes: Vec<Entry>,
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
            (!is_pending).then(|| (machine.name(), show(&node.task.name, need)))
        });
        Self::fold(cluster, shown)
    }

    fn fold<'a>(cluster: &str, changes: impl Iterator<Item = (&'a str, Shown)>) -> Self {
        let mut folded: IndexMap<Shown, Vec<String>> = IndexMap::new();
        changes.for_each(|(host, change)| folded.entry(change).or_default().push(host.into()));
        let changes = folded.into_iter().map(|(change, hosts)| Entry { hosts, change }).collect();
        Self { format: FORMAT, cluster: cluster.into(), changes }
    }

    /// An older kprov saved old values that this one no longer shows.
    fn hide_what_is_hidden_in(&mut self, now: &Review) {
        let diffs_now = now.changes.iter().flat_map(|entry| &entry.change.diffs);
        for (saved, now) in self.changes.iter_mut().flat_map(|entry| &mut entry.change.diffs).zip(diffs_now) {
            let fits = |(saved, now): (&str, &str)| {
                saved == now || now.starts_with('-') && saved.starts_with('-') && now.contains(secret::MASK)
            };
            if saved.unified.lines().count() == now.unified.lines().count()
                && saved.unified.lines().zip(now.unified.lines()).all(fits)
            {
                saved.unified = now.unified.clone();
            }
        }
    }

    /// An older kprov saved no reasons, and listed steps as possible that this one knows to be needless.
    fn without_guesses_absent_from(&self, now: &Review) -> Self {
        let is_listed = |host: &String, task: &str| {
            now.changes.iter().any(|entry| entry.change.task == task && entry.hosts.contains(host))
        };
        let kept = self.changes.iter().flat_map(|Entry { hosts, change }| {
            let is_guess = change.awaiting.is_some() || change.summary == PULL_WHICHEVER;
            let hosts = hosts.iter().filter(move |host| !is_guess || is_listed(host, &change.task));
            hosts.map(|host| (host.as_str(), Shown { reasons: Vec::new(), ..change.clone() }))
        });
        Self::fold(&self.cluster, kept)
    }

    /// Refuses unless `self` is what was saved.
    pub fn confirm_is(&self, saved: &Review) -> Result<()> {
        let saved = rewording::update(saved.clone());
        let (mut saved, now) =
            (saved.without_guesses_absent_from(self), self.without_guesses_absent_from(self));
        saved.hide_what_is_hidden_in(&now);
        let is_within =
            |one: &Review, other: &Review| one.changes.iter().all(|entry| other.changes.contains(entry));
        if now.cluster == saved.cluster && is_within(&now, &saved) && is_within(&saved, &now) {
            return Ok(());
        }
        let only_in = |one: &Review, other: &Review| -> IndexSet<String> {
            let entries = one.changes.iter().filter(|entry| !other.changes.contains(entry));
            entries.map(|entry| format!("{}: {}\n", entry.hosts.join(", "), entry.change.summary)).collect()
        };
        let (gone, new) = (only_in(&saved, &now), only_in(&now, &saved));
        Err(Diagnostic::new("the changes are no longer those of the saved plan")
            .quoting("saved, but no longer so", &joined(gone.difference(&new), ""))
            .quoting("needed now, but not saved", &joined(new.difference(&gone), ""))
            .quoting(
                "saved, but now with other content or another secret",
                &joined(gone.intersection(&new), ""),
            )
            .hint("make a new plan with `kprov plan --out`, and review it"))
    }
}

fn show(task: &str, need: &Need) -> Shown {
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
            Shown {
                summary: change.summary.clone(),
                reasons: change.reasons.clone(),
                restarts: change.restarts.iter().map(ToString::to_string).collect(),
                drains: change.drains,
                diffs: files.chain(others).collect(),
                warnings: change.warnings.clone(),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_that_differs_from_the_saved_one_only_in_its_content_is_named_once() {
        let with = |content: &str| {
            let diffs =
                vec![ShownDiff { subject: "Secret/demo".into(), note: None, unified: content.into() }];
            let change = Shown { summary: "upgrade the add-on demo".into(), diffs, ..Shown::default() };
            Review::fold("test", [("cp1", change)].into_iter())
        };

        let error = with("+new").confirm_is(&with("+old")).unwrap_err();

        assert_eq!(error.quoted(), "cp1: upgrade the add-on demo\n");
        assert!(error.excerpts[0].title.contains("other content"));
    }
}
