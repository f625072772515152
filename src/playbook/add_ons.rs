//! A task for each add-on, in the place of the one that stands for them all.

use std::rc::Rc;

use super::catalogue::Defaults;
use super::{Declared, Task};
use crate::addon::AddOn;
use crate::addon::manifest::Manifest;
use crate::addon::ownership::AddOns;
use crate::addon::record::AddOnRecord;
use crate::addon::release::HelmRelease;
use crate::addon::removal::Removal;
use crate::addon::requested::Removals;
use crate::diagnostic::{Diagnostic, Findings, Result};
use crate::facts::{Machine, Survey};
use crate::inventory::{Host, Inventory, Version, versions};
use crate::resource::Resource;

/// The name of the playbook's task, and the tag of those that replace it.
pub const ALL: &str = "addons";

#[derive(Debug)]
pub struct AddOnTask {
    name: String,
    all: Rc<AddOns>,
}

impl AddOnTask {
    pub fn on<'a>(&'a self, machine: Machine<'a>) -> Result<Box<dyn Resource + 'a>> {
        let all = &*self.all;
        Ok(match all.wanted.iter().find(|add_on| add_on.name == self.name) {
            Some(add_on) if add_on.is_chart() => Box::new(HelmRelease { machine, add_on, all }),
            Some(add_on) => Box::new(Manifest { machine, add_on, all }),
            None => {
                let record = AddOnRecord::read(machine.survey.view.as_deref(), &self.name)?;
                Box::new(Removal { machine, name: &self.name, record, all })
            }
        })
    }
}

/// Removals come last, when what replaces them is there.
pub fn insert(tasks: &mut Vec<Task>, add_ons: Vec<AddOn>, removals: &Removals) {
    let Some(place) = tasks.iter().position(|task| task.name == ALL) else { return };
    let all = Rc::new(AddOns { wanted: add_ons, removals: removals.clone() });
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
    let mut made: Vec<Task> = all.wanted.iter().map(|add_on| task(&add_on.name, needs(add_on))).collect();
    let names = |tasks: &[Task]| tasks.iter().map(|task| task.name.clone()).collect::<Vec<_>>();
    let installs = names(&made);
    made.extend(removals.remove_addons.iter().map(|name| task(name, installs.clone())));
    tasks[place].after.extend(names(&made));
    tasks.splice(place..place, made);
}

/// Leaves a resource only to the tasks of these entries of the catalogue. One entry may have several parts.
pub fn keep_only(tasks: &mut [Task], names: &[String]) {
    for task in tasks {
        if let Some(Declared::ClusterAddOn(add_on)) = &task.resource
            && !names.iter().any(|name| add_on.name.starts_with(name))
        {
            task.resource = None;
        }
    }
}

/// The inventory's add-ons as they would be on a blank cluster, not loaded.
pub fn of_blank_cluster(inventory: &Inventory) -> Result<Vec<AddOn>> {
    if inventory.addons.is_empty() && !inventory.has_charts() && !inventory.network.multus {
        return Ok(Vec::new());
    }
    super::wanted_add_ons(&Survey::offline(inventory, &[])?)
}

pub fn check_versions<'a>(
    inventory: &Inventory,
    add_ons: impl Iterator<Item = &'a AddOn>,
    findings: &mut Findings,
) {
    for add_on in add_ons.filter(|add_on| add_on.settings.is_from_catalogue()) {
        let Some(version) = Version::parse(&add_on.version) else { continue };
        let key = match inventory.network.plugin.add_on() == Some(&add_on.name) {
            true => "network.version".into(),
            false => format!("addons.{}.version", add_on.name),
        };
        let place = |found: Diagnostic| found.at(add_on.location.clone());
        versions::of(&add_on.name).judge(version, inventory.cluster.minor(), &key, place, findings);
    }
}

/// Where every node is tainted, the wait for such an add-on would run out after the cluster is built.
fn check_room(inventory: &Inventory, add_ons: &[AddOn], findings: &mut Findings) {
    let is_open = |host: &Host| {
        !host.is_dedicated_etcd()
            && host.lasting_taints().iter().all(|taint| taint.effect == "PreferNoSchedule")
    };
    if inventory.hosts.values().any(is_open) || inventory.has_self_joining_group() {
        return;
    }
    let needs_worker = |add_on: &&AddOn| {
        add_on.settings.is_from_catalogue()
            && Defaults::of(&add_on.name).is_ok_and(|defaults| defaults.needs_worker)
            && !add_on.values.to_string().contains("tolerations")
    };
    for add_on in add_ons.iter().filter(needs_worker) {
        let warning =
            Diagnostic::new(format!("{} has no node to run on, since every node is tainted", add_on.name));
        findings.warn(
            warning
                .at(add_on.location.clone())
                .hint("add a worker, or give a control plane the role `worker` too"),
        );
    }
}

/// Helm would wait in vain for the address of an Ingress controller's LoadBalancer Service.
fn check_load_balancer(inventory: &Inventory, add_ons: &[AddOn], findings: &mut Findings) {
    let has_addresses =
        !inventory.network.metallb.pools.is_empty() || inventory.cluster.cloud_provider.is_some();
    for (name, key) in [("traefik", "service"), ("ingress-nginx", "controller.service")] {
        let waits = |add_on: &&AddOn| {
            let service = key.split('.').fold(&add_on.values, |values, key| &values[key]);
            add_on.name == name
                && add_on.settings.is_from_catalogue()
                && add_on.settings.wait
                && service.is_null()
        };
        if let Some(controller) = add_ons.iter().find(waits).filter(|_| !has_addresses) {
            let warning = Diagnostic::new(format!(
                "nothing in the inventory gives {name}'s LoadBalancer Service an address"
            ));
            let hint = format!(
                "add MetalLB with network.metallb.pools, set its `values.{key}`, or set `wait = false`"
            );
            findings.warn(warning.at(controller.location.clone()).hint(hint));
        }
    }
}

pub fn check(inventory: &Inventory, findings: &mut Findings) {
    match of_blank_cluster(inventory) {
        Ok(add_ons) => {
            let is_pinned = |add_on: &&AddOn| add_on.settings.version.is_some();
            let has_no_release = |add_on: &&AddOn| {
                let (component, minor) = (versions::of(&add_on.name), inventory.cluster.minor());
                !component.can_work(component.default_for(minor), minor)
            };
            check_versions(
                inventory,
                add_ons.iter().filter(|one| is_pinned(one) || has_no_release(one)),
                findings,
            );
            check_room(inventory, &add_ons, findings);
            check_load_balancer(inventory, &add_ons, findings);
            crate::addon::check(add_ons, findings);
        }
        // Without a place, it only follows from a mistake that is reported already.
        Err(error) if error.location.is_none() && !findings.errors.is_empty() => {}
        Err(error) => findings.error(error),
    }
}
