//! The tasks of `playbooks/`, which are embedded in the binary.

mod declared;
mod units;

use serde::Deserialize;

pub use self::declared::Declared;
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::facts::survey::Site;

/// In the order in which their tasks may refer to each other.
const PLAYBOOKS: [&str; 3] = [
    include_str!("../../playbooks/prepare.toml"),
    include_str!("../../playbooks/reconfigure.toml"),
    include_str!("../../playbooks/cluster.toml"),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Playbook {
    tasks: Vec<Task>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    pub name: String,
    #[serde(default)]
    tags: Vec<String>,
    #[serde(default)]
    pub hosts: Hosts,
    state: Option<State>,
    #[serde(default)]
    needs_every_control_plane: bool,
    #[serde(default)]
    pub after: Vec<String>,
    #[serde(default)]
    pub after_lead: Vec<String>,
    #[serde(default)]
    pub after_all: Vec<String>,
    /// A task with none only gathers others under one name.
    pub resource: Option<Declared>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hosts {
    #[default]
    All,
    ControlPlanes,
    Lead,
    /// All but the lead.
    Others,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum State {
    New,
    Member,
}

impl Task {
    pub fn is_for(&self, site: Site) -> bool {
        let has_role = match self.hosts {
            Hosts::All => true,
            Hosts::ControlPlanes => site.host.is_control_plane(),
            Hosts::Lead => site.is_lead(),
            Hosts::Others => !site.is_lead(),
        };
        let members = site.survey.control_plane_sites().filter(|plane| plane.facts.is_node());
        has_role
            && self.state.is_none_or(|state| (state == State::Member) == site.facts.is_node())
            && (!self.needs_every_control_plane || members.into_iter().all(|plane| plane.is_selected()))
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        [self.name.as_str()].into_iter().chain(self.tags.iter().map(String::as_str))
    }
}

pub fn tasks() -> Result<Vec<Task>> {
    let playbooks =
        PLAYBOOKS.iter().map(|text| toml::from_str::<Playbook>(text).context("a playbook is broken"));
    Ok(playbooks.collect::<Result<Vec<_>>>()?.into_iter().flat_map(|playbook| playbook.tasks).collect())
}

/// Leaves a resource only to the tasks that `--tags` and `--skip-tags` select. The others keep the order.
pub fn select(tasks: &mut [Task], only: &[String], skipped: &[String]) -> Result<()> {
    let known: indexmap::IndexSet<&str> =
        tasks.iter().filter(|task| task.resource.is_some()).flat_map(Task::names).collect();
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
