//! The command that a summary suggests, with those of the operator's flags that belong on it.

use std::cell::RefCell;

use clap::ArgMatches;
use clap::parser::ValueSource;

use super::manual;
use super::shared::innermost;
use crate::shell::quote_if_needed;
use crate::text::joined;

/// The flags that say how hosts and files are reached, which any command needs again.
const OF_ACCESS: [&str; 3] = ["ssh-config", "parallel", "bundle"];
/// Consent was for this run's plan, and the others are refused once their work is done.
const OF_ONE_RUN: [&str; 5] = ["yes", "plan", "out", "remove-addons", "delete-objects"];

#[derive(Default)]
struct Typed {
    /// Such as "certs renew".
    command: String,
    /// Each flag's name, and its words for a shell.
    flags: Vec<(String, String)>,
}

// A command runs on one thread.
thread_local!(static TYPED: RefCell<Typed> = RefCell::default());

/// The subcommand that the first words name, and those words.
fn named<'a>(words: impl Iterator<Item = &'a str>) -> (clap::Command, String) {
    let (mut command, mut names) = (manual::command(), Vec::new());
    for word in words {
        let Some(inner) = command.find_subcommand(word).cloned() else { break };
        command = inner;
        names.push(word);
    }
    (command, names.join(" "))
}

fn spelled(flag: &str, value: &str) -> String {
    match value.split_once('=') {
        // The value may be a secret, so the operator's shell supplies it or stops.
        Some((name, _)) if flag == "var" => {
            let variable = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            format!("--var {}=\"${{{variable}:?}}\"", quote_if_needed(name))
        }
        _ => format!("--{flag}{}{}", if value.starts_with('-') { '=' } else { ' ' }, quote_if_needed(value)),
    }
}

impl Typed {
    fn of(matches: &ArgMatches) -> Self {
        let path = std::iter::successors(matches.subcommand(), |(_, outer)| outer.subcommand());
        let ((command, name), own) = (named(path.map(|(name, _)| name)), innermost(matches));
        let mut flags = Vec::new();
        for (argument, flag) in command.get_arguments().filter_map(|one| Some((one, one.get_long()?))) {
            let id = argument.get_id().as_str();
            let is_typed = own.value_source(id) == Some(ValueSource::CommandLine);
            for values in own.get_raw_occurrences(id).filter(|_| is_typed).into_iter().flatten() {
                let words = match argument.get_action().takes_values() {
                    true => spelled(flag, &joined(values.map(|value| value.display()), ",")),
                    false => format!("--{flag}"),
                };
                flags.push((flag.into(), words));
            }
        }
        Self { command: name, flags }
    }

    /// `keeps` chooses among the flags if the suggestion is of the same command.
    fn complete(&self, suggestion: &str, keeps: impl Fn(&str) -> bool) -> String {
        let (command, name) = named(suggestion.split(' '));
        let fits = |flag: &str| {
            (OF_ACCESS.contains(&flag) || name == self.command && keeps(flag))
                && command.get_arguments().any(|argument| argument.get_long() == Some(flag))
                && suggestion.split(' ').all(|word| word.strip_prefix("--") != Some(flag))
        };
        let flags = self.flags.iter().filter(|(flag, _)| fits(flag)).map(|(_, words)| words.as_str());
        joined([suggestion].into_iter().chain(flags), " ")
    }
}

pub fn remember(matches: &ArgMatches) {
    TYPED.set(Typed::of(matches));
}

/// What follows a run that has succeeded.
pub fn step(suggestion: &str) -> String {
    TYPED.with_borrow(|typed| typed.complete(suggestion, |_| false))
}

/// The same work again. After a brake, the time of `--stop-after` has passed.
pub fn retry(suggestion: &str, is_braked: bool) -> String {
    let keeps = |flag: &str| !(OF_ONE_RUN.contains(&flag) || is_braked && flag == "stop-after");
    TYPED.with_borrow(|typed| typed.complete(suggestion, keeps))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn typed(line: &str) {
        remember(&manual::command().get_matches_from(shlex::split(line).unwrap()));
    }

    #[test]
    fn a_retry_keeps_the_hosts_and_the_permissions_but_not_the_consent() {
        typed(
            "kprov apply a.toml -y --limit 'w*' --limit=cp1 --delete-local-data --tags a,b --stop-after 1h",
        );

        let kept = "apply FILE --limit 'w*' --limit cp1 --delete-local-data --tags a,b";
        assert_eq!(
            [retry("apply FILE", true), retry("apply FILE", false)],
            [kept.into(), format!("{kept} --stop-after 1h")]
        );
    }

    #[test]
    fn a_next_step_keeps_only_the_ways_to_hosts_and_files_that_it_takes() {
        typed("kprov apply a.toml --limit w1 --tags a --ssh-config none --bundle site.tar");

        assert_eq!(step("apply FILE"), "apply FILE --ssh-config none --bundle site.tar");
        assert_eq!(step("etcd backup FILE"), "etcd backup FILE --ssh-config none");
    }

    #[test]
    fn no_flag_comes_twice_and_the_value_of_a_var_never() {
        typed("kprov reset a.toml --limit w1 --message 'for good'");
        assert_eq!(retry("reset FILE --limit 'w1'", false), "reset FILE --limit 'w1' --message 'for good'");

        typed("kprov run a.toml reboot --var api_key=planted");
        assert_eq!(retry("run FILE reboot", false), r#"run FILE reboot --var api_key="${api_key:?}""#);
    }
}
