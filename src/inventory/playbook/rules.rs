//! The mistakes in a playbook that no single value shows.

use super::kinds::{FileState, Kind, MountState, PackageState};
use super::{Entry, Playbook};
use crate::diagnostic::{Diagnostic, Findings};
use crate::document::jinja;

impl Entry {
    pub fn mistake(&self, message: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::new(format!("task {}: {message}", self.heading.name)).at(self.location.clone())
    }

    /// Whether it has an order of its own, and does not just follow the task before it.
    pub fn is_reordered(&self) -> bool {
        let heading = &self.heading;
        heading.after.is_some() || !heading.after_all.is_empty() || !heading.after_lead.is_empty()
    }
}

pub fn check(book: &Playbook, findings: &mut Findings) {
    if book.entries.is_empty() {
        let error = Diagnostic::new("the playbook has no tasks").hint("add a [[tasks]] table");
        findings.error(error.at(book.location.clone()));
    }
    for name in book.settings.vars.keys().filter(|name| book.settings.secrets.contains_key(name)) {
        let error = Diagnostic::new(format!("{name} is both in vars and in secrets")).hint("keep one");
        findings.error(error.at(book.location.clone()));
    }
    let (mut earlier, is_rolling) = (indexmap::IndexSet::new(), book.is_rolling());
    for entry in &book.entries {
        let heading = &entry.heading;
        let named =
            [&heading.on_change, &heading.after_all, &heading.after_lead].into_iter().chain(&heading.after);
        for name in named.flatten().filter(|name| !earlier.contains(&***name)) {
            findings.error(
                entry.mistake(format!("no earlier task is named {name}")).suggest(name, earlier.clone()),
            );
        }
        if !earlier.insert(&*heading.name) {
            findings.error(entry.mistake("an earlier task has this name").hint("rename one of them"));
        }
        if is_rolling && entry.is_reordered() {
            let error =
                entry.mistake("in a rolling playbook each host goes through the tasks in their order");
            findings.error(error.hint("drop `after`, `after_all` and `after_lead`"));
        }
        if let Some((message, hint)) = flaw(&entry.kind) {
            findings.error(entry.mistake(message).hint(hint));
        }
        if let Kind::Template(template) = &entry.kind
            && let Err(error) = jinja::check_source(template.text()).and_then(|()| {
                jinja::environment().template_from_named_str("template", template.text()).map(drop)
            })
        {
            findings.error(entry.mistake("the template is not valid Jinja").caused_by(error));
        }
    }
}

fn flaw(kind: &Kind) -> Option<(&'static str, &'static str)> {
    const ONE_SOURCE: (&str, &str) = ("a file needs either `content` or `source`", "keep one of them");
    Some(match kind {
        Kind::File(file) => {
            let sources = usize::from(file.content.is_some()) + usize::from(file.source.is_some());
            let has_attributes = file.mode.is_some() || file.owner.is_some() || file.group.is_some();
            match file.state {
                FileState::Present if sources != 1 => ONE_SOURCE,
                FileState::Directory if file.secret => ("a folder has no content to hide", "drop `secret`"),
                FileState::Directory | FileState::Absent if sources > 0 => {
                    ("only a file has content", "drop it, or `state`")
                }
                FileState::Absent if has_attributes => ("an absent file has no mode or owner", "drop them"),
                _ => return None,
            }
        }
        Kind::Template(template) if template.content.is_some() == template.source.is_some() => ONE_SOURCE,
        Kind::Package(package) if package.names.is_empty() && package.state != PackageState::Latest => {
            ("no package is named", "set `names`; only state = \"latest\" does without")
        }
        Kind::Service(service) if service.state.is_none() && service.enabled.is_none() => {
            ("nothing is asked of the service", "set `state` or `enabled`")
        }
        Kind::Sysctl(sysctl) if sysctl.values.values().any(|value| !value.is_one_line()) => {
            ("a kernel parameter's value is not one line of text", "write one")
        }
        Kind::Mount(mount) => match (mount.state, mount.source.is_some(), mount.kind.is_some()) {
            (MountState::Mounted, true, true) => return None,
            (MountState::Mounted, ..) => ("a mount needs `source` and `type`", "set them as in fstab"),
            (MountState::Absent, false, false) if mount.options.is_none() => return None,
            (MountState::Absent, ..) => ("an absent mount has only a `path`", "drop the rest"),
        },
        _ => return None,
    })
}
