//! What the history learns from the command line: `--message`, `--allow-older` and the exit status.

use std::cell::RefCell;
use std::rc::Rc;

use clap::{Arg, ArgAction, ArgMatches};

use super::shared::{CommandResult, Status};
use crate::history::run::Ending;
use crate::operation::history::{Invocation, Journal};
use crate::report;

const MESSAGE: &str = "message";
const ALLOW_OLDER: &str = "allow-older";
const MAX_MESSAGE_CHARS: usize = 2000;

// A command runs on one thread, and its record outlives its pipelines.
thread_local!(static JOURNAL: RefCell<Rc<Journal>> = RefCell::default());

fn message(text: &str) -> Result<String, String> {
    let fits = text.chars().count() <= MAX_MESSAGE_CHARS;
    fits.then(|| text.into()).ok_or(format!("write at most {MAX_MESSAGE_CHARS} characters"))
}

/// A command that changes hosts is known by its `--yes`, so that none is left without `--message`.
pub fn with_flags(mut command: clap::Command) -> clap::Command {
    if command.get_arguments().any(|argument| argument.get_id() == "yes") {
        let flag = Arg::new(MESSAGE)
            .long(MESSAGE)
            .value_name("TEXT")
            .value_parser(message)
            .conflicts_with("dry_run");
        command =
            command.arg(flag.help("Why this is run, for the history and for whoever finds the hosts locked"));
    }
    if command.get_name() == "apply" {
        let flag = Arg::new(ALLOW_OLDER).long(ALLOW_OLDER).action(ArgAction::SetTrue);
        command = command.arg(flag.help("Go on though this checkout lacks the commit that was applied last"));
    }
    command.mut_subcommands(with_flags)
}

/// Opens the command's journal, and passes its arguments on.
pub fn open(matches: ArgMatches) -> ArgMatches {
    let own = super::shared::innermost(&matches);
    JOURNAL.set(Rc::new(Journal::new(Invocation {
        words: std::env::args_os().skip(1).map(|word| word.display().to_string()).collect(),
        message: own.try_get_one::<String>(MESSAGE).ok().flatten().filter(|text| !text.is_empty()).cloned(),
        allows_older: matches!(own.try_get_one(ALLOW_OLDER), Ok(Some(true))),
    })));
    matches
}

pub fn journal() -> Rc<Journal> {
    JOURNAL.with_borrow(Rc::clone)
}

/// Runs the command, and records how it ended if it has changed hosts.
pub async fn around(command: impl Future<Output = CommandResult>) -> CommandResult {
    let result = command.await;
    let ending = match result {
        Ok(Status::Done) => Ending::Succeeded,
        Ok(Status::ReadTheReport) => Ending::Paused,
        Ok(Status::Failed | Status::BadInput) | Err(_) => Ending::Failed,
    };
    journal().close(ending).await.iter().for_each(report::warn);
    result
}
