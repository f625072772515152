//! A task for each add-on, in the place of the one that stands for them all.

use std::rc::Rc;

use super::{Declared, Task};
use crate::addon::AddOn;
use crate::addon::manifest::Manifest;
use crate::addon::record::AddOnRecord;
use crate::addon::release::HelmRelease;
use crate::addon::removal::{Removal, Removals};
use crate::diagnostic::{Findings, Result};
use crate::facts::survey::{Machine, Survey};
use crate::inventory::Inventory;
use crate::resource::Resource;

/// The name of the playbook's task, and the tag of those that replace it.
pub const ALL: &str = "addons";

#[derive(Debug)]
pub struct AddOnTask {
    name: String,
    all: Rc<(Vec<AddOn>, Removals)>,
}

impl AddOnTask {
    pub fn on<'a>(&'a self, machine: Machine<'a>) -> Result<Box<dyn Resource + 'a>> {
        let (all, removals) = &*self.all;
        Ok(match all.iter().find(|add_on| add_on.name == self.name) {
            Some(add_on) if add_on.is_chart() => Box::new(HelmRelease { machine, add_on }),
            Some(add_on) => Box::new(Manifest { machine, add_on, all }),
            None => {
                let record = AddOnRecord::read(machine.survey.view.as_deref(), &self.name)?;
                Box::new(Removal { machine, name: &self.name, record, removals, wanted: all })
            }
        })
    }
}

/// Removals come last, when what replaces them is there.
pub fn insert(tasks: &mut Vec<Task>, add_ons: Vec<AddOn>, removals: &Removals) {
    let Some(place) = tasks.iter().position(|task| task.name == ALL) else { return };
    let all = Rc::new((add_ons, removals.clone()));
    let model = &tasks[place];
    let task = |name: &str, after: Vec<String>| Task {
        name: AddOn::task_name(name),
        tags: vec![ALL.into(), name.into()],
        after: [model.after.clone(), after].concat(),
        resource: Some(Declared::ClusterAddOn(AddOnTask { name: name.into(), all: all.clone() })),
        ..model.without_resource()
    };
    let needs =
        |add_on: &AddOn| add_on.settings.depends_on.iter().map(|name| AddOn::task_name(name)).collect();
    let mut made: Vec<Task> = all.0.iter().map(|add_on| task(&add_on.name, needs(add_on))).collect();
    let names = |tasks: &[Task]| tasks.iter().map(|task| task.name.clone()).collect::<Vec<_>>();
    let installs = names(&made);
    made.extend(removals.remove_addons.iter().map(|name| task(name, installs.clone())));
    tasks[place].after.extend(names(&made));
    tasks.splice(place..place, made);
}

/// The inventory's add-ons as they would be on a blank cluster, not loaded.
pub fn of_blank_cluster(inventory: &Inventory) -> Result<Vec<AddOn>> {
    if inventory.addons.is_empty() && !inventory.has_charts() && !inventory.network.multus {
        return Ok(Vec::new());
    }
    super::wanted_add_ons(&Survey::offline(inventory, &[])?)
}

pub fn check(inventory: &Inventory, findings: &mut Findings) {
    match of_blank_cluster(inventory) {
        Ok(add_ons) => crate::addon::check(add_ons, findings),
        // Without a place, it only follows from a mistake that is reported already.
        Err(error) if error.location.is_none() && !findings.errors.is_empty() => {}
        Err(error) => findings.error(error),
    }
}
