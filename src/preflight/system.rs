//! Whether one machine can be a node.

use super::{Wanted, fail, refusal};
use crate::diagnostic::{Diagnostic, Findings};
use crate::facts::family::Family;
use crate::facts::{HostState, Machine, paths};
use crate::inventory::host::{Check, ContainerRuntime};
use crate::inventory::system::Selinux;
use crate::inventory::versions;

pub fn check(machine: Machine, wanted: &Wanted, findings: &mut Findings) {
    let facts = machine.facts;
    if facts.kernel != "Linux" || !facts.has.systemd {
        findings.error(refusal(
            machine,
            "the host does not run Linux with systemd",
            "use a systemd distribution",
        ));
    }
    if facts.architecture().is_none() {
        let message = format!("the architecture {} is not supported", facts.hardware);
        findings.error(refusal(machine, message, "use an amd64 or arm64 machine"));
    }
    if let Some(written) = machine.host.architecture.filter(|written| *written != machine.architecture()) {
        let message = format!("the host is {}, not {}", machine.architecture().name(), written.name());
        findings.error(refusal(machine, message, "correct `architecture`"));
    }
    for (ipv6, address) in machine.known_addresses() {
        let family = if ipv6 { "IPv6" } else { "IPv4" };
        let own: Vec<String> = facts.addresses.iter().map(|(_, range)| range.addr().to_string()).collect();
        match address {
            None if machine.host.selects_address(ipv6) => {
                let own = facts.addresses.iter().map(|(name, range)| format!("{} on {name}", range.addr()));
                let own = crate::text::joined(own, ", ");
                findings.error(refusal(
                    machine,
                    format!(
                        "no {family} address fits address_interface and address_subnets; the host has {own}"
                    ),
                    "correct those keys, or set `address`",
                ))
            }
            None => findings.error(refusal(
                machine,
                format!("the node's {family} address is unknown, as the host has no {family} default route"),
                "set `address`, and `secondary_address` for a second family",
            )),
            // With no `ip` program yet, nothing is known of the host's addresses.
            Some(address) if !own.is_empty() && !own.contains(&address.to_string()) => {
                findings.error(refusal(
                    machine,
                    format!("{address} is not an address of this host, which has {}", own.join(", ")),
                    "set `address` to one of those, and put what SSH dials in `ssh.host`",
                ))
            }
            Some(_) => {}
        }
    }
    if !facts.is_node() {
        check_system(machine, wanted, findings);
        check_capacity(machine, findings);
    }
    let kubernetes = machine.inventory.cluster.kubernetes;
    let kubeadm = facts.installed.get("kubeadm").map(|installed| installed.version);
    let running = machine.survey.node(machine.name()).and_then(|node| node.version()).or(kubeadm);
    if !facts.is_node() || running.is_some_and(|running| running.minor < kubernetes.minor) {
        super::kernel::check(machine, wanted, findings);
        check_kept_versions(machine, findings);
    }
}

fn check_system(machine: Machine, wanted: &Wanted, findings: &mut Findings) {
    let facts = machine.facts;
    if !Family::all().any(|family| family.includes(facts)) {
        findings.warn(refusal(
            machine,
            "kprov does not know this distribution",
            "it works if the needed programs exist",
        ));
    }
    let is_blank = facts.state == HostState::Blank && !facts.has_staged_backup();
    if is_blank && machine.holds_etcd() && facts.has.etcd_data && !has_own_etcd(machine) {
        let hint = "if that was this cluster's, restore a backup with `kprov etcd restore`, which keeps the old data; else choose another host, or move the data away";
        findings.error(refusal(
            machine,
            format!("{} holds the data of another etcd", wanted.etcd_data_dir),
            hint,
        ));
    }
    if facts.has.selinux && machine.host.selinux == Selinux::Keep {
        let message = "SELinux is enforcing, and kprov leaves it as it is";
        findings.warn(refusal(
            machine,
            message,
            "set selinux = \"enforcing\", which installs the policy for containers, or \"permissive\"",
        ));
    }
}

/// What is installed stays through an upgrade, and may be too old for the new Kubernetes.
fn check_kept_versions(machine: Machine, findings: &mut Findings) {
    let (host, cluster) = (machine.host, &machine.inventory.cluster);
    let keeps_containerd =
        machine.runtime() == Some(ContainerRuntime::Containerd) && host.containerd.version.is_none();
    let keeps_etcd = machine.holds_etcd() && cluster.etcd.is_service() && cluster.etcd.version.is_none();
    for (name, key, is_kept) in
        [("containerd", "containerd.version", keeps_containerd), ("etcd", "cluster.etcd.version", keeps_etcd)]
    {
        let Some(installed) = machine.facts.installed.get(name).filter(|_| is_kept) else { continue };
        let place = |found: Diagnostic| found.on(machine.name()).during("preflight");
        versions::of(name).judge(installed.version, cluster.minor(), key, place, findings);
    }
}

/// An earlier run may have started etcd's service on a host that is no node yet.
fn has_own_etcd(machine: Machine) -> bool {
    [paths::ETCD_SETTINGS, paths::ETCD_CA, paths::CLUSTER_NAME]
        .iter()
        .all(|path| machine.facts.seen.has(path))
}

/// The ports that the node will listen on.
pub fn ports(machine: Machine) -> Vec<u16> {
    match machine.host.is_control_plane() {
        true => vec![machine.inventory.cluster.api_port(), 2379, 2380, 10250, 10257, 10259],
        false if machine.host.is_dedicated_etcd() => vec![2379, 2380],
        false if machine.holds_etcd() => vec![2379, 2380, 10250],
        false => vec![10250],
    }
}

fn check_capacity(machine: Machine, findings: &mut Findings) {
    let facts = machine.facts;
    let (cpus, memory, disk) = if machine.host.is_control_plane() { (2, 1700, 4096) } else { (1, 768, 2048) };
    let shortages = [
        (Check::Cpus, facts.cpus, cpus, "CPUs", "add CPUs"),
        (Check::Memory, facts.memory_mib, memory, "MiB of memory", "add memory"),
        (Check::Disk, facts.free_disk_mib, disk, "MiB free in /var/lib", "make room"),
    ];
    for (check, has, needs, unit, remedy) in shortages.into_iter().filter(|(_, has, needs, ..)| has < needs) {
        fail(machine, check, format!("the host needs {needs} {unit} and has {has}"), remedy, findings);
    }
    // After an attempt to join, these ports are held by that attempt.
    if facts.state == HostState::Blank {
        let is_ours = |port: &u16| [2379, 2380].contains(port) && has_own_etcd(machine);
        for port in ports(machine).into_iter().filter(|port| facts.listening.contains(port) && !is_ours(port))
        {
            let remedy = "stop the program that `ss -ltnp` names";
            fail(machine, Check::Ports, format!("port {port} is already in use"), remedy, findings);
        }
    }
}
