//! The resource that an operator's task is on a given host.

use std::rc::Rc;
use std::time::Duration;

use super::guarded::Guarded;
use super::{Names, Whom};
use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, paths};
use crate::inventory::playbook::kinds::{FileState, Kind};
use crate::inventory::playbook::{Entry, Playbook};
use crate::inventory::values::GoDuration;
use crate::kubeadm::tasks::{maintenance, turn};
use crate::resource::custom::command::{CollectResource, CommandResource, Shell};
use crate::resource::custom::{
    file::FileResource, mount::MountResource, package::PackageResource, service::ServiceResource, template,
};
use crate::resource::{Need, Resource, kernel};

const REBOOT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Debug)]
pub struct CustomTask {
    pub(super) book: Rc<Playbook>,
    pub(super) index: usize,
    /// For each of the playbook's tasks.
    pub(super) whom: Rc<[Whom]>,
    pub(super) among: Names,
}

/// Stands for a task in `graph`, which has neither the host's facts nor the playbook's secrets.
struct Drawn;

impl Resource for Drawn {
    fn need(&self, _: &Observation) -> Result<Need> {
        Ok(Need::Nothing)
    }
}

impl CustomTask {
    /// The playbook's tasks that concern the host.
    fn entries<'a>(&'a self, machine: Machine<'a>) -> impl Iterator<Item = (usize, &'a Entry)> {
        let can_drain = machine.facts.is_node() && !machine.host.is_dedicated_etcd();
        let entries = self.book.entries.iter().zip(&*self.whom).enumerate();
        entries.filter_map(move |(index, (entry, whom))| {
            (whom.includes(machine) && (can_drain || !matches!(entry.kind, Kind::Drain(_))))
                .then_some((index, entry))
        })
    }

    /// Sets the task's files on a host apart from those of other tasks.
    fn label(&self, entry: &Entry) -> String {
        format!("{}.{}", self.book.name, entry.heading.name)
    }

    pub fn on<'a>(&'a self, machine: Machine<'a>) -> Result<Option<Box<dyn Resource + 'a>>> {
        let own = self
            .among
            .contains(machine.name())
            .then(|| self.entries(machine).find(|(index, _)| *index == self.index));
        let Some((_, entry @ Entry { heading, .. })) = own.flatten() else { return Ok(None) };
        if machine.survey.is_offline {
            return Ok(Some(Box::new(Drawn)));
        }
        let shell = Shell::new(machine, &self.book.settings)?;
        let followers =
            self.entries(machine).filter(|(_, later)| later.heading.on_change.contains(&heading.name));
        Ok(Some(Box::new(Guarded {
            name: &heading.name,
            only_if: heading.only_if.as_ref().map(|code| shell.run(code)),
            note: (!heading.on_change.is_empty()).then(|| paths::pending(&self.label(entry))),
            followers: followers.map(|(_, later)| self.label(later)).collect(),
            has_guard: heading.only_if.is_some()
                || matches!(entry.kind, Kind::Command(_)) && !entry.kind.always_acts(),
            follows: heading.on_change.iter().map(|name| &**name).collect(),
            inner: self.resource(entry, machine, shell).map_err(|error| error.at(entry.location.clone()))?,
        })))
    }

    fn resource<'a>(
        &'a self,
        entry: &'a Entry,
        machine: Machine<'a>,
        shell: Shell,
    ) -> Result<Box<dyn Resource + 'a>> {
        let name = &entry.heading.name;
        Ok(match &entry.kind {
            Kind::File(file) => Box::new(FileResource {
                path: &file.path,
                state: file.state,
                content: match &file.source {
                    Some(source) => source.0.clone(),
                    None => file.content.as_deref().unwrap_or_default().as_bytes().into(),
                },
                mode: &file.mode,
                owners: [&file.owner, &file.group],
                is_secret: file.secret,
            }),
            Kind::Template(file) => {
                let (text, has_secret) = template::render(file.text(), machine, &self.book.settings)?;
                Box::new(FileResource {
                    path: &file.path,
                    state: FileState::Present,
                    content: text.into_bytes().into(),
                    mode: &file.mode,
                    owners: [&file.owner, &file.group],
                    is_secret: file.secret || has_secret,
                })
            }
            Kind::Package(package) => Box::new(PackageResource::new(machine, package)?),
            Kind::Service(service) => Box::new(ServiceResource(machine, service)),
            Kind::Sysctl(sysctl) => Box::new(kernel::Sysctls::labelled(&self.label(entry), &sysctl.values)),
            Kind::Module(module) => Box::new(kernel::Modules::labelled(&self.label(entry), &module.names)),
            Kind::Mount(mount) => Box::new(MountResource(mount)),
            Kind::Command(wanted) => Box::new(CommandResource { name, wanted, shell }),
            Kind::Collect(collect) => Box::new(CollectResource { name, script: shell.run(&collect.run) }),
            Kind::Drain(_) => Box::new(turn::Drain(machine, turn::Purpose::Playbook)),
            Kind::Reboot(reboot) => Box::new(maintenance::Reboot(
                machine,
                reboot.timeout.as_ref().map_or(REBOOT_TIMEOUT, GoDuration::get),
            )),
        })
    }
}
