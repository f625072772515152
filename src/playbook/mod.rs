//! The tasks of `playbooks/`, which are embedded in the binary.

pub mod add_ons;
mod catalogue;
pub mod custom;
#[cfg(test)]
mod decision_tests;
mod declared;
mod optional;
mod template;
mod units;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde::Deserialize;

pub use self::catalogue::wanted as wanted_add_ons;
pub use self::declared::{Declared, boxed};
use crate::diagnostic::{Context, Diagnostic, Findings, Result};
use crate::facts::Machine;
use crate::inventory::Inventory;
use crate::kubeadm::{self, version};
use crate::resource::{Change, Resource, Unconditional};

/// In the order in which their tasks may refer to each other.
const PLAYBOOKS: [&str; 7] = [
    include_str!("../../playbooks/prepare.toml"),
    include_str!("../../playbooks/repair.toml"),
    include_str!("../../playbooks/etcd.toml"),
    include_str!("../../playbooks/upgrade.toml"),
    include_str!("../../playbooks/turn.toml"),
    include_str!("../../playbooks/reconfigure.toml"),
    include_str!("../../playbooks/cluster.toml"),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BuiltInPlaybook {
    /// For the tasks that name none.
    hosts: Option<Hosts>,
    /// The tasks are run for each of these in turn.
    #[serde(default)]
    waves: Vec<Hosts>,
    tasks: Vec<Task>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    pub name: String,
    #[serde(default)]
    tags: Vec<String>,
    hosts: Option<Hosts>,
    state: Option<State>,
    upgrading: Option<bool>,
    /// Only for hosts that are due for an upgrade, or have yet to settle after one.
    #[serde(default)]
    settling: bool,
    /// Whether it is for a worker that stays behind on the way across several minors. By default it is not.
    staying: Option<Staying>,
    pub turn: Option<Turn>,
    /// `false` leaves it out of user-data.
    pub at_boot: Option<bool>,
    #[serde(default)]
    needs_every_control_plane: bool,
    #[serde(default)]
    pub after: Vec<String>,
    #[serde(default)]
    pub after_lead: Vec<String>,
    #[serde(default)]
    pub after_all: Vec<String>,
    /// Like `after_all`, but nothing goes on if that task fails or is held back on any host that it is for.
    pub barrier: Option<String>,
    /// It edits objects that a backup holds, so a restore leaves it to the next `apply`.
    #[serde(default)]
    pub edits_objects: bool,
    /// If set, the task is for these hosts alone.
    #[serde(skip)]
    pub only: Option<Rc<BTreeSet<String>>>,
    /// A task with none only gathers others under one name.
    pub resource: Option<Declared>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Hosts {
    All,
    Nodes,
    ControlPlanes,
    Lead,
    OtherControlPlanes,
    OtherNodes,
    Workers,
    Etcd,
    FirstEtcd,
    OtherEtcd,
    OwnEtcd,
    StackedEtcd,
    EtcdWithoutApi,
    ControlPlanesAndEtcd,
}

/// A task's place in the stretch for which its host holds a rolling slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Turn {
    First,
    Within,
    Last,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Staying {
    Also,
    Only,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum State {
    New,
    Member,
    /// New, or joined by a run that did not get to its end.
    Unfinished,
    Finished,
}

impl Task {
    /// A task that a command brings with it. `resource` gives `None` for a host that the task is not for.
    pub fn of_command(
        name: &str,
        resource: impl for<'a> Fn(Machine<'a>) -> Result<Option<Box<dyn Resource + 'a>>> + 'static,
    ) -> Self {
        Self { name: name.into(), resource: Some(Declared::OfCommand(Box::new(resource))), ..Self::default() }
    }

    /// A task that is one change on each of these hosts, whatever they are like.
    pub fn fixed<'a>(name: &str, changes: impl IntoIterator<Item = (&'a str, Change)>) -> Self {
        let changes: BTreeMap<String, Change> =
            changes.into_iter().map(|(host, change)| (host.into(), change)).collect();
        Self::of_command(name, move |machine| {
            Ok(changes.get(machine.name()).cloned().map(Unconditional).map(boxed))
        })
    }

    pub fn is_for(&self, machine: Machine) -> bool {
        let (host, is_first_etcd) = (machine.host, || {
            machine.survey.first_etcd().is_some_and(|first| first.name() == machine.name())
        });
        let has_own_etcd = || machine.inventory.holds_etcd(host) && !machine.inventory.has_stacked_etcd();
        let has_role = match self.hosts.unwrap_or(Hosts::All) {
            Hosts::All => true,
            Hosts::Nodes => !host.is_dedicated_etcd(),
            Hosts::ControlPlanes => host.is_control_plane(),
            Hosts::Lead => machine.is_lead(),
            Hosts::OtherControlPlanes => host.is_control_plane() && !machine.is_lead(),
            Hosts::OtherNodes => !host.is_dedicated_etcd() && !machine.is_lead(),
            Hosts::Workers => host.is_worker(),
            Hosts::Etcd => host.is_dedicated_etcd(),
            Hosts::FirstEtcd => is_first_etcd(),
            Hosts::OtherEtcd => has_own_etcd() && !is_first_etcd(),
            Hosts::OwnEtcd => has_own_etcd(),
            Hosts::EtcdWithoutApi => host.has_etcd_role() && !host.is_control_plane(),
            Hosts::StackedEtcd => machine.holds_etcd() && machine.inventory.has_stacked_etcd(),
            Hosts::ControlPlanesAndEtcd => machine.holds_cluster_state(),
        };
        let members = machine.survey.control_plane_machines().filter(|plane| plane.facts.is_node());
        has_role
            && self.only.as_ref().is_none_or(|names| names.contains(machine.name()))
            && self.state.is_none_or(|state| match state {
                State::New => !machine.facts.is_node(),
                State::Member => machine.facts.is_node(),
                State::Unfinished => !machine.is_provisioned(),
                State::Finished => machine.is_provisioned(),
            })
            && self.upgrading.is_none_or(|wanted| wanted == version::is_upgrading(machine))
            && (!self.settling || machine.is_settling() || version::is_upgrading(machine))
            && match version::stays_behind(machine) {
                true => self.staying.is_some(),
                false => self.staying != Some(Staying::Only),
            }
            && (!self.needs_every_control_plane || members.into_iter().all(|plane| plane.is_selected()))
    }

    fn without_resource(&self) -> Self {
        let (name, tags) = (self.name.clone(), self.tags.clone());
        let [after, after_lead, after_all] = [&self.after, &self.after_lead, &self.after_all].map(Vec::clone);
        Self {
            name,
            tags,
            after,
            after_lead,
            after_all,
            resource: None,
            barrier: self.barrier.clone(),
            only: self.only.clone(),
            ..*self
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        [self.name.as_str()].into_iter().chain(self.tags.iter().map(String::as_str))
    }
}

/// Puts the stages one after the other. A stage of one task must succeed on every host before the next begins.
/// Of a longer one, a worker's failure holds back only that worker.
pub fn in_stages(stages: impl IntoIterator<Item = Vec<Task>>) -> Vec<Task> {
    let mut tasks: Vec<Task> = Vec::new();
    for mut stage in stages {
        let previous = tasks.last().map(|task| task.name.clone());
        for task in stage.iter_mut().filter(|task| task.after.is_empty()) {
            task.barrier = previous.clone();
            task.after.extend(previous.clone());
        }
        let after: Vec<String> = stage.iter().map(|task| task.name.clone()).collect();
        let end = (after.len() > 1).then(|| Task { name: "end of stage".into(), after, ..Task::default() });
        tasks.extend(stage.into_iter().chain(end));
    }
    tasks
}

/// The mistakes in an inventory that show only when its tasks and their files are built.
pub fn check(inventory: &Inventory, findings: &mut Findings) {
    custom::hooks::check(inventory, findings);
    kubeadm::check(inventory, findings);
    add_ons::check(inventory, findings);
}

pub fn tasks() -> Result<Vec<Task>> {
    tasks_of(&PLAYBOOKS)
}

/// Those that make a server ready for kubeadm. The last of them comes after all the others.
pub fn preparation() -> Result<Vec<Task>> {
    tasks_of(&PLAYBOOKS[..1])
}

/// They follow all others, in a run that moves the endpoint.
pub fn endpoint_move() -> Result<Vec<Task>> {
    tasks_of(&[include_str!("../../playbooks/move-endpoint.toml")])
}

fn tasks_of(playbooks: &[&str]) -> Result<Vec<Task>> {
    let mut tasks = Vec::new();
    for text in playbooks {
        let parse = || toml::from_str::<BuiltInPlaybook>(text).context("a playbook is broken");
        let BuiltInPlaybook { hosts, waves, .. } = parse()?;
        for wave in if waves.is_empty() { vec![hosts] } else { waves.into_iter().map(Some).collect() } {
            tasks.extend(parse()?.tasks.into_iter().map(|task| Task { hosts: task.hosts.or(wave), ..task }));
        }
    }
    Ok(tasks)
}

/// Leaves a resource only to the tasks that `--tags` and `--skip-tags` select. The others keep the order.
pub fn select(tasks: &mut [Task], only: &[String], skipped: &[String]) -> Result<()> {
    let known: indexmap::IndexSet<&str> = tasks
        .iter()
        .filter(|task| task.resource.is_some() || task.name == add_ons::ALL)
        .flat_map(Task::names)
        .collect();
    if let Some(unknown) = only.iter().chain(skipped).find(|tag| !known.contains(tag.as_str())) {
        return Err(
            Diagnostic::new(format!("no task has the name or tag `{unknown}`")).suggest(unknown, known)
        );
    }
    for task in tasks {
        let is_in = |tags: &[String]| task.names().any(|name| tags.iter().any(|tag| tag == name));
        if is_in(skipped) || !only.is_empty() && !is_in(only) {
            task.resource = None;
        }
    }
    Ok(())
}
