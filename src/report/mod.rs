//! Everything that is printed. Results go to stdout and progress to stderr, with secrets masked in both.

pub mod capture;
pub mod checks;
mod diagnostics;
pub mod drawing;
pub mod findings;
pub mod history;
pub mod keys;
mod live;
pub mod log;
pub mod markdown;
pub mod metrics;
pub mod notices;
pub mod password;
pub mod plan;
pub mod progress;
pub mod summary;
pub mod table;
pub mod timeline;
pub mod upgrade;

use std::io::Write;
use std::sync::OnceLock;

use serde::Serialize;
use serde_json::{Value, json};

use self::notices::Level;
use crate::diagnostic::{Diagnostic, Findings};
use crate::secret;

/// Text from a host or a file, made safe for a terminal.
pub fn clean(text: &str) -> String {
    let escape = |c: char| {
        if c.is_control() && !matches!(c, '\n' | '\t') { c.escape_default().to_string() } else { c.into() }
    };
    secret::mask(text).chars().map(escape).collect()
}

static STDOUT_ERROR: OnceLock<std::io::Error> = OnceLock::new();

/// A failure is no reason to stop a run midway, so it is kept for `failure_of_stdout`.
pub fn to_stdout(text: &str) {
    if capture::takes(text, |captured| &mut captured.stdout) {
        return;
    }
    let mut stdout = std::io::stdout();
    if let Err(error) = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        STDOUT_ERROR.get_or_init(|| error);
    }
}

/// Why the result is not whole. A reader that has gone away, such as `head`, did not want more.
pub fn failure_of_stdout() -> Option<Diagnostic> {
    let error = STDOUT_ERROR.get().filter(|error| error.kind() != std::io::ErrorKind::BrokenPipe)?;
    Some(Diagnostic::new("cannot write the result to standard output").caused_by(error))
}

pub fn to_stderr(text: &str) {
    if !capture::takes(text, |captured| &mut captured.stderr) {
        let _ = std::io::stderr().write_all(text.as_bytes());
    }
}

pub fn masked_json(value: &impl Serialize) -> Value {
    fn mask(value: &mut Value) {
        match value {
            Value::String(text) => *text = secret::mask(text),
            Value::Array(items) => items.iter_mut().for_each(mask),
            Value::Object(table) => table.values_mut().for_each(mask),
            _ => {}
        }
    }
    let mut value = serde_json::to_value(value).unwrap_or_default();
    mask(&mut value);
    value
}

pub fn json_line(value: &impl Serialize) {
    to_stdout(&format!("{}\n", masked_json(value)));
}

pub fn json_document(value: &impl Serialize) {
    to_stdout(&format!("{:#}\n", masked_json(value)));
}

pub fn error(error: &Diagnostic) {
    to_stderr(&notices::add(Level::Error, error));
}

pub fn warn(warning: &Diagnostic) {
    to_stderr(&notices::add(Level::Warning, warning));
}

/// Adds `ok`, and the command's `errors` and `warnings` unless the result has its own.
pub fn with_verdict(mut result: Value, ok: bool) -> Value {
    let Findings { errors, warnings } = notices::so_far();
    if let Some(table) = result.as_object_mut() {
        table.insert("ok".into(), ok.into());
        table.entry("errors").or_insert(json!(errors));
        table.entry("warnings").or_insert(json!(warnings));
    }
    result
}

pub fn json_result(result: Value, ok: bool) {
    json_document(&with_verdict(result, ok));
}

/// A list of hosts, cut short when it is long.
fn host_list(hosts: &[impl AsRef<str>]) -> String {
    let names: Vec<&str> = hosts.iter().map(AsRef::as_ref).collect();
    match names.split_at_checked(6) {
        Some((first, rest)) if rest.len() > 1 => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        whole @ 60.. => format!("{}m{:02}s", whole / 60, whole % 60),
        _ => format!("{seconds:.1}s"),
    }
}
