//! The history's runs, as a table and one by one.

use serde::Serialize;

use super::clean;
use crate::history::run::{Ending, Run, brief};
use crate::history::settings::Edit;
use crate::text::counted;

/// What is shown of a run. The rest of its record is for kprov.
#[derive(Serialize)]
pub struct Listed<'a> {
    id: &'a str,
    started: &'a str,
    ended: Option<&'a str>,
    who: &'a str,
    command: &'a str,
    kprov: &'a str,
    commit: Option<&'a str>,
    clean: Option<bool>,
    #[serde(skip)]
    revision: Option<String>,
    message: Option<&'a str>,
    outcome: &'static str,
    changes: usize,
    edits: &'a [Edit],
    edits_left_out: usize,
}

impl<'a> Listed<'a> {
    /// `locks` are those that are held now.
    pub fn new(run: &'a Run, locks: &[String]) -> Self {
        let outcome = match run.outcome {
            Ending::Unfinished if locks.iter().any(|lock| run.holds(lock)) => "running",
            Ending::Unfinished => "unfinished",
            Ending::Succeeded => "succeeded",
            Ending::Paused => "paused",
            Ending::Interrupted => "interrupted",
            Ending::Failed => "failed",
        };
        Self {
            id: &run.id,
            started: &run.started,
            ended: run.ended.as_deref(),
            who: &run.who,
            command: &run.command,
            kprov: &run.kprov,
            commit: run.git.as_ref().map(|git| git.commit.as_str()),
            clean: run.git.as_ref().map(|git| git.clean),
            revision: run.git.as_ref().map(|git| git.label()),
            message: run.message.as_deref(),
            outcome,
            changes: run.changes,
            edits: &run.edits,
            edits_left_out: run.edits_left_out,
        }
    }
}

pub fn table(cluster: &str, runs: &[Listed]) -> String {
    if runs.is_empty() {
        return format!("No run is recorded for cluster {cluster}.\n");
    }
    let cells = |run: &Listed| {
        [
            run.id.into(),
            run.started.into(),
            run.who.into(),
            run.revision.clone().unwrap_or("-".into()),
            run.outcome.into(),
            brief(run.command.trim_start_matches("kprov ")),
            run.message.map(brief).unwrap_or_default(),
        ]
    };
    super::table::text(
        ["RUN", "STARTED", "WHO", "COMMIT", "OUTCOME", "COMMAND", "MESSAGE"],
        runs.iter().map(cells),
    )
}

pub fn details(run: &Listed) -> String {
    let state = if run.clean == Some(true) { "clean" } else { "with uncommitted edits" };
    let changes = run.ended.map(|_| format!(", {}", counted(run.changes, "change")));
    let fields = [
        ("Run", Some(run.id.into())),
        ("Who", Some(run.who.into())),
        ("Started", Some(run.started.into())),
        ("Ended", run.ended.map(String::from)),
        ("Command", Some(run.command.into())),
        ("kprov", Some(run.kprov.into())),
        ("Commit", run.commit.map(|commit| format!("{commit}, {state}"))),
        ("Message", run.message.map(|message| message.replace('\n', "\n         "))),
        ("Outcome", Some(format!("{}{}", run.outcome, changes.unwrap_or_default()))),
    ];
    let line = |(name, value): (&str, Option<String>)| Some(format!("{name:8} {}\n", value?));
    let mut text: String = fields.into_iter().filter_map(line).collect();
    text.extend((run.edits.len() + run.edits_left_out > 0).then_some("\nSettings that changed:\n"));
    text.extend(run.edits.iter().map(|edit| format!("  {edit}\n")));
    text.extend((run.edits_left_out > 0).then(|| format!("  and {} more\n", run.edits_left_out)));
    clean(&text)
}
