use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;
use std::path::Path;

use super::mistake;
use crate::diagnostic::{Diagnostic, Findings, nearest};
use crate::inventory::host::{CONTAINERD_ROOT, ContainerRuntime, Host, KUBELET_ROOT, Role};
use crate::inventory::local::Secret;
use crate::inventory::patch::Target;
use crate::inventory::values::Name;
use crate::inventory::{Inventory, MAX_ERRORS, TomlNode, vocabulary};

pub fn check(inventory: &Inventory, findings: &mut Findings) {
    if inventory.control_planes().next().is_none() {
        let hint = "give one host roles = [\"control-plane\"]";
        findings.error(mistake(inventory.locate(&["hosts"]), "the cluster has no control plane", hint));
    }
    check_layer_names(inventory, findings);
    let (mut owners, mut provider_ids) = (HashMap::new(), BTreeMap::new());
    for host in inventory.hosts.values() {
        if findings.errors.len() >= MAX_ERRORS {
            return;
        }
        check_identity(inventory, host, findings);
        check_settings(inventory, host, findings);
        check_users(inventory, host, findings);
        super::sources::check(inventory, host, findings);
        super::pins::check(inventory, host, findings);
        check_patches(inventory, host, findings);
        check_data_dirs(inventory, host, findings);
        if let Some(id) = &host.provider_id {
            let at = || inventory.locate(&["hosts", &host.name, "provider_id"]);
            if let Some(other) = provider_ids.insert(id, &host.name) {
                findings.error(mistake(
                    at(),
                    format!("{} and {other} have the same provider_id", host.name),
                    "give each its own",
                ));
            }
            if host.is_dedicated_etcd() {
                findings.error(mistake(
                    at(),
                    "provider_id has no effect on a host that is no node",
                    "remove it",
                ));
            }
        }
        for (key, address) in [("address", host.address), ("secondary_address", host.secondary_address)] {
            let Some(address) = address.map(|address| address.0) else { continue };
            let at = || inventory.locate(&["hosts", &host.name, key]);
            if let Some(other) = owners.insert(address, &host.name) {
                let message = format!("duplicate address: {} and {other} both have {address}", host.name);
                findings.error(mistake(
                    at(),
                    message,
                    "give each host its own; only `ssh.host` may be shared",
                ));
            }
            let network = &inventory.network;
            for range in
                network.pod_ranges().chain(network.service_ranges()).filter(|range| range.contains(&address))
            {
                let message =
                    format!("{}'s address {address} overlaps the cluster's CIDR {range}", host.name);
                findings.error(mistake(
                    at(),
                    message,
                    "move network.pod_subnets or service_subnets off the hosts",
                ));
            }
        }
    }
}

fn check_layer_names(inventory: &Inventory, findings: &mut Findings) {
    let names_of = |kind: &str| {
        inventory.tree.get(&[kind]).into_iter().flat_map(TomlNode::entries).map(|(name, _)| name.as_str())
    };
    let roles = Role::ALL.map(Role::name);
    for role in names_of("roles").filter(|role| !roles.contains(role)) {
        let error =
            vocabulary::suggest_value(Diagnostic::new(format!("roles.{role}: unknown role")), role, &roles);
        findings.error(error.at(inventory.locate(&["roles", role])));
    }
    let defined: Vec<&str> = names_of("groups").collect();
    let mut used = HashSet::new();
    for host in inventory.hosts.values() {
        for group in &host.groups {
            if !used.insert(&**group) || defined.contains(&&**group) {
                continue;
            }
            let at = inventory.locate(&["hosts", &host.name, "groups", group]);
            let message = format!("there is no [groups.{group}] table");
            let plain = format!("add an empty [groups.{group}] if the group is only for --limit");
            match nearest(group, defined.iter().copied()) {
                Some(meant) => {
                    findings.error(mistake(at, message, format!("did you mean `{meant}`? Else {plain}")))
                }
                None => findings.warn(mistake(at, message, plain)),
            }
        }
    }
    let joins_itself = |group: &str| {
        inventory.tree.get(&["groups", group, "self_joining"]).is_some_and(|node| node.to_json() == true)
    };
    for group in defined.into_iter().filter(|group| !used.contains(group) && !joins_itself(group)) {
        let message = format!("no host is in group {group}, so its settings have no effect");
        findings.warn(mistake(
            inventory.locate(&["groups", group]),
            message,
            "list it in a host's `groups`, or set self_joining = true if it is for `kprov user-data`",
        ));
    }
}

fn check_identity(inventory: &Inventory, host: &Host, findings: &mut Findings) {
    let name = &host.name;
    let at = |key: &str| inventory.locate(&["hosts", name, key]);
    let is_written = |path: &[&str]| inventory.is_written(&[&["hosts", name], path].concat());
    if Name::try_from(name.clone()).is_err() || name.len() > 63 {
        let hint = "use at most 63 lower-case letters, digits, `-` and `.`, as in `worker-1`";
        findings.error(mistake(at(""), format!("`{name}` is not a valid node name"), hint));
    }
    if host.ssh.host.is_none() && !is_written(&["address"]) && !is_written(&["ssh", "host"]) {
        findings.error(mistake(at(""), format!("{name} has no address"), "set `address`, or `ssh.host`"));
    }
    if host.roles.is_empty() && !is_written(&["roles", "0"]) {
        findings.error(mistake(at("roles"), format!("{name} has no role"), "set roles = [\"worker\"]"));
    }
    let is_unroutable = |address: IpAddr| match address {
        _ if address.is_unspecified() || address.is_multicast() => true,
        IpAddr::V4(address) => address.is_link_local() || address.is_broadcast(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    if let Some(address) = host.address.filter(|address| host.is_control_plane() && is_unroutable(address.0))
    {
        let message = format!("kubeadm refuses {} as the address of an API server", address.0);
        findings.error(mistake(at("address"), message, "use one by which the other hosts reach it"));
    }
    let families: Vec<bool> =
        inventory.network.service_ranges().map(|range| range.addr().is_ipv6()).collect();
    for (position, (key, address)) in
        [("address", host.address), ("secondary_address", host.secondary_address)].into_iter().enumerate()
    {
        if !families.is_empty()
            && address.is_some_and(|address| families.get(position) != Some(&address.0.is_ipv6()))
        {
            let message =
                format!("{name}'s {key} is not of the IP family that the network has in that place");
            let hint =
                "`address` follows the first of network.service_subnets, `secondary_address` the second";
            findings.error(mistake(at(key), message, hint));
        }
    }
}

fn check_settings(inventory: &Inventory, host: &Host, findings: &mut Findings) {
    let mut refuse = |path: &[&str], message: String, hint: &str| {
        findings.error(mistake(inventory.locate_setting(host, path), message, hint));
    };
    let (dns, remove) = (&host.dns, &host.dns.remove);
    let both = dns.search.iter().filter(|entry| remove.search.contains(entry)).map(ToString::to_string);
    let both = both
        .chain(dns.options.iter().filter(|entry| remove.options.contains(entry)).map(ToString::to_string));
    let servers = dns.nameservers.iter().filter(|entry| remove.nameservers.contains(entry));
    for entry in both.chain(servers.map(|server| server.0.to_string())) {
        refuse(
            &["dns", "remove"],
            format!("{entry} is both added and removed"),
            "use `override` to drop a wider layer's entry",
        );
    }
    for server in dns.nameservers.iter().filter(|server| server.0.is_loopback()) {
        let message =
            format!("the name server {} is on loopback, which would make cluster DNS loop", server.0);
        refuse(&["dns", "nameservers"], message, "name the upstream server");
    }
    for (name, addresses) in &dns.hosts {
        if addresses.is_empty() {
            refuse(&["dns", "hosts", name], format!("the name {name} has no address"), "list its addresses");
        } else if **name == inventory.cluster.default_endpoint_name() {
            refuse(&["dns", "hosts", name], format!("kprov writes the lines for {name} itself"), "remove it");
        }
    }
    for key in host.annotations.keys().filter(|key| key.starts_with("kprov/")) {
        refuse(
            &["annotations", key],
            format!("the annotation {key} is kprov's own"),
            "choose another prefix",
        );
    }
    for taint in
        host.registration_taints.iter().filter(|once| host.taints.iter().any(|kept| kept.id() == once.id()))
    {
        refuse(&["registration_taints"], format!("{taint} is also a lasting taint"), "keep it in one list");
    }
    if host.ssh.bastion.as_ref().is_some_and(|bastion| bastion.host.is_none()) {
        refuse(&["ssh", "bastion"], "the bastion has no host".into(), "set `ssh.bastion.host`");
    }
    if let Some(password @ Secret::Inline(_)) = &host.ssh.sudo_password
        && password.reveal().is_ok()
        && let Err(error) = password.reveal_for_sudo()
    {
        refuse(&["ssh", "sudo_password"], error.message.clone(), error.hint.as_deref().unwrap_or_default());
    }
    if !host.time.sync && !host.time.servers.is_empty() {
        refuse(&["time", "servers"], "time.servers has no effect by itself".into(), "set time.sync = true");
    }
    let firewall = &host.firewall;
    if !(firewall.manage || firewall.trusted.is_empty() && firewall.ports.is_empty()) {
        let message = "with firewall.manage = false, no port is opened and no CIDR trusted".into();
        refuse(&["firewall", "manage"], message, "drop them, or use `override`");
    }
    for (key, value) in host.kernel.sysctls.iter().filter(|(_, value)| !value.is_one_line()) {
        refuse(
            &["kernel", "sysctls", key],
            format!("{:?} is no value for {key}", value.0),
            "write one line of text",
        );
    }
    let kubelet = &host.kubelet;
    for (name, provider) in &kubelet.credential_providers {
        let at = ["kubelet", "credential_providers", name];
        if provider.images.is_empty() {
            refuse(&at, format!("the credential provider {name} is for no image"), "list its `images`");
        } else if (1..26).contains(&inventory.cluster.minor()) {
            refuse(&at, format!("the credential provider {name} needs Kubernetes 1.26"), "upgrade first");
        }
    }
    if let Some(folder) =
        kubelet.credential_provider_dir.as_ref().filter(|_| kubelet.credential_providers.is_empty())
    {
        let message = format!("the folder {folder} has no effect without kubelet.credential_providers");
        refuse(&["kubelet", "credential_provider_dir"], message, "remove it");
    }
    for signal in
        kubelet.eviction_soft.keys().filter(|signal| !kubelet.eviction_soft_grace_period.contains_key(signal))
    {
        let message = format!("the soft eviction threshold {signal} has no grace period");
        refuse(&["kubelet", "eviction_soft"], message, "add it to kubelet.eviction_soft_grace_period");
    }
    let grace = [&kubelet.shutdown_grace_period_critical_pods, &kubelet.shutdown_grace_period];
    let [critical, total] = grace.map(|period| period.as_ref().map(|period| period.get()));
    if critical > total {
        let message = "critical pods get more time than the whole shutdown".into();
        refuse(
            &["kubelet", "shutdown_grace_period_critical_pods"],
            message,
            "raise kubelet.shutdown_grace_period",
        );
    }
}

/// Only a warning, since an account from a directory may have a space in its name.
fn check_users(inventory: &Inventory, host: &Host, findings: &mut Findings) {
    let of_bastion = host.ssh.bastion.as_ref().and_then(|bastion| bastion.user.as_ref());
    for (key, user) in [("user", host.ssh.user.as_ref()), ("bastion", of_bastion)] {
        if user.is_some_and(|user| user.contains(|c: char| c.is_whitespace() || "#;:,'\"".contains(c))) {
            findings.warn(mistake(
                inventory.locate_setting(host, &["ssh", key]),
                format!("ssh.{key} names a user with a space or punctuation, which hardly any account has"),
                "write only the account's name",
            ));
        }
    }
}

/// Wiping one program's folder must not take another's data.
fn check_data_dirs(inventory: &Inventory, host: &Host, findings: &mut Findings) {
    let etcd = inventory.cluster.etcd.data_dir.as_deref().filter(|_| inventory.holds_etcd(host));
    let folders = [
        ("containerd", host.containerd.data_dir.as_deref(), CONTAINERD_ROOT),
        ("kubelet", host.kubelet.data_dir.as_deref(), KUBELET_ROOT),
        ("etcd", etcd, "/var/lib/etcd"),
        ("kprov", None, "/var/lib/kprov"),
    ];
    for (program, folder) in folders.iter().filter_map(|(program, own, _)| Some((*program, (*own)?))) {
        let others = folders.iter().filter(|(other, ..)| *other != program);
        let taken =
            others.flat_map(|(other, own, usual)| own.iter().chain([usual]).map(move |path| (other, *path)));
        let overlaps =
            |path: &str| Path::new(folder).starts_with(path) || Path::new(path).starts_with(folder);
        for (other, path) in taken.filter(|(_, path)| overlaps(path)) {
            let at = match program {
                "etcd" => inventory.locate(&["cluster", "etcd", "data_dir"]),
                _ => inventory.locate_setting(host, &[program, "data_dir"]),
            };
            findings.error(mistake(
                at,
                format!("{program}'s data_dir {folder} overlaps {other}'s {path}"),
                "give each a folder of its own",
            ));
        }
    }
}

fn runs(inventory: &Inventory, host: &Host, target: Target) -> bool {
    match target {
        Target::Containerd => host.runtime == ContainerRuntime::Containerd,
        pod => !Target::PODS.contains(&pod) || inventory.runs_pod(host, pod),
    }
}

fn check_patches(inventory: &Inventory, host: &Host, findings: &mut Findings) {
    for patch in &host.patches {
        let (target, at) = (patch.written.target, patch.location.clone());
        if target.is_shared() && patch.layer != "all" {
            let message = format!(
                "a {} patch changes the whole cluster, so it cannot stand in {}",
                target.name(),
                patch.layer
            );
            findings.error(mistake(at, message, "move it to [[all.patches]]"));
        } else if !runs(inventory, host, target) {
            let layer_reaches = |other: &Host| other.patches.iter().any(|own| own.location == patch.location);
            if !inventory.hosts.values().any(|other| runs(inventory, other, target) && layer_reaches(other)) {
                let message = format!("this {} patch reaches no host that runs it", target.name());
                findings.error(mistake(at, message, "move it to [[roles.control-plane.patches]]"));
            }
        }
    }
}
