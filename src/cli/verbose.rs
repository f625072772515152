//! `--verbose`, for every command that shows a plan.

use clap::{Arg, ArgAction, ArgMatches};

use super::shared::innermost;
use crate::report::page;

const VERBOSE: &str = "verbose";

/// A command that asks is known by its `--yes`.
pub fn with_flag(mut command: clap::Command) -> clap::Command {
    let has = |id| command.get_arguments().any(|argument| argument.get_id() == id);
    if has("yes") || command.get_name() == "plan" {
        let flag = Arg::new(VERBOSE).long(VERBOSE).action(ArgAction::SetTrue);
        let flag = flag.conflicts_with_all(has("summary").then_some("summary"));
        command = command.arg(flag.help("Show the plan's new files whole, and every diff exactly"));
    }
    command.mut_subcommands(with_flag)
}

pub fn set(matches: &ArgMatches) {
    page::set_verbose(matches!(innermost(matches).try_get_one(VERBOSE), Ok(Some(true))));
}
