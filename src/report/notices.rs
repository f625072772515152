//! Every error and warning of the command: kept for its JSON, and printed once however many hosts have it.

use std::cell::RefCell;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

use super::diagnostics;
use crate::diagnostic::{Diagnostic, Findings};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Level {
    Error,
    Warning,
}

#[derive(Default)]
struct Notices {
    all: Findings,
    /// By their words without the host: the one that was printed, and the hosts that have had it since.
    repeats: IndexMap<(Level, String), (Diagnostic, Vec<String>)>,
}

// Commands run on one thread.
thread_local!(static NOTICES: RefCell<Notices> = RefCell::default());

static ADDRESS: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"([0-9]{1,3}(\.[0-9]{1,3}){3}|\[[0-9a-f:]+\])(:[0-9]+)?").ok());

fn worded(level: Level, diagnostic: &Diagnostic) -> String {
    if level == Level::Error { diagnostics::error(diagnostic) } else { diagnostics::warning(diagnostic) }
}

fn without_host(text: &str, host: &str) -> String {
    let text = ADDRESS.iter().fold(text.to_owned(), |text, address| address.replace_all(&text, "").into());
    let is_apart = |c: char| !c.is_alphanumeric() && c != '-' && !host.contains(c);
    text.split(is_apart).filter(|word| *word != host).collect::<Vec<_>>().join(" ")
}

/// Returns what to print now, which for a repeat is nothing.
pub fn add(level: Level, diagnostic: &Diagnostic) -> String {
    NOTICES.with_borrow_mut(|notices| {
        let list = if level == Level::Error { &mut notices.all.errors } else { &mut notices.all.warnings };
        let text = worded(level, diagnostic);
        let Some(host) = &diagnostic.host else {
            list.extend((!list.contains(diagnostic)).then(|| diagnostic.clone()));
            return text;
        };
        let key = (level, without_host(&console::strip_ansi_codes(&text), host));
        let Some((first, hosts)) = notices.repeats.get_mut(&key) else {
            list.push(diagnostic.clone());
            notices.repeats.insert(key, (diagnostic.clone(), Vec::new()));
            return text;
        };
        if first.host.as_ref() == Some(host) && first != diagnostic {
            list.push(diagnostic.clone());
            return text;
        }
        if !list.contains(diagnostic) {
            list.push(diagnostic.clone());
            hosts.push(host.clone());
        }
        String::new()
    })
}

/// A line for each message that other hosts have had since the last call.
pub fn repeats() -> String {
    let line = |((level, _), (first, hosts)): (&(Level, String), &mut (Diagnostic, Vec<String>))| {
        let hosts = Some(std::mem::take(hosts)).filter(|hosts| !hosts.is_empty())?;
        let same =
            Diagnostic::new(format!("the same as on {}", first.host.as_deref()?)).on(&hosts.join(", "));
        Some(worded(*level, &first.task.iter().fold(same, |same, task| same.during(task))))
    };
    NOTICES.with_borrow_mut(|notices| notices.repeats.iter_mut().filter_map(line).collect())
}

pub fn so_far() -> Findings {
    NOTICES.with_borrow(|notices| notices.all.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_that_differs_only_in_its_hosts_name_and_address_is_printed_once_and_kept_for_each() {
        let error = |host: &str, address: &str, cause: &str| {
            Diagnostic::new(format!("cannot reach {host} at {address}:22")).caused_by(cause).on(host)
        };
        let errors = [
            error("w1", "192.0.2.1", "refused"),
            error("w2", "192.0.2.2", "refused"),
            error("w3", "192.0.2.3", "timed out"),
            error("w10", "[2001:db8::1]", "refused"),
        ];

        let printed = errors.iter().map(|error| !add(Level::Error, error).is_empty());

        assert_eq!(printed.collect::<Vec<_>>(), [true, false, true, false]);
        assert!(repeats().contains("w2, w10: the same as on w1"));
        assert_eq!((repeats(), so_far().errors), (String::new(), errors.to_vec()));
    }
}
