//! A file or folder, with its mode and owner.

use std::rc::Rc;

use crate::diagnostic::{Diagnostic, Result};
use crate::facts::probe;
use crate::facts::{Observation, Probe, paths};
use crate::inventory::playbook::kinds::FileState;
use crate::inventory::values::{Mode, Word};
use crate::resource::change::FileEdit;
use crate::resource::{Action, Change, Diff, Need, Resource};
use crate::shell::Script;

const SECRET: &str = "secret";

pub struct FileResource<'a> {
    pub path: &'a str,
    pub state: FileState,
    pub content: Rc<[u8]>,
    pub mode: &'a Option<Mode>,
    /// The owner and the group.
    pub owners: [&'a Option<Word>; 2],
    pub is_secret: bool,
}

impl FileResource<'_> {
    fn mode(&self) -> Option<u32> {
        self.mode.as_ref().and_then(|mode| u32::from_str_radix(mode, 8).ok())
    }

    /// Says whether the file's content is secret, which a later playbook may no longer know.
    fn record(&self) -> String {
        format!("{}{}", paths::FILE_RECORD, &crate::crypto::sha256(self.path)[..32])
    }

    fn set_content(&self, change: &mut Change, seen: &Observation) {
        let before = seen.files.get(self.path).cloned();
        let mode = self.mode().or(before.as_ref().map(|old| old.mode)).unwrap_or(if self.is_secret {
            0o600
        } else {
            0o644
        });
        let after =
            (self.state == FileState::Present).then(|| probe::File { mode, bytes: self.content.clone() });
        if before == after {
            return;
        }
        // With no record, a file that not everybody may read could hold anything.
        let was_secret = match seen.text(&self.record()).as_str() {
            "" => before.as_ref().is_some_and(|old| old.mode & 0o004 == 0),
            recorded => recorded == SECRET,
        };
        if self.is_secret {
            change.write(seen, &self.record(), SECRET, 0o600);
        }
        let is_secret = self.is_secret || was_secret;
        change.then(Action::Write(FileEdit {
            path: self.path.into(),
            before,
            after,
            is_secret,
            outlasts_undo: false,
        }));
        if !self.is_secret && (was_secret || mode & 0o004 == 0) {
            change.write(seen, &self.record(), "plain", 0o600);
        }
    }

    fn note(&self, change: &mut Change, what: &str, before: Option<&str>, after: &str) {
        let before = before.map(|old| format!("{old}\n")).unwrap_or_default();
        change.diffs.push(Diff {
            subject: format!("the {what} of {}", self.path),
            before,
            after: format!("{after}\n"),
        });
    }
}

impl Resource for FileResource<'_> {
    fn probe(&self) -> Probe {
        Probe { stats: vec![self.path.into()], ..Probe::paths([self.path, &self.record()]) }
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (path, printed) = (self.path, seen.stats.get(self.path).map_or("", String::as_str));
        let stat: Vec<&str> = printed.split(':').collect();
        let is_folder = self.state == FileState::Directory;
        if let Some(found) =
            stat.get(5).filter(|found| !found.starts_with(if is_folder { "directory" } else { "regular" }))
        {
            return Err(Diagnostic::new(format!("{path} is a {found}"))
                .hint("move it away, or correct `path` or `state`"));
        }
        let verb = match self.state {
            FileState::Present => "write",
            FileState::Directory => "set up the folder",
            FileState::Absent => "remove",
        };
        let mut change = Change::new(format!("{verb} {path}"));
        if !is_folder {
            self.set_content(&mut change, seen);
        } else if printed.is_empty() {
            change.then(Script::new("mkdir -p").arg(path));
        }
        for (index, (wanted, (what, program))) in
            self.owners.iter().zip([("owner", "chown"), ("group", "chgrp")]).enumerate()
        {
            let now = stat.get(1 + 2 * index..3 + 2 * index).unwrap_or_default();
            if let Some(wanted) = wanted.as_deref().filter(|wanted| !now.contains(wanted)) {
                self.note(&mut change, what, now.first().copied(), wanted);
                change.then(Script::new(program).args([wanted, path]));
            }
        }
        // Last, since a new owner clears the set-id bits. With five digits, chmod clears a folder's too.
        let is_wrong = |mode: &u32| is_folder && stat.first() != Some(&format!("{mode:o}").as_str());
        if let Some(mode) = self.mode().filter(|mode| is_wrong(mode) || !change.diffs.is_empty()) {
            if is_wrong(&mode) {
                self.note(
                    &mut change,
                    "mode",
                    stat.first().copied().filter(|old| !old.is_empty()),
                    &format!("{mode:o}"),
                );
            }
            change.then(Script::new("chmod").arg(format!("{mode:05o}")).arg(path));
        }
        Ok(change.into())
    }
}
