//! A change, as data. `plan` prints it, `render` takes its files, and the engine carries it out.

use std::net::IpAddr;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use super::eviction::{Concern, Eviction, Moved};
use super::payload::{Blob, Payload};
pub use super::restart::Restart;
use crate::diagnostic::Diagnostic;
use crate::facts::paths;
use crate::facts::probe::{File, Observation};
use crate::facts::survey::Survey;
use crate::shell::Script;

#[derive(Clone, Debug, Default)]
pub struct Change {
    pub summary: String,
    /// What is broken, if the change is a repair.
    pub reasons: Vec<String>,
    pub steps: Vec<Step>,
    /// If set, a failure puts the written files back and then runs these.
    pub recovery: Option<Vec<Step>>,
    /// The first steps of that undo, while the written files are still in place.
    pub before_undo: Vec<Step>,
    /// Parts of a live node that restart. Such a change waits for a rolling slot.
    pub restarts: Vec<Restart>,
    pub disruption: Disruption,
    pub cause: Cause,
    /// Differences that are not a file's.
    pub diffs: Vec<Diff>,
    /// A chart may render these otherwise each time, so a saved plan goes by the add-on's digest instead.
    pub new_objects: Vec<Diff>,
    /// The objects that it deletes, as `KIND/NAME`.
    pub deletions: Vec<String>,
    pub warnings: Vec<String>,
    /// What its drain does to each workload.
    pub impact: Vec<Concern>,
    /// Why it may not be made as things are. A plan shows them, and a run refuses.
    pub blockers: Vec<Diagnostic>,
    /// Logs to quote if the change fails, each with its title.
    pub evidence: Vec<(String, Script)>,
    /// Files that its scripts create.
    pub creates: Vec<String>,
    /// Its success is the proof, so the host is not probed again.
    pub proves_itself: bool,
    /// Comes from an operator's playbook, so `reset` does not take its files back.
    pub from_user_playbook: bool,
}

/// How a change disturbs its host, besides by its restarts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Disruption {
    #[default]
    None,
    /// The change waits for a rolling slot, even if nothing restarts.
    TakesTurn,
    Drains,
}

/// Why a change is due, which decides the consent that it needs on a live node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cause {
    /// An edit or a repair, which needs consent of its own.
    #[default]
    Edit,
    /// Hosts have come or gone, and pods will notice the change. The consent to a removal or restore covers it.
    Membership,
    /// Upkeep that no pod notices, which needs no consent.
    Routine,
}

impl Cause {
    pub fn routine_if(is_routine: bool) -> Self {
        if is_routine { Self::Routine } else { Self::Edit }
    }
}

#[derive(Clone, Debug)]
pub struct Step {
    /// The host that it runs on, if not the task's own.
    pub host: Option<String>,
    pub action: Action,
}

#[derive(Clone, Debug)]
pub enum Action {
    Write(FileEdit),
    /// Short enough to travel with other scripts.
    Run(Script),
    /// Has a channel of its own. `doing` completes "failed while".
    Long {
        doing: String,
        script: Script,
        deadline: Duration,
        progress: Progress,
    },
    Lease(Rc<Lease>),
    /// Runs `script` with `word` in `"$@"`, beside the words of other hosts' changes. It may be run twice.
    Merged {
        script: Script,
        word: String,
    },
    /// Puts a verified release file at `to`, and its SHA-256 at `to.sha256`.
    Fetch {
        origin: Origin,
        to: String,
    },
    /// Streams local files to a script's input. The script shows in the host's process list.
    Feed {
        payload: Payload,
        script: Script,
    },
    FreshLogin,
    /// Cordons a node and empties it. No pod is evicted while another could not be.
    Drain(Eviction),
    /// Waits until the successors of the pods that this drain has moved are Ready.
    Settle(Eviction, Vec<Moved>),
    /// Waits this long for the host to be back.
    Reboot(Duration),
    /// Keeps what the script prints, whatever its status, for the run's archive.
    Collect {
        name: String,
        script: Script,
    },
    /// Runs `produce` on another host, and gives `consume` its output as `$relayed`, in base64.
    Relay {
        from: String,
        produce: Script,
        consume: Script,
    },
    /// Like `Relay`, for output of any size, which `consume` reads as its input. Both show in process lists.
    Pipe {
        from: String,
        produce: Script,
        consume: Script,
    },
    /// Removes a member of etcd, if it is there and the quorum allows it.
    RemoveEtcdMember(EtcdMember),
    /// Adds this host to the etcd at `via` as a learner. `then` gets etcd's `--initial-cluster` as `$members`.
    AddEtcdLearner {
        via: IpAddr,
        then: Script,
    },
    /// Gives this host's member of etcd the host's address as its peer URL.
    MoveEtcdMember {
        from: Vec<IpAddr>,
    },
    /// Gives this host's learner its vote, once it has caught up.
    PromoteEtcdLearner {
        via: IpAddr,
    },
}

/// What the operator is told of a long step while it runs.
#[derive(Clone, Debug)]
pub enum Progress {
    Unknown,
    /// It waits, and gives up after this long.
    Waits(Duration),
    /// The function reads its phase from what the script prints.
    Phases(Script, fn(&str) -> Option<String>),
}

/// Something that expires by itself, and that one run takes once for all the changes that need it.
#[derive(Debug)]
pub struct Lease {
    /// The words that complete "failed while". They also tell one lease from another.
    pub doing: &'static str,
    /// The script that takes or renews the lease.
    pub take: Script,
    pub deadline: Duration,
    /// How long that script waits.
    pub timeout: Duration,
    pub renew_after: Duration,
    pub release: Script,
}

#[derive(Clone, Debug)]
pub enum EtcdMember {
    At(IpAddr),
    WithId(String),
}

#[derive(Clone, Debug)]
pub enum Origin {
    Web {
        url: String,
        checksum: Checksum<String>,
        proxy: Script,
    },
    /// An error if the bundle lacks the file, or has another than the pinned one.
    Bundle(crate::diagnostic::Result<Blob>),
    /// The checksum file may be absent.
    Folder {
        file: PathBuf,
        checksum: Checksum<PathBuf>,
    },
}

impl Origin {
    pub fn pinned_checksum(&self) -> Option<&str> {
        match self {
            Self::Web { checksum: Checksum::Pinned(sum), .. }
            | Self::Folder { checksum: Checksum::Pinned(sum), .. } => Some(sum),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Checksum<Place> {
    /// By the inventory, in lower case.
    Pinned(String),
    /// In a checksum file, under upstream's name for the release file.
    Listed { at: Place, name: String },
}

#[derive(Clone, Debug)]
pub struct FileEdit {
    pub path: String,
    pub before: Option<File>,
    pub after: Option<File>,
    pub is_secret: bool,
    pub outlasts_undo: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diff {
    pub subject: String,
    pub before: String,
    pub after: String,
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self { host: None, action }
    }
}

impl From<Script> for Step {
    fn from(script: Script) -> Self {
        Action::Run(script).into()
    }
}

/// A script that repeats `check` until it succeeds, and its deadline. It gives up early by exiting with status 99.
pub fn repeating(timeout: Duration, check: Script) -> (Script, Duration) {
    let script = Script::function("check", check).then(Script::new("retry check").arg(timeout.as_secs()));
    (script, timeout + Duration::from_secs(60))
}

impl Step {
    pub fn long(doing: impl Into<String>, deadline: Duration, script: Script) -> Self {
        Action::Long { doing: doing.into(), script, deadline, progress: Progress::Unknown }.into()
    }

    /// For a long step.
    pub fn showing(mut self, shown: Progress) -> Self {
        if let Action::Long { progress, .. } = &mut self.action {
            *progress = shown;
        }
        self
    }

    /// A step of `repeating`.
    pub fn wait(doing: impl Into<String>, timeout: Duration, check: Script) -> Self {
        let (script, deadline) = repeating(timeout, check);
        Self::long(doing, deadline, script).showing(Progress::Waits(timeout))
    }

    /// Runs a script that uses `kube` on the lead, whichever host the task is for.
    pub fn on_lead(survey: &Survey, script: Script) -> Self {
        Self::from(survey.kubectl().then(script)).on(&survey.lead.name)
    }

    /// Writes one of kprov's records, which no undo takes back.
    pub fn put_record(path: &str, text: &str) -> Self {
        Script::new("put_file").args([path, "600", &BASE64_STANDARD.encode(text)]).into()
    }

    pub fn on(self, host: &str) -> Self {
        Self { host: Some(host.into()), ..self }
    }
}

impl Change {
    pub fn new(summary: impl Into<String>) -> Self {
        Self { summary: summary.into(), ..Self::default() }
    }

    pub fn drains(&self) -> bool {
        self.disruption == Disruption::Drains
    }

    pub fn then(&mut self, step: impl Into<Step>) {
        self.steps.push(step.into());
    }

    pub fn long(&mut self, doing: impl Into<String>, deadline: Duration, script: Script) {
        self.then(Step::long(doing, deadline, script));
    }

    pub fn wait(&mut self, doing: impl Into<String>, timeout: Duration, check: Script) {
        self.then(Step::wait(doing, timeout, check));
    }

    /// Writes the file unless it is so already, and says whether it will.
    pub fn write(&mut self, seen: &Observation, path: &str, content: impl AsRef<[u8]>, mode: u32) -> bool {
        self.edit(seen, path, Some(File { mode, bytes: content.as_ref().into() }), false)
    }

    /// Like `write`, for somebody else's file: it keeps its mode, and is not created empty.
    pub fn amend(&mut self, seen: &Observation, path: &str, content: impl AsRef<[u8]>) -> bool {
        let mode = seen.files.get(path).map_or(0o644, |file| file.mode);
        seen.bytes(path) != content.as_ref() && self.write(seen, path, content, mode)
    }

    /// Like `write`, but no plan shows the content. `None` removes the file.
    pub fn write_secret(&mut self, seen: &Observation, path: &str, content: Option<&str>) -> bool {
        self.write_private(seen, path, content, true)
    }

    /// Like `write_secret`. No undo removes a new key, since something may have been encrypted with it already.
    pub fn write_key(&mut self, seen: &Observation, path: &str, content: &str) {
        if self.write_secret(seen, path, Some(content))
            && let Some(Step { action: Action::Write(edit), .. }) = self.steps.last_mut()
        {
            edit.outlasts_undo = edit.before.is_none();
        }
    }

    /// Writes a file that only root may read and that may hold a secret. `None` removes it.
    pub fn write_private(
        &mut self,
        seen: &Observation,
        path: &str,
        content: Option<&str>,
        is_secret: bool,
    ) -> bool {
        self.edit(
            seen,
            path,
            content.map(|text| File { mode: 0o600, bytes: text.as_bytes().into() }),
            is_secret,
        )
    }

    pub fn remove(&mut self, seen: &Observation, path: &str) -> bool {
        self.edit(seen, path, None, false)
    }

    /// Keeps one of kprov's own records, which is absent while it has nothing to say.
    pub fn record<T: Serialize + Default + PartialEq>(&mut self, seen: &Observation, path: &str, record: &T) {
        match *record == T::default() {
            true => self.remove(seen, path),
            false => self.write(seen, path, serde_json::json!(record).to_string(), 0o600),
        };
    }

    /// Notes on the host, ahead of every other step, that `name` must restart. A killed run cannot lose it.
    pub fn mark_pending(&mut self, name: &str) {
        let after = Some(File { mode: 0o600, bytes: [].into() });
        let note = FileEdit {
            path: paths::pending(name),
            before: None,
            after,
            is_secret: false,
            outlasts_undo: true,
        };
        self.steps.insert(0, Action::Write(note).into());
    }

    pub fn quote_journal(&mut self, unit: &str) {
        let script = Script::new("journalctl --no-pager -n 20 -o cat -u").arg(unit);
        self.evidence.push((format!("journal of {unit}"), script));
    }

    fn edit(&mut self, seen: &Observation, path: &str, after: Option<File>, is_secret: bool) -> bool {
        let before = seen.files.get(path).cloned();
        let differs = before != after;
        if differs {
            self.then(Action::Write(FileEdit {
                path: path.into(),
                before,
                after,
                is_secret,
                outlasts_undo: false,
            }));
        }
        differs
    }

    pub fn edits(&self) -> impl DoubleEndedIterator<Item = &FileEdit> {
        self.steps
            .iter()
            .filter_map(|step| if let Action::Write(edit) = &step.action { Some(edit) } else { None })
    }

    /// Without the notes of restarts that the change goes on to make itself.
    pub fn lasting_edits(&self) -> impl Iterator<Item = &FileEdit> {
        self.edits().filter(|edit| self.restarts.is_empty() || !edit.path.starts_with(paths::PENDING))
    }

    /// The steps that undo a failed change: its files in reverse, and then its own recovery.
    pub fn undo(&self) -> Option<Vec<Step>> {
        let recovery = self.recovery.clone()?;
        let edits = self
            .edits()
            .rev()
            .filter(|edit| !edit.path.starts_with(paths::PENDING) && !edit.outlasts_undo)
            .cloned();
        let reversed =
            edits.map(|edit| Action::Write(FileEdit { before: edit.after, after: edit.before, ..edit }));
        Some(self.before_undo.iter().cloned().chain(reversed.map(Step::from)).chain(recovery).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_undo_removes_new_files_but_never_a_new_encryption_key() {
        let mut change = Change { recovery: Some(Vec::new()), ..Change::default() };
        change.write_key(&Observation::default(), paths::ENCRYPTION, "key");
        change.write(&Observation::default(), "/etc/other", "text", 0o644);

        let undo = Change { steps: change.undo().unwrap(), ..Change::default() };

        assert_eq!(
            undo.edits().map(|edit| (&*edit.path, edit.after.is_none())).collect::<Vec<_>>(),
            [("/etc/other", true)]
        );
    }
}
