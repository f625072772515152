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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::HostState;

    /// The files in the state's folder, each with its content, after a host of this format has been locked twice.
    fn migrated(format: &str, state: HostState, files: &str) -> String {
        let (folder, mut facts) = (tempfile::tempdir().unwrap(), Facts { state, ..Facts::default() });
        facts.seen.files.insert(paths::FORMAT.into(), File { mode: 0o600, bytes: format.as_bytes().into() });
        facts.seen.stats.extend(files.contains("seed.new").then(|| (RESTORE_DRAFT.into(), String::new())));
        foresee(&mut facts);
        let make = Script::new(
            r#"systemctl() { false; }; for file; do mkdir -p "./$(dirname "$file")"; echo 1 >"$file"; done"#,
        );
        let list = r#"migrate; migrate; find . -type f | sort | while read -r file; do echo "$file=$(cat "$file")"; done"#;
        let script = make.over(files.split(' ')).then(function(&facts)).then(list).to_string();
        let output = std::process::Command::new("sh").args(["-ec", &script]).current_dir(&folder).output();
        String::from_utf8(output.unwrap().stdout).unwrap().replace("./", "").replace('\n', " ").trim().into()
    }

    #[test]
    fn format_1_becomes_format_2_and_no_trace_of_unfinished_work_is_lost() {
        for (format, state, before, after) in [
            ("1", HostState::Blank, "seed.new/etcd.db", "unfinished/unrecorded-restore="),
            ("1", HostState::Member, "seed.new/etcd.db cluster", "cluster=1"),
            ("1", HostState::Member, "pending/turn job/status", "pending/turn=1"),
            (
                "1",
                HostState::Joined,
                "pending/turn building job/status",
                "building=1 job/status=0 pending/turn=1",
            ),
            ("1", HostState::Failed, "building job/status", "building=1 job/status=1"),
            ("2", HostState::Member, "pending/turn job/status", "job/status=1 pending/turn=1"),
        ] {
            assert_eq!(migrated(format, state, before), after, "{before}");
        }
    }
}
