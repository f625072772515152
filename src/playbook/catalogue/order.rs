//! The order among add-ons that nobody has to write.

use std::collections::BTreeSet;

use crate::addon::AddOn;
use crate::inventory::Inventory;
use crate::inventory::values::Word;

/// The add-ons of these names, and all that they depend on.
fn with_dependencies(add_ons: &[AddOn], mut names: Vec<String>) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    while let Some(name) = names.pop() {
        let own = add_ons.iter().find(|add_on| add_on.name == name).filter(|_| found.insert(name.clone()));
        names.extend(own.iter().flat_map(|add_on| &add_on.settings.depends_on).map(ToString::to_string));
    }
    found
}

/// The first `network` of the add-ons are the pod network. Pods need that, and nodes that the cloud's controller has
/// initialised. Each of those two may need the other to become ready, so they are installed side by side.
pub fn add_implied_dependencies(inventory: &Inventory, add_ons: &mut [AddOn], network: usize) {
    let depend = |add_on: &mut AddOn, name: &str| {
        add_on.settings.depends_on.extend(Word::try_from(name.to_owned()).ok())
    };
    // Helm waits until an Ingress controller's Service has an address.
    for (controller, name) in
        [("traefik", "gateway-api"), ("traefik", "metallb-config"), ("ingress-nginx", "metallb-config")]
    {
        let exists = add_ons.iter().any(|one| one.name == name);
        let is_it = |one: &&mut AddOn| exists && one.name == controller && one.settings.is_from_catalogue();
        add_ons.iter_mut().filter(is_it).for_each(|add_on| depend(add_on, name));
    }
    let last = add_ons.iter().take(network).next_back().map(|add_on| add_on.name.clone());
    let controller = inventory.cluster.cloud_controller.iter().map(ToString::to_string);
    let foundations: Vec<String> = last
        .into_iter()
        .chain(controller)
        .filter(|name| add_ons.iter().any(|one| one.name == *name))
        .collect();
    let early = with_dependencies(add_ons, foundations.clone());
    for add_on in add_ons.iter_mut().filter(|add_on| !early.contains(&add_on.name)) {
        foundations.iter().for_each(|name| depend(add_on, name));
    }
}
