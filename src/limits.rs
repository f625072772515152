//! How much input kprov takes. docs/limits.md states these.

use crate::diagnostic::{Diagnostic, Result};

pub const MAX_FILE_BYTES: u64 = 8 << 20;
pub const MAX_HOSTS: usize = 10_000;
/// Of one table or list in TOML, and of Ansible's groups.
pub const MAX_ENTRIES: usize = 10_000;
/// The toml crate's own limit for a key's parts and for brackets, here for their sum.
pub const MAX_TOML_DEPTH: usize = 80;
pub const MAX_DEPTH: usize = 64;
pub const MAX_INCLUDE_DEPTH: usize = 16;
pub const MAX_INCLUDED_BYTES: usize = 16 << 20;
/// Roughly what one value takes in memory, beside its text.
pub const VALUE_BYTES: usize = 128;
const MAX_BYTES_OF_ALL_HOSTS: usize = 1 << 30;

pub fn past(message: impl Into<String>) -> Diagnostic {
    Diagnostic::new(message).hint("see docs/limits.md")
}

/// A small file can be large once every host has its copy.
pub fn check_bytes_of_all_hosts(bytes: usize) -> Result<()> {
    match bytes > MAX_BYTES_OF_ALL_HOSTS {
        true => Err(past("the settings of all hosts come to more than the limit of 1 GiB")),
        false => Ok(()),
    }
}
