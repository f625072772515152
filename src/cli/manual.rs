//! What helps with typing commands: examples in `--help`, shell completions and man pages.

use std::path::Path;

use clap::CommandFactory;

use super::arguments::Cli;
use super::shared::{CommandResult, Status};
use crate::diagnostic::Context;
use crate::operation::bad_input;
use crate::report;

/// Each goes under the command that its first words name.
const EXAMPLES: &str = include_str!("examples.txt");

fn with_examples(command: clap::Command, parent: &str) -> clap::Command {
    let words = format!("{parent} {}", command.get_name());
    let own = EXAMPLES.lines().filter(|line| format!("{line} ").starts_with(&format!("{words} ")));
    let own: String = own.map(|line| format!("\n  {line}")).collect();
    let command = command.mut_subcommands(|inner| with_examples(inner, &words));
    if own.is_empty() { command } else { command.after_help(format!("Examples:{own}")) }
}

pub fn command() -> clap::Command {
    let command = super::verbose::with_flag(super::recording::with_flags(Cli::command()));
    command.mut_subcommands(|command| with_examples(command, "kprov"))
}

pub fn completions(shell: clap_complete::Shell) -> CommandResult {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command(), "kprov", &mut script);
    report::to_stdout(&String::from_utf8_lossy(&script));
    Ok(Status::Done)
}

pub fn man(out: Option<&Path>) -> CommandResult {
    let Some(folder) = out else {
        let mut page = Vec::new();
        clap_mangen::Man::new(command()).render(&mut page).context("cannot write the page")?;
        report::to_stdout(&String::from_utf8_lossy(&page));
        return Ok(Status::Done);
    };
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(command(), folder));
    written.context(format!("cannot write to {}", folder.display())).map_err(bad_input)?;
    Ok(Status::Done)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example() {
        let command = command();
        let bare = command.get_subcommands().filter(|one| one.get_after_help().is_none());

        assert_eq!(Vec::from_iter(bare.map(clap::Command::get_name)), [""; 0]);
    }

    #[test]
    fn every_example_is_a_valid_command_line() {
        for example in EXAMPLES.lines() {
            let words = shlex::split(example).unwrap().into_iter().take_while(|word| word != ">");

            assert_eq!(
                command().try_get_matches_from(words).err().map(|error| error.to_string()),
                None,
                "{example}"
            );
        }
    }
}
