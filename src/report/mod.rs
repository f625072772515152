//! Everything that is printed. Results go to stdout and progress to stderr, with secrets masked in both.

pub mod capture;
pub mod checks;
mod diagnostics;
pub mod drawing;
pub mod findings;
mod headline;
pub mod history;
pub mod keys;
mod live;
pub mod log;
pub mod markdown;
pub mod metrics;
pub mod notices;
pub mod page;
pub mod password;
pub mod plan;
pub mod progress;
pub mod summary;
pub mod table;
pub mod timeline;
pub mod upgrade;

use std::io::Write;
use std::sync::OnceLock;
use std::time::SystemTime;

use serde::Serialize;
use serde_json::{Value, json};

use self::notices::Level;
use crate::diagnostic::{Diagnostic, Findings};
use crate::secret;

/// Text from a host or a file, made safe for a terminal.
pub fn clean(text: &str) -> String {
    let mut cleaned = String::with_capacity(text.len());
    for letter in secret::mask(text).chars() {
        match letter.is_control() && !matches!(letter, '\n' | '\t') {
            true => cleaned.extend(letter.escape_default()),
            false => cleaned.push(letter),
        }
    }
    cleaned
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

/// Breaks prose between words at the terminal's edge, and indents the rest by `hang`. In a pipe it stays one line.
fn wrapped(line: &str, hang: usize, terminal: &console::Term) -> String {
    let width =
        terminal.size_checked().filter(|_| terminal.is_term()).map_or(usize::MAX, |size| size.1.into());
    wrapped_at(line, hang, width)
}

fn wrapped_at(line: &str, hang: usize, width: usize) -> String {
    let words = line.trim_start_matches(' ');
    let mut text = line[..line.len() - words.len()].to_owned();
    let (indent, mut column) = (text.len() + hang, text.len());
    for (index, word) in words.split(' ').enumerate() {
        let length = console::measure_text_width(word);
        if index > 0 && column + 1 + length > width {
            text += &format!("\n{:indent$}", "");
            column = indent;
        } else if index > 0 {
            text.push(' ');
            column += 1;
        }
        text += word;
        column += length;
    }
    text + "\n"
}

/// The local time of day.
fn clock(time: SystemTime) -> String {
    jiff::Zoned::try_from(time).map(|time| time.strftime("%T").to_string()).unwrap_or_default()
}

/// Such as "kubelet: 3 of 8 nodes done, about 4m left".
fn rollout(task: Option<&str>, done: usize, total: usize, seconds_left: Option<u64>) -> String {
    let left = seconds_left.filter(|_| done < total).map(|seconds| match (seconds, seconds.div_ceil(60)) {
        (..=90, _) => format!(", about {}s left", seconds.max(1).next_multiple_of(5)),
        (_, minutes @ ..60) => format!(", about {minutes}m left"),
        (_, minutes) => format!(", about {}h{:02}m left", minutes / 60, minutes % 60),
    });
    format!("{}: {done} of {total} nodes done{}", task.unwrap_or("rollout"), left.unwrap_or_default())
}

fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        whole @ 60.. => format!("{}m{:02}s", whole / 60, whole % 60),
        _ => format!("{seconds:.1}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_breaks_between_words_and_colours_take_no_room() {
        assert_eq!(wrapped_at("  one two three", 4, 12), "  one two\n      three\n");
        assert_eq!(wrapped_at("\u{1b}[1mone\u{1b}[0m two", 4, 7), "\u{1b}[1mone\u{1b}[0m two\n");
    }

    #[test]
    fn an_estimate_is_rounded_up_and_a_finished_rollout_has_none() {
        let left =
            |seconds| rollout(None, 1, 3, Some(seconds)).replace("rollout: 1 of 3 nodes done, about ", "");

        assert_eq!([0, 41, 200, 7300].map(left), ["5s left", "45s left", "4m left", "2h02m left"]);
        assert_eq!(rollout(Some("kubelet"), 3, 3, Some(0)), "kubelet: 3 of 3 nodes done");
    }
}
