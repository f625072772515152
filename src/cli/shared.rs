//! What every command has: an exit status, and an inventory to load.

use std::path::Path;

use clap::ArgMatches;

use crate::diagnostic::{Diagnostic, Findings};
use crate::inventory::Inventory;
use crate::operation::{self, Error, ErrorKind};
use crate::report;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Done = 0,
    Failed = 1,
    BadInput = 2,
    ReadTheReport = 3,
}

pub type CommandResult<T = Status> = operation::Result<T>;

/// The arguments of the subcommand that runs.
pub fn innermost(matches: &ArgMatches) -> &ArgMatches {
    matches.subcommand().map_or(matches, |(_, inner)| innermost(inner))
}

/// Reads and checks an inventory, and prints its warnings.
pub fn load(path: &Path) -> CommandResult<(Inventory, Vec<Diagnostic>)> {
    let mut findings = Findings::default();
    let inventory = Inventory::load(path, &mut findings);
    inventory.iter().for_each(|inventory| crate::playbook::check(inventory, &mut findings));
    let Findings { mut errors, warnings } = findings;
    warnings.iter().for_each(report::warn);
    errors
        .sort_by_key(|error| error.location.as_ref().map(|location| (location.file.clone(), location.line)));
    match inventory {
        Some(inventory) if errors.is_empty() => Ok((inventory, warnings)),
        _ => Err(Error { kind: ErrorKind::BadInput, diagnostics: crate::import::hint_at_keys(errors) }),
    }
}
