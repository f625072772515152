//! Whether the kernel, its cgroups and systemd can run this Kubernetes and its pod network.

use super::{Wanted, fail, refusal};
use crate::diagnostic::Findings;
use crate::facts::Machine;
use crate::inventory::Version;
use crate::inventory::host::Check;
use crate::inventory::network::{Plugin, ProxyMode};
use crate::text::joined;

const CONTROLLERS: [&str; 4] = ["cpu", "cpuset", "memory", "pids"];
/// RHEL 8.10's kernel, to which Red Hat has ported what Cilium needs.
const OF_RHEL_8_10: &str = "4.18.0-553";

pub fn check(machine: Machine, wanted: &Wanted, findings: &mut Findings) {
    check_systemd(machine, findings);
    if machine.runtime().is_some() {
        check_cgroups(machine, findings);
        check_version(machine, wanted, findings);
    }
}

fn check_systemd(machine: Machine, findings: &mut Findings) {
    // For `systemd-run --collect`, and for `timedatectl show`.
    let needed = if machine.host.time.sync { 239 } else { 236 };
    let message = match machine.facts.systemd {
        Some(found) if found < needed => format!("the host has systemd {found}, and kprov needs {needed}"),
        None if machine.facts.has.systemd => "`systemctl --version` does not tell systemd's version".into(),
        _ => return,
    };
    findings.error(refusal(
        machine,
        message,
        "use a newer distribution; Amazon Linux 2 and CentOS 7 are too old",
    ));
}

fn check_cgroups(machine: Machine, findings: &mut Findings) {
    let facts = machine.facts;
    let lacking =
        joined(CONTROLLERS.into_iter().filter(|name| !facts.cgroup_controllers.contains(*name)), ", ");
    if !lacking.is_empty() && !facts.is_node() {
        let remedy = "add cgroup_enable=NAME to the kernel's command line (on a Raspberry Pi, in cmdline.txt) and reboot";
        fail(
            machine,
            Check::Cgroups,
            format!("the kernel lacks the cgroup controllers {lacking}"),
            remedy,
            findings,
        );
    }
    if !facts.has.cgroup2 {
        let remedy = "boot with systemd.unified_cgroup_hierarchy=1";
        match machine.inventory.cluster.minor() {
            35.. => fail(machine, Check::Cgroups, "this Kubernetes needs cgroup v2".into(), remedy, findings),
            _ => findings.warn(refusal(
                machine,
                "the host uses cgroup v1, which Kubernetes refuses from 1.35",
                remedy,
            )),
        }
    }
}

/// What needs a newer kernel than Kubernetes itself, and which.
fn demands(machine: Machine, wanted: &Wanted) -> Vec<(String, Version)> {
    let (network, minor) = (&machine.inventory.network, machine.inventory.cluster.minor());
    let preflight = &machine.host.preflight;
    let is_overruled = preflight.ignore.contains(&Check::Cgroups)
        || preflight
            .kubeadm_ignore
            .iter()
            .any(|name| ["all", "systemverification"].contains(&&*name.to_lowercase()));
    let mut demands = Vec::new();
    // From 1.34 on kubeadm only warns, and an upgrade does not look.
    if [32, 33].contains(&minor) && !is_overruled && !machine.facts.is_node() {
        demands.push((format!("kubeadm 1.{minor}"), Version::new(4, 19, 0)));
    }
    if network.kube_proxy.enabled && network.kube_proxy.mode == ProxyMode::Nftables {
        demands.push(("kube-proxy's nftables mode".into(), Version::new(5, 13, 0)));
    }
    if network.plugin == Plugin::Cilium && !machine.facts.kernel_release.starts_with(OF_RHEL_8_10) {
        demands.extend(wanted.cilium.map(|cilium| {
            let kernel = match cilium.minor {
                18.. => Version::new(5, 10, 0),
                16.. => Version::new(5, 4, 0),
                _ => Version::new(4, 19, 0),
            };
            (format!("Cilium {cilium}"), kernel)
        }));
    }
    demands
}

fn check_version(machine: Machine, wanted: &Wanted, findings: &mut Findings) {
    let release = &machine.facts.kernel_release;
    let Some(found) = Version::find_in(release).filter(|found| *found < Version::new(5, 13, 0)) else {
        return;
    };
    for (what, needed) in demands(machine, wanted).into_iter().filter(|(_, needed)| found < *needed) {
        let message =
            format!("{what} needs Linux {}.{}, and the host runs {release}", needed.major, needed.minor);
        fail(machine, Check::Kernel, message, "boot a newer kernel", findings);
    }
}
