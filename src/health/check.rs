//! The verdict on one thing, as `verify` lists it.

use serde::Serialize;

use crate::diagnostic::Diagnostic;
use crate::facts::Machine;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Passed,
    Failed,
    Skipped,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub host: Option<String>,
    pub result: Verdict,
    pub detail: String,
    /// Of a failure: the finding behind it, or else its evidence.
    pub cause: Option<String>,
    pub hint: Option<String>,
    /// A failure would mean only that the inventory has an edit which is not applied.
    #[serde(skip)]
    pub is_of_settings: bool,
}

impl Check {
    pub fn new(name: &'static str, result: Verdict, detail: impl Into<String>) -> Self {
        Self {
            name,
            host: None,
            result,
            detail: detail.into(),
            cause: None,
            hint: None,
            is_of_settings: false,
        }
    }

    /// Passes with `detail` unless there are faults.
    pub fn of(name: &'static str, faults: Vec<String>, detail: impl Into<String>) -> Self {
        match faults.is_empty() {
            true => Self::new(name, Verdict::Passed, detail),
            false => Self::new(name, Verdict::Failed, faults.join("; ")),
        }
    }

    pub fn of_settings(self) -> Self {
        Self { is_of_settings: true, ..self }
    }

    pub fn from_error(name: &'static str, error: &Diagnostic) -> Self {
        let said = error.excerpts.last().and_then(|excerpt| excerpt.lines.last()).or(error.cause.as_ref());
        let detail = said.iter().fold(error.message.clone(), |text, said| format!("{text}: {said}"));
        Self { hint: error.hint.clone(), ..Self::new(name, Verdict::Failed, detail) }
    }

    pub fn on(self, machine: Machine) -> Self {
        Self { host: Some(machine.name().into()), ..self }
    }

    pub fn has_failed(&self) -> bool {
        self.result == Verdict::Failed
    }
}
