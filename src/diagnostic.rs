//! What went wrong, where, why, and what to do next. Only `report` prints one.

use std::fmt;
use std::ops::Deref;
use std::rc::Rc;

use serde::Serialize;

pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Location {
    pub file: Rc<str>,
    pub line: usize,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Diagnostic(Box<Details>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Details {
    pub message: String,
    pub location: Option<Location>,
    pub host: Option<String>,
    pub task: Option<String>,
    pub cause: Option<String>,
    pub hint: Option<String>,
    pub excerpts: Vec<Excerpt>,
    /// The key that it refuses, for a caller that knows other tools' names.
    #[serde(skip)]
    pub unknown_key: Option<String>,
    /// The command that the hint names, if the hint is no more than that.
    #[serde(skip)]
    pub command: Option<String>,
}

/// The end of a command's output or of a log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Excerpt {
    pub title: String,
    pub lines: Vec<String>,
}

const EXCERPT_LINES: usize = 20;
const EXCERPT_WIDTH: usize = 600;

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details { message: message.into(), ..Details::default() }))
    }

    pub fn unknown_key(key: &str) -> Self {
        let mut error = Self::new(format!("unknown key `{key}`"));
        error.0.unknown_key = Some(key.into());
        error
    }

    pub fn finished_by(self, command: String) -> Self {
        let mut error = self.hint(format!("finish it with `{command}`"));
        error.0.command = Some(command);
        error
    }

    /// Puts the dotted key that it is about in front.
    pub fn within(mut self, key: &str) -> Self {
        self.0.message = format!("{key}: {}", self.message);
        self
    }

    pub fn at(mut self, location: Location) -> Self {
        self.0.location = Some(location);
        self
    }

    /// Names the host, unless the error already knows where it happened.
    pub fn on(mut self, host: &str) -> Self {
        self.0.host.get_or_insert_with(|| host.into());
        self
    }

    pub fn during(mut self, task: &str) -> Self {
        self.0.task = Some(task.into());
        self
    }

    pub fn caused_by(mut self, cause: impl fmt::Display) -> Self {
        self.0.cause = Some(cause.to_string());
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    pub fn or_hint(self, hint: &str) -> Self {
        if self.hint.is_some() { self } else { self.hint(hint) }
    }

    /// Suggests the choice that `given` was probably meant to be, or else lists them.
    pub fn suggest<'a>(self, given: &str, choices: impl IntoIterator<Item = &'a str>) -> Self {
        let choices: Vec<&str> = choices.into_iter().collect();
        match nearest(given, choices.iter().copied()) {
            Some(choice) => self.hint(format!("did you mean `{choice}`?")),
            None if choices.is_empty() => self,
            None => self.hint(format!("use one of: {}", choices[..choices.len().min(40)].join(", "))),
        }
    }

    /// The message with its cause, for quoting inside another diagnostic.
    pub fn in_one_line(&self) -> String {
        self.cause.iter().fold(self.message.clone(), |message, cause| format!("{message}: {cause}"))
    }

    /// The lines of all its excerpts, likewise.
    pub fn quoted(&self) -> String {
        self.excerpts.iter().flat_map(|excerpt| &excerpt.lines).map(|line| format!("{line}\n")).collect()
    }

    pub fn quoting(mut self, title: impl Into<String>, text: &str) -> Self {
        // Masked before it is cut, since half a secret would no longer be recognised.
        let text = crate::secret::mask(text);
        let lines = text.lines().rev().filter(|line| !line.trim().is_empty()).take(EXCERPT_LINES);
        let mut lines: Vec<String> = lines.map(|line| line.chars().take(EXCERPT_WIDTH).collect()).collect();
        lines.dedup();
        lines.reverse();
        if !lines.is_empty() {
            self.0.excerpts.push(Excerpt { title: title.into(), lines });
        }
        self
    }
}

impl Deref for Diagnostic {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

/// Turns a library's error into the cause of a diagnostic.
pub trait Context<T> {
    fn context(self, message: impl Into<String>) -> Result<T>;
}

impl<T, E: fmt::Display> Context<T> for Result<T, E> {
    fn context(self, message: impl Into<String>) -> Result<T> {
        self.map_err(|cause| Diagnostic::new(message).caused_by(cause))
    }
}

/// Everything a check found, so that one run reports it all.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

impl Findings {
    pub fn error(&mut self, error: Diagnostic) {
        push_once(&mut self.errors, error);
    }

    pub fn warn(&mut self, warning: Diagnostic) {
        push_once(&mut self.warnings, warning);
    }
}

/// A mistake in a wide layer is met once per host, and is still one mistake.
fn push_once(list: &mut Vec<Diagnostic>, new: Diagnostic) {
    let repeats = |old: &Diagnostic| old.location == new.location && old.message == new.message;
    if new.location.is_none() || !list.iter().any(repeats) {
        list.push(new);
    }
}

pub fn nearest<'a>(given: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // A comparison takes memory by the product of the two lengths.
    const LONGEST: usize = 256;
    let given = given.to_lowercase();
    choices
        .into_iter()
        .filter(|choice| choice.len().max(given.len()) <= LONGEST)
        .map(|choice| (strsim::normalized_damerau_levenshtein(&given, &choice.to_lowercase()), choice))
        .filter(|(likeness, _)| *likeness >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, choice)| choice)
}
