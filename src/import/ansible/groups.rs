//! Hosts, groups, and which of a variable's definitions each host gets.

use std::path::PathBuf;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::node::{Content, Definition, Place, Variables, YamlNode};
use super::ranges;
use crate::diagnostic::{Diagnostic, Result};
use crate::limits::{self, MAX_DEPTH, MAX_ENTRIES, MAX_HOSTS, VALUE_BYTES};

pub const ALL: &str = "all";
pub const UNGROUPED: &str = "ungrouped";
pub const PRIORITY: &str = "ansible_group_priority";

#[derive(Debug, Default)]
pub struct Sources {
    /// From the inventory file itself.
    pub inline: Variables,
    /// From `group_vars` or `host_vars`.
    pub files: Variables,
}

#[derive(Debug, Default)]
pub struct Group {
    pub hosts: IndexSet<String>,
    pub children: IndexSet<String>,
    pub variables: Sources,
    /// Its own hosts and then its descendants'. This and `depth` are filled in by `settle`.
    pub members: IndexSet<String>,
    depth: usize,
    priority: Option<i64>,
}

#[derive(Debug)]
pub struct Host {
    pub place: Place,
    pub variables: Sources,
}

#[derive(Debug, Default)]
pub struct Inventory {
    pub folder: PathBuf,
    pub hosts: IndexMap<String, Host>,
    pub groups: IndexMap<String, Group>,
    pub extra: Variables,
    /// Every one that was read, whether or not a host gets it.
    pub definitions: Vec<Arc<Definition>>,
    /// Roughly the memory of what was read, with the ranges expanded.
    bytes: usize,
}

/// Of a copy of the list, which shares the values.
fn bytes_of(variables: &Variables) -> usize {
    variables.keys().map(|name| VALUE_BYTES + name.len()).sum()
}

impl Inventory {
    pub fn group(&mut self, name: &str) -> &mut Group {
        self.groups.entry(name.into()).or_default()
    }

    pub fn members(&self, group: &str) -> impl Iterator<Item = &String> {
        self.groups.get(group).into_iter().flat_map(|group| &group.members)
    }

    pub fn is_in(&self, host: &str, group: &str) -> bool {
        self.groups.get(group).is_some_and(|group| group.members.contains(host))
    }

    /// Records definitions that stand in `file`.
    pub fn define(
        &mut self,
        entries: impl IntoIterator<Item = (String, YamlNode)>,
        file: &Place,
    ) -> Variables {
        let define = |(name, node): (String, YamlNode)| {
            let definition =
                Arc::new(Definition { name: name.clone(), place: file.on_line(node.line), node });
            self.definitions.push(definition.clone());
            (name, definition)
        };
        entries.into_iter().map(define).collect()
    }

    pub fn set_on_group(&mut self, name: &str, variables: Variables) -> Result<()> {
        let group = self.group(name);
        for (key, definition) in variables {
            if key != PRIORITY {
                group.variables.inline.insert(key, definition);
                continue;
            }
            let number = match &definition.node.content {
                Content::Scalar(value) => value.as_i64().or_else(|| value.as_str()?.parse().ok()),
                _ => None,
            };
            group.priority =
                Some(number.ok_or_else(|| definition.place.error(format!("{key} is not a number")))?);
        }
        Ok(())
    }

    pub fn add_hosts(
        &mut self,
        pattern: &str,
        group: &str,
        variables: &Variables,
        place: &Place,
    ) -> Result<()> {
        let (names, port) = ranges::expand(pattern).map_err(|error| error.at(place.location()))?;
        self.bytes += names.len() * (VALUE_BYTES + pattern.len() + bytes_of(variables));
        limits::check_bytes_of_all_hosts(self.bytes).map_err(|error| error.at(place.location()))?;
        let port = self
            .define(port.map(|port| ("ansible_port".into(), YamlNode::of(port.into(), place.line))), place);
        for name in names {
            // Only a host's first mention can give its port.
            let new = || Host {
                place: place.clone(),
                variables: Sources { inline: port.clone(), ..Sources::default() },
            };
            self.hosts.entry(name.clone()).or_insert_with(new).variables.inline.extend(variables.clone());
            self.group(group).hosts.insert(name);
        }
        if self.hosts.len() > MAX_HOSTS {
            return Err(ranges::too_many_hosts().at(place.location()));
        }
        Ok(())
    }

    pub fn add_child(&mut self, parent: &str, child: &str) {
        self.group(child);
        self.group(parent).children.insert(child.into());
    }

    /// Works out each group's depth and members.
    pub fn settle(&mut self) -> Result<()> {
        if self.groups.len() > MAX_ENTRIES {
            return Err(limits::past(format!("more groups than the limit of {MAX_ENTRIES}")));
        }
        let named = self.groups.iter().filter(|(name, _)| ![ALL, UNGROUPED].contains(&name.as_str()));
        let grouped: IndexSet<&String> = named.flat_map(|(_, group)| &group.hosts).collect();
        let loose = self.hosts.keys().filter(|host| !grouped.contains(host)).cloned().collect();
        self.group(UNGROUPED).hosts = loose;
        self.group(ALL).hosts = self.hosts.keys().cloned().collect();

        let mut level: IndexSet<String> = self.groups.keys().filter(|name| *name != ALL).cloned().collect();
        for depth in 1..=MAX_DEPTH {
            level.iter().for_each(|name| self.group(name).depth = depth);
            level = level
                .iter()
                .filter_map(|name| self.groups.get(name))
                .flat_map(|group| group.children.clone())
                .collect();
        }
        if let Some(name) = level.first() {
            return Err(Diagnostic::new(format!(
                "group {name} is inside itself, or more than {MAX_DEPTH} groups deep"
            ))
            .hint("look for a loop among the groups' children"));
        }
        let mut bytes = self.bytes;
        for index in 0..self.groups.len() {
            self.groups[index].members = self.hosts_below(&self.groups[index]);
            bytes += self.groups[index].members.iter().map(|host| VALUE_BYTES + host.len()).sum::<usize>();
            limits::check_bytes_of_all_hosts(bytes)?;
        }
        Ok(())
    }

    /// Comes before each host is given its groups' variables.
    pub fn check_size(&self) -> Result<()> {
        let spread = |Group { members, variables, .. }: &Group| {
            members.len() * (bytes_of(&variables.inline) + bytes_of(&variables.files))
        };
        let of_groups: usize = self.groups.values().map(spread).sum();
        limits::check_bytes_of_all_hosts(self.bytes + of_groups + self.hosts.len() * bytes_of(&self.extra))
    }

    fn hosts_below(&self, group: &Group) -> IndexSet<String> {
        let (mut hosts, mut found, mut next) = (group.hosts.clone(), group.children.clone(), 0);
        while let Some(child) = found.get_index(next).and_then(|name| self.groups.get(name)) {
            hosts.extend(child.hosts.iter().cloned());
            found.extend(child.children.iter().cloned());
            next += 1;
        }
        hosts
    }

    /// Weakest first.
    pub fn groups_of(&self, host: &str) -> Vec<(&String, &Group)> {
        let mut groups: Vec<_> =
            self.groups.iter().filter(|(_, group)| group.members.contains(host)).collect();
        groups.sort_by_key(|(name, group)| (group.depth, group.priority.unwrap_or(1), *name));
        groups
    }

    /// The definition that wins, for each variable that reaches the host.
    pub fn variables_of(&self, host: &str) -> Variables {
        let groups = self.groups_of(host);
        let inline = groups.iter().map(|(_, group)| &group.variables.inline);
        let files = groups.iter().map(|(_, group)| &group.variables.files);
        let own =
            self.hosts.get(host).into_iter().flat_map(|host| [&host.variables.inline, &host.variables.files]);
        inline.chain(files).chain(own).chain([&self.extra]).flat_map(Variables::clone).collect()
    }
}
