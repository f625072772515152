//! Whether a host's disks have room for what a restore is about to write.

use std::collections::BTreeMap;

use crate::diagnostic::{Diagnostic, Result};
use crate::shell::Script;

/// Defines `needs FOLDER KIB`, and `needs_to_move FROM TO`, which costs nothing within one file system.
pub fn functions() -> Script {
    sh!("room")
}

/// Reads the lines of `needs`, and adds up what falls on one file system.
pub fn check(printed: &str) -> Result<()> {
    let mut disks: BTreeMap<&str, (u64, u64, Vec<&str>)> = BTreeMap::new();
    for line in printed.lines() {
        let unreadable = || Diagnostic::new("cannot tell how much room the host has").caused_by(line);
        let [needed, free, disk, folder] = line.split('\t').collect::<Vec<_>>()[..] else {
            return Err(unreadable());
        };
        let [needed, free] = [needed, free].map(|kib| kib.trim().parse::<u64>().map_err(|_| unreadable()));
        let (total, _, folders) = disks.entry(disk).or_insert((0, free?, Vec::new()));
        *total = total.saturating_add(needed?);
        folders.extend((!folders.contains(&folder)).then_some(folder));
    }
    let Some((disk, (needed, free, folders))) =
        disks.into_iter().find(|(_, (needed, free, _))| needed > free)
    else {
        return Ok(());
    };
    let (needed, free) = (needed.div_ceil(1024), free / 1024);
    Err(Diagnostic::new(format!(
        "the restore needs {needed} MiB for {}, and {disk} has {free} MiB free",
        folders.join(" and ")
    ))
    .hint("make room there; nothing has been changed"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_falls_on_one_disk_is_added_up() {
        assert_eq!(check("600\t1000\t/\t/a\n600\t1000\t/data\t/b\n"), Ok(()));
        assert!(check("600\t1000\t/\t/a\n600\t1000\t/\t/b\n").unwrap_err().message.contains("/a and /b"));
    }

    #[test]
    fn a_size_that_was_not_printed_is_not_taken_for_zero() {
        assert!(check("\t1000\t/\t/a\n").is_err());
    }
}
