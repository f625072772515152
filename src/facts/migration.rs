//! Brings a host's state from format 1 to format 2. Facts show the result at once; the host changes when it is locked.

use super::probe::{File, Probe};
use super::unfinished::UNRECORDED_RESTORE;
use super::{Facts, paths};
use crate::shell::Script;

/// The unpacked backup, which was a restore's only trace until the first control plane had been taken apart.
const RESTORE_DRAFT: &str = "/var/lib/kprov/seed.new";

pub fn probe() -> Probe {
    Probe { stats: vec![RESTORE_DRAFT.into()], ..Probe::default() }
}

pub(super) fn foresee(facts: &mut Facts) {
    if facts.seen.stats.contains_key(RESTORE_DRAFT) && !facts.is_node() {
        facts.seen.files.insert(UNRECORDED_RESTORE.into(), File { mode: 0o600, bytes: [].into() });
    }
}

/// Defines `migrate`, to be called in the state's folder.
pub fn function(facts: &Facts) -> Script {
    let is_old = facts.seen.text(paths::FORMAT).trim() == "1";
    let body = Script::new(if is_old { include_str!("sh/migration.sh") } else { ":" });
    Script::function("migrate", body).with("is_restoring", facts.seen.has(UNRECORDED_RESTORE))
}
