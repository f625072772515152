//! What decision tables share: one resource's need in a few words.

use super::{Action, Change, Disruption, Need, Step};
use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Survey};
use crate::text::joined;

/// The host, and what a probe of all its files and of the cluster shows.
pub fn look<'a>(survey: &'a Survey<'a>, host: &str) -> (Machine<'a>, Observation) {
    let machine = survey.machines().find(|machine| machine.name() == host).unwrap();
    (machine, Observation { cluster: survey.view.clone(), ..machine.facts.seen.clone() })
}

/// `describe` gives the parts of a change that matter to the table. Empty ones are left out.
pub fn verdict(need: Result<Need>, describe: impl Fn(&Change) -> Vec<String>) -> String {
    match need {
        Err(error) => format!("refused: {}", error.message),
        Ok(Need::Change(change)) => joined(describe(&change).iter().filter(|part| !part.is_empty()), "; "),
        Ok(Need::Later { .. }) => "later".into(),
        Ok(_) => "nothing".into(),
    }
}

/// Empty if there are no items.
pub fn listed(verb: &str, items: impl IntoIterator<Item = impl ToString>) -> String {
    let list = joined(items, ", ");
    if list.is_empty() { list } else { format!("{verb} {list}") }
}

/// The files that it writes and deletes, what it restarts, and whether it takes a rolling slot in any case.
pub fn effects(change: &Change) -> Vec<String> {
    let files = |stays: bool| {
        let edits = change.lasting_edits().filter(move |edit| edit.after.is_some() == stays);
        edits.filter_map(|edit| edit.path.rsplit('/').next())
    };
    let turn = if change.disruption == Disruption::TakesTurn { "takes a turn" } else { "" };
    vec![
        listed("writes", files(true)),
        listed("deletes", files(false)),
        listed("restarts", &change.restarts),
        turn.into(),
    ]
}

/// In the order of the steps, the label of each mark that is in a step's script, with the step's host if it has one.
pub fn milestones(change: &Change, marks: &[(&str, &str)]) -> Vec<String> {
    let of_step = |Step { host, action }: &Step| {
        let text = match action {
            Action::Run(script) | Action::Long { script, .. } | Action::Pipe { consume: script, .. } => {
                script.to_string()
            }
            Action::RemoveEtcdMember(member) => format!("{member:?}"),
            _ => String::new(),
        };
        let place = host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
        let found = marks.iter().filter(|(mark, _)| text.contains(mark));
        Vec::from_iter(found.map(|(_, label)| format!("{label}{place}")))
    };
    change.steps.iter().flat_map(of_step).collect()
}

/// Those of `phrases` that are in its warnings. A warning that has none of them is given whole.
pub fn warnings(change: &Change, phrases: &[&str]) -> String {
    let short = |warning: &String| {
        phrases
            .iter()
            .find(|phrase| warning.contains(**phrase))
            .map_or(warning.clone(), |phrase| (*phrase).into())
    };
    listed("warns:", change.warnings.iter().map(short))
}

#[track_caller]
pub fn decides<const N: usize>(rows: [(String, &str); N]) {
    let wrong = rows.iter().enumerate().filter(|(_, (said, wanted))| said != wanted);
    let wrong = wrong.map(|(row, (said, wanted))| format!("row {row}: `{said}`, and not `{wanted}`\n"));
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "\n{wrong}");
}
