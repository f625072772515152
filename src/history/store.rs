//! The history on the control planes: a file for each run, of which every one of them keeps a copy.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::run::{Ending, FORMAT, Run};
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::facts::{Observation, Probe};
use crate::shell::Script;

pub const FOLDER: &str = "/var/lib/kprov/history/";
/// Where a restore has unpacked the backup's.
pub const STAGED: &str = "/var/lib/kprov/seed/history/";
pub const MAX_RUNS: usize = 200;
const MAX_BYTES: usize = 2 << 20;

struct Stored {
    run: Run,
    /// Copied as they are, with any field that a later kprov has added.
    bytes: Rc<[u8]>,
}

/// All that the control planes which answered hold.
#[derive(Default)]
pub struct History {
    runs: BTreeMap<String, Stored>,
    /// By host, and then by id.
    copies: BTreeMap<String, BTreeMap<String, Ending>>,
    /// By id, or by host for one that could not be asked.
    unreadable: BTreeMap<String, Diagnostic>,
}

pub fn probe() -> Probe {
    Probe::paths([FOLDER, STAGED])
}

fn path_of(id: &str) -> String {
    format!("{FOLDER}{id}.json")
}

fn parse(path: &str, id: &str, bytes: &[u8]) -> Result<Run> {
    let damaged = |error: Diagnostic| error.hint("delete the file");
    let unreadable = format!("cannot read {path}");
    let record: Value = serde_json::from_slice(bytes).context(&unreadable).map_err(damaged)?;
    if record["format"].as_u64() > Some(FORMAT.into()) {
        return Err(Diagnostic::new(format!("a newer kprov recorded run {id}")).hint("upgrade kprov"));
    }
    let run = serde_json::from_value(record).context(unreadable).map_err(damaged)?;
    Ok(Run { id: id.into(), ..run })
}

/// Does nothing on a host that has been wiped, which must stay so.
fn on_managed_host() -> Script {
    Script::new(r#"[ -e "$state/format" ] || exit 0; umask 077"#)
}

fn put(id: &str, bytes: &[u8]) -> Script {
    Script::new("put_file").arg(path_of(id)).arg("600").arg(BASE64_STANDARD.encode(bytes))
}

pub fn write(run: &Run) -> Script {
    on_managed_host().then(put(&run.id, &run.bytes()))
}

pub fn delete(run: &Run) -> Script {
    Script::new("rm -f").arg(path_of(&run.id))
}

impl History {
    /// Takes in what `probe` saw on a host.
    pub fn add(&mut self, host: &str, seen: Result<Observation>) {
        let seen = match seen {
            Ok(seen) => seen,
            Err(error) => return drop(self.unreadable.insert(host.into(), error.on(host))),
        };
        let copies = self.copies.entry(host.into()).or_default();
        for (path, file) in &seen.files {
            let name = path.strip_prefix(FOLDER).or(path.strip_prefix(STAGED));
            let id = name.and_then(|name| name.strip_suffix(".json"));
            let Some(id) = id.filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit())) else { continue };
            let run = match parse(path, id, &file.bytes) {
                Ok(run) => run,
                Err(error) => {
                    self.unreadable.entry(id.into()).or_insert(error.on(host));
                    continue;
                }
            };
            copies.extend(path.starts_with(FOLDER).then(|| (id.into(), run.outcome)));
            // A backup, or a host that was down at its end, has a run from before it finished.
            if self.runs.get(id).is_none_or(|known| known.run.outcome == Ending::Unfinished) {
                self.runs.insert(id.into(), Stored { run, bytes: file.bytes.clone() });
            }
        }
    }

    /// Why runs may be missing. A damaged copy is no reason while another is whole.
    pub fn gaps(&self) -> impl Iterator<Item = &Diagnostic> {
        self.unreadable.iter().filter(|(id, _)| !self.runs.contains_key(*id)).map(|(_, error)| error)
    }

    /// The oldest first.
    pub fn runs(&self) -> Vec<&Run> {
        let mut runs: Vec<&Run> = self.runs.values().map(|stored| &stored.run).collect();
        runs.sort_by_key(|run| run.order);
        runs
    }

    pub fn last_applied(&self) -> Option<&Run> {
        self.runs().into_iter().rfind(|run| run.applies)
    }

    /// By its id, the start of that, or `last`.
    pub fn find(&self, name: &str) -> Result<&Run> {
        let runs = self.runs();
        let mut named = runs.iter().filter(|run| !name.is_empty() && run.id.starts_with(name));
        match (named.next().or(runs.last().filter(|_| name == "last")), named.next()) {
            (Some(run), None) => Ok(run),
            (Some(_), Some(_)) => Err(Diagnostic::new(format!("several runs begin with `{name}`"))),
            (None, _) => Err(Diagnostic::new(format!("the history has no run `{name}`"))),
        }
    }

    /// The newest runs that have room beside `new`, and the last applied one, which the next `apply` is judged by.
    fn kept(&self, new: &Run) -> BTreeSet<&str> {
        let mut bytes = new.bytes().len();
        let has_room = |run: &&Run| {
            bytes += self.runs.get(&run.id).map_or(0, |stored| stored.bytes.len());
            bytes <= MAX_BYTES
        };
        let others = self.runs().into_iter().rev().filter(|run| run.id != new.id);
        let newest = others.take(MAX_RUNS - 1).take_while(has_room);
        newest.chain(self.last_applied()).map(|run| run.id.as_str()).filter(|id| *id != new.id).collect()
    }

    /// Writes `new`, gives the host the runs that it lacks, and deletes the oldest.
    pub fn update(&self, host: &str, new: &Run) -> Script {
        let (kept, none) = (self.kept(new), BTreeMap::new());
        let copies = self.copies.get(host).unwrap_or(&none);
        let lacking = self.runs.iter().filter(|(id, stored)| {
            kept.contains(id.as_str()) && copies.get(*id) != Some(&stored.run.outcome)
        });
        let script = lacking.fold(write(new), |script, (id, stored)| script.then(put(id, &stored.bytes)));
        let old = copies.keys().filter(|id| **id != new.id && !kept.contains(id.as_str()));
        script.then(Script::new("rm -f --").args(old.map(|id| path_of(id))))
    }
}
