//! Errors and warnings: the place, the host, the step, the cause and what to do.

use console::{Color, style};

use super::clean;
use crate::diagnostic::Diagnostic;

pub fn error(error: &Diagnostic) -> String {
    worded("error", Color::Red, error)
}

pub fn warning(warning: &Diagnostic) -> String {
    worded("warning", Color::Yellow, warning)
}

/// For stdout, which may not be the terminal that stderr is.
pub fn in_result(kind: &str, found: &Diagnostic) -> String {
    format!("{}\n", console::strip_ansi_codes(&worded(kind, Color::Yellow, found)))
}

fn worded(kind: &str, colour: Color, diagnostic: &Diagnostic) -> String {
    let place = diagnostic.location.as_ref().map(ToString::to_string);
    let context =
        [&place, &diagnostic.host, &diagnostic.task].into_iter().flatten().map(|part| format!("{part}: "));
    let headline = clean(&(context.collect::<String>() + &diagnostic.message));
    let label = |text: &str| style(format!("{text:>width$}:", width = kind.len())).for_stderr().bold();
    let mut text = format!("{} {headline}\n", label(kind).fg(colour));
    if let Some(cause) = &diagnostic.cause {
        text += &format!("{} {}\n", label("cause"), clean(cause));
    }
    for excerpt in &diagnostic.excerpts {
        text += &format!("  {}\n", style(format!("{}:", excerpt.title)).for_stderr().dim());
        text.extend(
            excerpt.lines.iter().map(|line| format!("  {} {}\n", style("|").for_stderr().dim(), clean(line))),
        );
    }
    if let Some(hint) = &diagnostic.hint {
        text += &format!("{} {}\n", label("hint").cyan(), clean(hint));
    }
    text
}
