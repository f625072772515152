//! The playbooks that the inventory runs around kprov's own steps.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Playbook;
use super::kinds::Kind;
use crate::diagnostic::{Diagnostic, Findings};
use crate::inventory::Inventory;
use crate::inventory::local::LocalPath;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Hooks {
    /// In every `apply`, before anything else.
    pub before_prepare: Vec<LocalPath>,
    /// In every `apply`, once the host is ready for kubeadm.
    pub after_prepare: Vec<LocalPath>,
    /// On a new node, before kubeadm's init or join.
    pub before_join: Vec<LocalPath>,
    /// On a new node, last of all.
    pub after_join: Vec<LocalPath>,
    /// During the node's upgrade, after its drain.
    pub before_upgrade: Vec<LocalPath>,
    /// During the node's upgrade, before it is uncordoned.
    pub after_upgrade: Vec<LocalPath>,
    /// Last in the node's upgrade, when its pods are Ready again. If it fails, no further node begins.
    pub after_uncordon: Vec<LocalPath>,
    /// Before `reset` or `remove` wipes the host.
    pub before_reset: Vec<LocalPath>,
    /// After that wipe.
    pub after_reset: Vec<LocalPath>,
    #[serde(skip)]
    pub loaded: Rc<BTreeMap<PathBuf, Rc<Playbook>>>,
}

impl Hooks {
    pub fn all(&self) -> [(&'static str, &[LocalPath]); 9] {
        [
            ("before_prepare", &self.before_prepare),
            ("after_prepare", &self.after_prepare),
            ("before_join", &self.before_join),
            ("after_join", &self.after_join),
            ("before_upgrade", &self.before_upgrade),
            ("after_upgrade", &self.after_upgrade),
            ("after_uncordon", &self.after_uncordon),
            ("before_reset", &self.before_reset),
            ("after_reset", &self.after_reset),
        ]
    }

    pub fn at(&self, hook: &str) -> &[LocalPath] {
        self.all().into_iter().find(|(name, _)| *name == hook).map_or(&[], |(_, files)| files)
    }
}

/// Reads each file once, and gives every host the lot.
pub fn load(inventory: &mut Inventory, findings: &mut Findings) {
    let mut loaded: BTreeMap<PathBuf, Option<Rc<Playbook>>> = BTreeMap::new();
    for host in inventory.hosts.values() {
        for (hook, files) in host.hooks.all() {
            for LocalPath(path) in files {
                if !path.is_file() {
                    let error = Diagnostic::new(format!("hooks.{hook}: there is no file {}", path.display()));
                    let error =
                        error.hint("name a playbook; a relative path starts at the inventory's folder");
                    findings.error(error.at(inventory.locate_setting(host, &["hooks", hook])));
                    continue;
                }
                let book =
                    loaded.entry(path.clone()).or_insert_with(|| Playbook::load(path, findings).map(Rc::new));
                book.iter().for_each(|book| check(book, hook, findings));
            }
        }
    }
    let loaded: Rc<BTreeMap<_, _>> =
        Rc::new(loaded.into_iter().filter_map(|(path, book)| Some((path, book?))).collect());
    inventory.hosts.values_mut().for_each(|host| host.hooks.loaded = loaded.clone());
}

fn check(book: &Playbook, hook: &str, findings: &mut Findings) {
    if book.settings.rolling.is_some() {
        let error = Diagnostic::new("a hook goes at the pace of the step that it is part of");
        findings.error(error.hint("drop `rolling`").at(book.location.clone()));
    }
    for entry in &book.entries {
        let is_guarded = entry.heading.only_if.is_some() || !entry.heading.on_change.is_empty();
        let (message, hint) = match entry.kind {
            _ if entry.is_reordered() => {
                ("a hook's tasks run in their order", "drop `after`, `after_all` and `after_lead`")
            }
            Kind::Drain(_) | Kind::Collect(_) => ("a hook can neither drain nor collect", "use `kprov run`"),
            Kind::Reboot(_)
                if hook.ends_with("reset") || ["after_join", "after_uncordon"].contains(&hook) =>
            {
                ("this hook cannot reboot", "use `kprov run`")
            }
            _ if hook.ends_with("prepare") && entry.kind.always_acts() && !is_guarded => (
                "as a hook of the preparation it would act in every `apply`",
                "give it `only_if` or `on_change`, or a command `unless` or `creates`",
            ),
            _ => continue,
        };
        findings.error(entry.mistake(message).hint(hint));
    }
}
