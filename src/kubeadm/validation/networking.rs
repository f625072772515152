//! The CIDRs and the nodes' share of them, where an argument or a patch sets them in place of the keys.

use std::collections::BTreeMap;

use ipnet::IpNet;

use super::Review;
use crate::diagnostic::Location;
use crate::inventory::cidrs;
use crate::kubeadm::config::arguments::{self, NODE_PREFIX, node_prefix_flag};

/// `flags` are the controller manager's after all patches, and `place` tells where one is set.
pub(super) fn check(
    review: &mut Review,
    flags: &BTreeMap<String, String>,
    place: impl Fn(&Review, &str) -> Location,
) {
    let (inventory, patched) = (review.machine.inventory, review.patched);
    let names = [NODE_PREFIX, node_prefix_flag(false), node_prefix_flag(true)];
    let is_foreign = |name: &&str| {
        inventory.is_written(&["cluster", "controller_manager", "args", name])
            || flags.get(*name).map(String::as_str)
                != arguments::find(&patched.base["controllerManager"], name)
    };
    let patch = review.patch_of(&["networking.podSubnet", "networking.serviceSubnet"]);
    let of_flag = names.into_iter().find(is_foreign).map(|name| place(review, name));
    // The inventory's own rules have judged the keys.
    let Some(at) = patch.map(|patch| patch.location.clone()).or(of_flag) else { return };

    let mut read = |field: &str| {
        let text = patched.document["networking"][field].as_str().unwrap_or_default();
        let ranges = text.split(',').filter(|_| !text.is_empty()).map(|range| range.trim().parse().ok());
        let ranges =
            ranges.collect::<Option<Vec<IpNet>>>().filter(|all| all.is_empty() || cidrs::is_well_formed(all));
        if ranges.is_none() {
            let hint = "write one CIDR, or an IPv4 and an IPv6 CIDR with a comma between them";
            review.refuse(at.clone(), format!("kubeadm refuses `{text}` as {field}"), hint);
        }
        ranges.unwrap_or_default()
    };
    let (pods, services) = (read("podSubnet"), read("serviceSubnet"));
    let own_flag = |range: IpNet| node_prefix_flag(range.addr().is_ipv6());
    let bits = |text: Option<&str>, range| {
        text.map_or(cidrs::standard_node_prefix(range), |text| text.parse().unwrap_or(u8::MAX))
    };
    let prefix =
        |range| bits(flags.get(own_flag(range)).or(flags.get(NODE_PREFIX)).map(String::as_str), range);
    let allocates = flags.get("allocate-node-cidrs").is_none_or(|value| !value.starts_with(['f', 'F', '0']));
    let faults = cidrs::faults(&pods, &services, prefix, if allocates { inventory.hosts.len() } else { 0 });
    for range in pods.iter().copied().filter(|_| faults.is_empty()) {
        let judged = bits(arguments::find(&patched.document["controllerManager"], own_flag(range)), range);
        if cidrs::shares(range, judged).is_none() {
            let message = format!("kubeadm takes a node's share of {range} for a /{judged}, and refuses it");
            review.refuse(at.clone(), message, "set the size with network.node_prefix or node_prefix_ipv6");
        }
    }
    faults.into_iter().for_each(|fault| review.refuse(at.clone(), fault.message, fault.hint));

    let given: Vec<&str> = names.into_iter().filter(|name| flags.contains_key(*name)).collect();
    let is_misplaced = |name: &&&str| match **name {
        NODE_PREFIX => pods.len() > 1 || given.len() > 1,
        name => pods.iter().all(|range| own_flag(*range) != name),
    };
    if let Some(name) = given.iter().find(is_misplaced).filter(|_| allocates && !pods.is_empty()) {
        let message = format!(
            "kube-controller-manager would not start: --{name} does not fit the pod CIDRs, or its other flags"
        );
        review.refuse(at, message, "use only network.node_prefix and node_prefix_ipv6");
    }
}
