//! Whether applying an inventory would undo runs that its checkout has not seen.

use std::collections::BTreeMap;

use serde_json::Value;

use super::git::{Checkout, Relation, Revision};
use super::run::Run;
use super::settings::{self, Edit};
use crate::diagnostic::{Diagnostic, Result};
use crate::text::joined;

/// What the operator is about to apply.
pub struct Candidate<'a> {
    pub settings: &'a Value,
    /// An error if the inventory is in a clone that Git cannot read.
    pub git: &'a Result<Option<Checkout>>,
    /// As `Run::checkout`.
    pub checkout: &'a str,
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub refusal: Option<Diagnostic>,
    /// For each run, the settings that would go back, unless Git shows that this is meant.
    pub marks: Vec<Diagnostic>,
}

/// A setting that would get back the value which `run` replaced.
struct Undoing<'a> {
    run: &'a Run,
    edit: Edit,
}

/// `applied` has the newest run first.
fn undoings<'a>(applied: &[&'a Run], settings: &Value) -> Vec<Undoing<'a>> {
    let (wanted, mut current, mut found) = (settings::flatten(settings), BTreeMap::new(), BTreeMap::new());
    for (run, edit) in applied.iter().flat_map(|run| run.edits.iter().map(move |edit| (*run, edit))) {
        let (now, wanted) =
            (*current.entry(&edit.key).or_insert(&edit.after), wanted.get(&edit.key).copied());
        if wanted == edit.before.as_ref() && wanted != now.as_ref() {
            let back = Edit { key: edit.key.clone(), before: now.clone(), after: edit.before.clone() };
            found.entry(&edit.key).or_insert(Undoing { run, edit: back });
        }
    }
    found.into_values().collect()
}

fn marks(applied: &[&Run], undone: &[Undoing]) -> Vec<Diagnostic> {
    let mark = |run: &&Run| {
        let own = undone.iter().filter(|undoing| undoing.run.id == run.id);
        let edits = joined(own.map(|undoing| &undoing.edit), "; ");
        (!edits.is_empty()).then(|| {
            Diagnostic::new(format!("this undoes {}", run.title())).caused_by(format!("it sets back {edits}"))
        })
    };
    applied.iter().filter_map(mark).collect()
}

/// The first of `runs` that edited a setting which would go back.
fn first_undone<'a>(runs: impl IntoIterator<Item = &'a Run>, undone: &[Undoing]) -> Option<&'a Run> {
    let is_undone = |edit: &Edit| undone.iter().any(|undoing| undoing.edit.key == edit.key);
    runs.into_iter().find(|run| run.edits.iter().any(is_undone))
}

fn refusal(run: &Run, cause: String, remedy: &str) -> Diagnostic {
    Diagnostic::new(format!("this checkout would undo {}", run.title()))
        .caused_by(cause)
        .hint(format!("{remedy}; to go back on purpose, run `kprov apply` with --allow-older"))
}

struct Case<'a> {
    candidate: &'a Candidate<'a>,
    last: &'a Run,
    revision: &'a Revision,
    /// The latest runs, as far as they are of one commit. A checkout that lacks any run lacks these.
    latest: Vec<&'a Run>,
    undone: &'a [Undoing<'a>],
}

enum Finding {
    Meant,
    /// It may be meant, so the plan only marks it.
    Unproven,
    Refused(Diagnostic),
}

impl Case<'_> {
    /// A squash that met other commits leaves no trace in Git but the settings themselves.
    fn has_latest_edits(&self, git: &Checkout) -> Result<bool> {
        let oldest_first = self.latest.iter().rev().flat_map(|run| &run.edits);
        let made: BTreeMap<_, _> = oldest_first.map(|edit| (&edit.key, edit.after.as_ref())).collect();
        let wanted = settings::flatten(self.candidate.settings);
        for Undoing { run, .. } in self.undone {
            if !run.git.as_ref().map_or(Ok(false), |revision| git.descends_from(&revision.commit))? {
                return Ok(false);
            }
        }
        Ok(!made.is_empty() && made.iter().all(|(key, value)| wanted.get(*key).copied() == *value))
    }

    /// Where Git cannot tell, the settings decide.
    fn judge_by_settings(&self, cause: String, remedy: &str) -> Finding {
        first_undone(self.latest.iter().copied(), self.undone)
            .map_or(Finding::Unproven, |run| Finding::Refused(refusal(run, cause, remedy)))
    }

    fn judge_uncommitted(&self, git: &Checkout) -> Result<Finding> {
        let mut finding = Finding::Meant;
        for run in self.latest.iter().filter(|run| run.checkout != self.candidate.checkout) {
            let Some(revision) = run.git.as_ref().filter(|revision| !revision.drafts.is_empty()) else {
                continue;
            };
            if git.has_drafts_of(revision)? {
                continue;
            }
            if first_undone([*run], self.undone).is_some() {
                let cause = "that run applied edits which were not committed".into();
                return Ok(Finding::Refused(refusal(run, cause, "have them committed, and pull them")));
            }
            finding = Finding::Unproven;
        }
        Ok(finding)
    }

    fn judge(&self, git: &Checkout) -> Result<Finding> {
        let (theirs, ours) = (self.revision.label(), git.head.label());
        let refuse = |how: &str, remedy| {
            Finding::Refused(refusal(self.last, format!("it applied commit {theirs}, {how} {ours}"), remedy))
        };
        Ok(match git.relation_to(self.revision)? {
            Relation::Includes => self.judge_uncommitted(git)?,
            Relation::Behind => refuse("which is newer than your", "pull it"),
            Relation::Diverged if self.has_latest_edits(git)? => Finding::Meant,
            Relation::Diverged => refuse("which is not an ancestor of your", "pull or merge it"),
            Relation::Unknown => self.judge_by_settings(
                format!("this clone is too shallow to show whether {ours} follows from {theirs}"),
                "run `git fetch --unshallow`",
            ),
        })
    }

    /// The history holds no other file than the inventory's own, so it cannot say what these edits were.
    fn warn_of_other_files(&self, git: &Checkout) -> Option<Diagnostic> {
        let is_unseen = !self.revision.clean && self.revision.commit == git.head.commit;
        (is_unseen && self.last.checkout != self.candidate.checkout).then(|| {
            Diagnostic::new(format!("{} had uncommitted edits, which this may undo", self.last.title()))
        })
    }
}

/// `runs` has the oldest first.
pub fn judge(runs: &[&Run], candidate: &Candidate) -> Verdict {
    let applied: Vec<&Run> = runs.iter().copied().rev().filter(|run| run.applies).collect();
    let undone = undoings(&applied, candidate.settings);
    let marks = marks(&applied, &undone);
    let Some((last, revision)) = applied.first().and_then(|last| Some((*last, last.git.as_ref()?))) else {
        return Verdict { refusal: None, marks };
    };
    let is_latest = |run: &&Run| run.git.as_ref().is_some_and(|own| own.commit == revision.commit);
    let latest = applied.iter().copied().take_while(is_latest).collect();
    let case = Case { candidate, last, revision, latest, undone: &undone };
    let (finding, other_files) = match candidate.git {
        Ok(None) => (Ok(Finding::Unproven), None),
        Ok(Some(git)) => (case.judge(git), case.warn_of_other_files(git)),
        Err(error) => (Err(error.clone()), None),
    };
    match finding.unwrap_or_else(|error| case.judge_by_settings(error.in_one_line(), "make Git work here")) {
        Finding::Meant => Verdict { refusal: None, marks: Vec::from_iter(other_files) },
        Finding::Unproven => Verdict { refusal: None, marks: marks.into_iter().chain(other_files).collect() },
        Finding::Refused(refusal) => Verdict { refusal: Some(refusal), marks },
    }
}
