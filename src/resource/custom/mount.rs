//! A file system: mounted now, and in fstab for the next boot.

use std::time::Duration;

use crate::diagnostic::Result;
use crate::facts::{Observation, Probe};
use crate::inventory::playbook::kinds::{self, MountState};
use crate::resource::swap::FSTAB;
use crate::resource::{Change, Need, Resource, Step};
use crate::shell::Script;

const DEADLINE: Duration = Duration::from_secs(300);

pub struct MountResource<'a>(pub &'a kinds::Mount);

fn escaped(field: &str) -> String {
    field.replace('\\', r"\134").replace(' ', r"\040")
}

fn fields(line: &[u8]) -> Vec<String> {
    let line = String::from_utf8_lossy(line);
    line.split_whitespace().filter(|_| !line.trim_start().starts_with('#')).map(String::from).collect()
}

impl MountResource<'_> {
    fn script(&self, code: &'static str) -> Script {
        let kinds::Mount { path, source, kind, .. } = self.0;
        let (source, kind) = (source.as_deref().unwrap_or_default(), kind.as_deref().unwrap_or_default());
        Script::new(code).with("path", path).with("source", source).with("type", kind)
    }

    /// The first four fields of its line.
    fn wanted(&self) -> Option<[String; 4]> {
        let kinds::Mount { path, source, kind, options, state } = self.0;
        let fields = [source.as_deref()?, path, kind.as_deref()?, options.as_deref().unwrap_or("defaults")];
        (*state == MountState::Mounted).then(|| fields.map(escaped))
    }
}

impl Resource for MountResource<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([FSTAB]).command("mounted", Script::new("mountpoint -q").arg(&self.0.path))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (path, wanted, is_mounted) = (&self.0.path, self.wanted(), seen.succeeded("mounted"));
        let mut lines: Vec<Vec<u8>> =
            seen.bytes(FSTAB).split_inclusive(|byte| *byte == b'\n').map(Vec::from).collect();
        let is_own = |line: &Vec<u8>| {
            fields(line).get(1).is_some_and(|place| place.trim_end_matches('/') == escaped(path))
        };
        let old = lines.iter().rfind(|line| is_own(line)).map(|line| fields(line)).unwrap_or_default();
        let is_same = old.get(..4) == wanted.as_ref().map(|new| &new[..]);
        if !is_same {
            let place = lines.iter().position(is_own);
            lines.retain(|line| !is_own(line));
            if let Some(new) = &wanted {
                lines
                    .last_mut()
                    .filter(|last| !last.ends_with(b"\n"))
                    .into_iter()
                    .for_each(|last| last.push(b'\n'));
                let checks =
                    old.get(4..).filter(|rest| !rest.is_empty()).map_or("0 0".into(), |rest| rest.join(" "));
                lines.insert(
                    place.unwrap_or(lines.len()),
                    format!("{} {checks}\n", new.join(" ")).into_bytes(),
                );
            }
        }
        let mut change =
            Change::new(format!("{} {path}", if wanted.is_some() { "mount" } else { "unmount" }));
        if change.amend(seen, FSTAB, lines.concat()) {
            change.then(Script::new("systemctl daemon-reload"));
        }
        let code = match (wanted.is_some(), is_mounted) {
            (false, true) => Some(r#"umount "$path""#),
            (true, false) => Some(r#"mkdir -p "$path"; mount --target "$path""#),
            (true, true) if !is_same => Some(include_str!("sh/mount.sh")),
            _ => None,
        };
        change.steps.extend(
            code.map(|code| Step::long(format!("changing the mount {path}"), DEADLINE, self.script(code))),
        );
        // A line that cannot be mounted would stop the next boot.
        let remount = r#"systemctl daemon-reload; [ "$was" = false ] || mountpoint -q "$path" || mount --target "$path""#;
        change.recovery = Some(vec![self.script(remount).with("was", is_mounted).into()]);
        Ok(change.into())
    }
}
