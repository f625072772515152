//! Moving each setting to the widest layer that leaves every host its own value.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::settings::{self, Leaf, Path, Settings};
use super::topology::{Member, Topology};
use crate::document::items;
use crate::inventory::host::Role;

pub struct Layer {
    /// Such as `["roles", "worker"]`.
    pub name: Vec<String>,
    pub settings: Settings,
    /// Positions among the hosts.
    members: Vec<usize>,
}

/// The layers in the order in which kprov applies them.
pub fn spread(hosts: &IndexMap<String, Settings>, topology: &Topology) -> Vec<Layer> {
    let layer = |name: &[&str], has: &dyn Fn(&Member) -> bool| Layer {
        name: name.iter().map(|part| (*part).into()).collect(),
        settings: Settings::new(),
        members: topology
            .hosts
            .values()
            .enumerate()
            .filter(|(_, member)| has(member))
            .map(|(index, _)| index)
            .collect(),
    };
    let mut shared = vec![layer(&["all"], &|_| true)];
    shared
        .extend(Role::ALL.map(|role| layer(&["roles", role.name()], &|member| member.roles.contains(&role))));
    shared.extend(
        topology
            .groups
            .iter()
            .map(|group| layer(&["groups", group], &|member| member.groups.contains(group))),
    );
    shared.retain(|layer| !layer.members.is_empty());
    let mut own: Vec<Layer> = topology.hosts.iter().enumerate().map(own_layer).collect();

    for path in hosts.values().flat_map(Settings::keys).collect::<IndexSet<_>>() {
        let wanted: Vec<Option<&Leaf>> = hosts.values().map(|settings| settings.get(path)).collect();
        let mut key = Key { path, given: vec![None; wanted.len()], wanted };
        if !key.is_of_one_host() {
            key.share(&mut shared);
        }
        own.iter_mut().for_each(|layer| key.offer(layer));
    }
    for layer in &mut own {
        let name = layer.settings.shift_remove(&settings::path(settings::NODE_NAME));
        layer.name[1] =
            name.and_then(|name| name.value.as_str().map(String::from)).unwrap_or(layer.name[1].clone());
    }
    shared.into_iter().chain(own).collect()
}

fn own_layer((index, (name, member)): (usize, (&String, &Member))) -> Layer {
    let lists = [("roles", json!(member.roles)), ("groups", json!(member.groups))].into_iter();
    let leaves = lists
        .filter(|(_, list)| *list != json!([]))
        .map(|(key, value)| (settings::path(key), Leaf { value, origin: String::new() }));
    Layer { name: vec!["hosts".into(), name.clone()], settings: leaves.collect(), members: vec![index] }
}

/// One key, with what each host must end up with and what the layers so far give it.
struct Key<'a> {
    path: &'a Path,
    wanted: Vec<Option<&'a Leaf>>,
    given: Vec<Option<Value>>,
}

impl<'a> Key<'a> {
    fn is_of_one_host(&self) -> bool {
        [settings::NODE_NAME, "address", "secondary_address", "ssh.host"]
            .contains(&self.path.join(".").as_str())
    }

    fn share(&mut self, layers: &mut [Layer]) {
        let holders: Vec<usize> =
            (0..self.wanted.len()).filter(|host| self.wanted[*host].is_some()).collect();
        let mut values = self.wanted.iter().flatten().map(|leaf| &leaf.value);
        let is_uniform = values.next().is_some_and(|first| values.all(|value| value == first));
        match layers.iter_mut().find(|layer| is_uniform && layer.members == holders) {
            Some(exact) => self.offer(exact),
            None => layers.iter_mut().for_each(|layer| self.offer(layer)),
        }
    }

    /// Writes the key into the layer if that serves its hosts. A layer cannot unset, so all must want it.
    fn offer(&mut self, layer: &mut Layer) {
        let wanted = layer.members.iter().map(|host| Some((*host, self.wanted[*host]?)));
        let Some(wanted) = wanted.collect::<Option<Vec<_>>>() else { return };
        let gathers = settings::appends(self.path) && wanted.iter().all(|(_, leaf)| leaf.value.is_array());
        let Some(leaf) = (if gathers { self.next_items(&wanted) } else { self.commonest(&wanted) }) else {
            return;
        };
        for host in &layer.members {
            let so_far = self.given[*host].take().unwrap_or_default();
            self.given[*host] = Some(if gathers {
                items(&so_far).chain(items(&leaf.value)).cloned().collect()
            } else {
                leaf.value.clone()
            });
        }
        layer.settings.insert(self.path.clone(), leaf);
    }

    /// The items that every host's list goes on with.
    fn next_items(&self, wanted: &[(usize, &Leaf)]) -> Option<Leaf> {
        let missing = |(host, leaf): &(usize, &'_ Leaf)| -> Vec<Value> {
            items(&leaf.value).skip(self.given[*host].iter().flat_map(items).count()).cloned().collect()
        };
        let common = wanted.iter().map(missing).reduce(|left, right| {
            left.into_iter()
                .zip(right)
                .take_while(|(left, right)| left == right)
                .map(|(item, _)| item)
                .collect()
        });
        Some(Leaf {
            value: common.filter(|items| !items.is_empty())?.into(),
            origin: wanted.first()?.1.origin.clone(),
        })
    }

    /// The value that most hosts want, if it saves lines.
    fn commonest(&self, wanted: &[(usize, &Leaf)]) -> Option<Leaf> {
        let mut counts: IndexMap<&Value, (usize, &Leaf)> = IndexMap::new();
        wanted.iter().for_each(|(_, leaf)| counts.entry(&leaf.value).or_insert((0, leaf)).0 += 1);
        let (count, leaf) = counts.into_values().min_by_key(|(count, _)| Reverse(*count))?;
        let content =
            wanted.iter().filter(|(host, leaf)| self.given[*host].as_ref() == Some(&leaf.value)).count();
        (count > content + 1 || count == wanted.len() && count > content).then(|| leaf.clone())
    }
}
