//! An operator's own playbook, read and checked whole like an inventory.

pub mod hooks;
pub mod kinds;
mod rules;

use std::collections::BTreeMap;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use self::kinds::Kind;
use super::host::Host;
use super::local::Secret;
use super::text_file::read_text;
use super::tree::{self, Source, TomlNode};
use super::values::{Code, Scalar, Share, Text, Variable, Word};
use crate::diagnostic::{Diagnostic, Findings, Location};

const FORMAT: u64 = 1;

pub const SHIPPED: [(&str, &str); 3] = [
    ("os-update", include_str!("../../../playbooks/runbooks/os-update.toml")),
    ("reboot", include_str!("../../../playbooks/runbooks/reboot.toml")),
    ("support", include_str!("../../../playbooks/runbooks/support.toml")),
];

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// The file's format, which is 1.
    #[serde(rename = "format")]
    _format: Option<u32>,
    /// The tasks' default: `all`, `nodes`, `control-planes`, `lead`, `other-control-planes`, `workers` (those
    /// that are no control plane), `etcd`, or anything that `--limit` takes.
    pub hosts: Option<Text>,
    /// How many workers a [rolling playbook](playbooks.md#rolling-playbooks) works on at once: `"2"` or `"25%"`.
    pub rolling: Option<Share>,
    /// Values for templates and commands, unless a host has its own.
    pub vars: BTreeMap<Variable, Scalar>,
    /// Like `vars`, and masked in all output.
    pub secrets: BTreeMap<Variable, Secret>,
    /// The `vars` that the command line set.
    #[serde(skip)]
    pub given: BTreeMap<Variable, Scalar>,
    /// Each is decoded apart.
    #[serde(rename = "tasks")]
    #[schemars(skip)]
    _tasks: Vec<IgnoredAny>,
}

impl Settings {
    /// The playbook's, then the host's, then the command line's.
    pub fn vars_on<'a>(&'a self, host: &'a Host) -> BTreeMap<&'a Variable, Value> {
        let text = |(name, value): (_, &Scalar)| (name, Value::from(value.0.as_str()));
        let own = host.vars.iter().map(|(name, value)| (name, value.clone()));
        self.vars.iter().map(text).chain(own).chain(self.given.iter().map(text)).collect()
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Heading {
    /// Unique in the playbook.
    pub name: Word,
    /// More names by which `--tags` and `--skip-tags` select it.
    #[serde(default)]
    pub tags: Vec<Word>,
    /// In place of the playbook's.
    pub hosts: Option<Text>,
    /// The task is left out where this fails.
    pub only_if: Option<Code>,
    /// Earlier tasks. This one acts only after one of them has changed the host. The host records that
    /// this task is due, so a run that is cut off does not forget it.
    #[serde(default)]
    pub on_change: Vec<Word>,
    /// Earlier tasks on the same host, in place of the one just before.
    pub after: Option<Vec<Word>>,
    /// Earlier tasks on the lead control plane.
    #[serde(default)]
    pub after_lead: Vec<Word>,
    /// Earlier tasks on every host.
    #[serde(default)]
    pub after_all: Vec<Word>,
    /// Decoded apart, by its kind.
    #[serde(rename = "resource")]
    #[schemars(skip)]
    _resource: IgnoredAny,
}

#[derive(Debug)]
pub struct Entry {
    pub heading: Heading,
    pub kind: Kind,
    pub location: Location,
}

#[derive(Debug)]
pub struct Playbook {
    /// The file's, fit to be part of a file name on a host.
    pub name: String,
    pub settings: Settings,
    pub entries: Vec<Entry>,
    pub location: Location,
}

impl Playbook {
    /// `path` may be the name of one that is shipped. It is fit for use only if `findings` gained no error.
    pub fn load(path: &Path, findings: &mut Findings) -> Option<Self> {
        let shipped = SHIPPED.iter().find(|(name, _)| path.as_os_str() == *name);
        let unreadable = |error: Diagnostic| match path.extension() {
            None => error.suggest(&path.to_string_lossy(), SHIPPED.map(|(name, _)| name)),
            Some(_) => error,
        };
        let text = shipped.map_or_else(|| read_text(path), |(_, text)| Ok((*text).into()));
        let text = text.map_err(|error| findings.error(unreadable(error))).ok()?;
        let mut tree = tree::parse(&text, &Source::new(path, "docs/playbooks.md"), findings)?;
        if tree.get(&["format"]).and_then(|format| format.to_json().as_u64()).is_some_and(|n| n != FORMAT) {
            let error = Diagnostic::new(format!("this kprov reads playbooks of format {FORMAT} only"));
            findings.error(error.hint("use a newer kprov").at(tree.nearest(&["format"]).location()));
            return None;
        }
        let before = findings.errors.len();
        let settings = tree.decode("", findings)?;
        let tasks = tree.get(&["tasks"]).map_or(&[][..], TomlNode::items).iter();
        let entries = tasks.filter_map(|task| entry(task.clone(), findings)).collect();
        let name = path.file_stem()?.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let book = Self { name, settings, entries, location: tree.nearest(&["hosts"]).location() };
        // A task that could not be read would be missed by those that name it.
        if findings.errors.len() == before {
            rules::check(&book, findings);
        }
        Some(book)
    }

    /// Whether each host goes through all of it while it holds a rolling slot.
    pub fn is_rolling(&self) -> bool {
        self.settings.rolling.is_some()
            || self.entries.iter().any(|entry| matches!(entry.kind, Kind::Drain(_) | Kind::Reboot(_)))
    }

    pub fn only_collects(&self) -> bool {
        self.entries.iter().all(|entry| matches!(entry.kind, Kind::Collect(_)))
    }
}

fn entry(mut task: TomlNode, findings: &mut Findings) -> Option<Entry> {
    let resource = task.get(&["resource"]).cloned();
    let heading = task.decode("tasks", findings);
    let kind = Kind::decode(resource?, findings);
    Some(Entry { heading: heading?, kind: kind?, location: task.location() })
}
