//! Mistakes in an inventory that only show when kubeadm's and containerd's files are built from it.

use std::collections::HashSet;

use serde_json::json;

use super::config::{self, arguments};
use super::encryption::Stage;
use super::phases::{self, KubeadmAddOn, Subcommand};
use crate::diagnostic::{Diagnostic, Findings};
use crate::facts::{Machine, Survey};
use crate::inventory::versions::MINORS;
use crate::inventory::{Inventory, Target};

const OLDEST: u32 = *MINORS.start();
const NEWEST: u32 = *MINORS.end();

pub fn check(inventory: &Inventory, findings: &mut Findings) {
    if !check_version(inventory, findings) {
        return;
    }
    check_phases(inventory, findings);
    check_arguments(inventory, findings);
    let vip_image = inventory.cluster.virtual_ip.as_ref().and_then(|vip| vip.image.as_deref());
    if let Some(Err(error)) = vip_image.map(crate::resource::kube_vip::check_image) {
        findings.error(error.at(inventory.locate(&["cluster", "virtual_ip", "image"])));
    }
    super::pki::own_ca::check(inventory, findings);
    super::validation::coredns::check(inventory, findings);
    super::validation::files::check(inventory, findings);
    let Ok(survey) = Survey::offline(inventory, &[]) else { return };
    // Hosts with the same patches and roles would only repeat each other's findings.
    let mut checked = HashSet::new();
    for machine in survey.machines() {
        super::validation::kubelet_flags::check(machine, findings);
        crate::resource::trust_store::check(machine, findings);
        let patches: Vec<_> = machine.host.patches.iter().map(std::rc::Rc::as_ptr).collect();
        let settings = json!([
            &machine.host.roles,
            &machine.host.containerd,
            &machine.host.kubelet,
            machine.host.runtime
        ]);
        if checked.insert((patches, settings, machine.is_lead())) {
            check_patches(machine, findings);
        }
    }
}

/// Says whether the other checks have a version to go by.
fn check_version(inventory: &Inventory, findings: &mut Findings) -> bool {
    let version = inventory.cluster.kubernetes;
    let at = inventory.locate(&["cluster", "kubernetes"]);
    if version == Default::default() && !findings.errors.is_empty() {
        return false;
    }
    if version.major != 1 || version.minor < OLDEST {
        let error = Diagnostic::new(format!("Kubernetes {version} is not supported"));
        findings.error(error.at(at).hint(format!(
            "use 1.{OLDEST} to 1.{NEWEST}; upgrade an older cluster to 1.{OLDEST} before you adopt it"
        )));
        return false;
    }
    if version.minor > NEWEST {
        let warning = Diagnostic::new(format!("Kubernetes {version} is newer than this kprov knows"));
        findings.warn(warning.at(at).hint(format!("it is treated like 1.{NEWEST}; look for a newer kprov")));
    }
    true
}

fn check_phases(inventory: &Inventory, findings: &mut Findings) {
    let (minor, commands) = (
        inventory.cluster.minor(),
        [Subcommand::Init, Subcommand::Join, Subcommand::UpgradeApply, Subcommand::UpgradeNode],
    );
    for phase in &inventory.cluster.skip_phases {
        if commands.iter().all(|command| phases::translate(phase, *command, minor).is_empty()) {
            let known = commands.map(|command| phases::known(command, minor));
            let error = Diagnostic::new(format!("no command of kubeadm 1.{minor} has a phase `{phase}`"))
                .suggest(phase, known.iter().flatten().map(String::as_str));
            findings.error(error.at(inventory.locate(&["cluster", "skip_phases", phase])));
        }
    }
    let proxy_patches =
        inventory.shared.patches.iter().filter(|patch| patch.written.target == Target::KubeProxy);
    for patch in proxy_patches.filter(|_| !KubeadmAddOn::KubeProxy.is_wanted(inventory)) {
        let warning = Diagnostic::new("this patch has no effect while kube-proxy is off");
        findings.warn(warning.at(patch.location.clone()).hint("remove it"));
    }
}

fn check_arguments(inventory: &Inventory, findings: &mut Findings) {
    let stage = Stage::wanted_by(inventory);
    for component in arguments::of_all(inventory, stage) {
        for flag in
            component.derived.iter().filter(|flag| component.written.keys().any(|name| **name == *flag.name))
        {
            let message = format!("the argument {} is also set through {}", flag.name, flag.setting);
            let at = inventory.locate(&["cluster", component.key, "args", flag.name]);
            findings.error(Diagnostic::new(message).at(at).hint("keep one of the two"));
        }
    }
}

fn check_patches(machine: Machine, findings: &mut Findings) {
    for target in Target::ALL {
        match config::patched(machine, target) {
            Ok(patched) => {
                super::validation::check(machine, target, &patched, findings);
                patched.warnings.into_iter().for_each(|warning| findings.warn(warning));
            }
            // The file on the host may have what a blank one lacks, so containerd's paths are judged there.
            Err(_) if target == Target::Containerd => {}
            Err(error) => findings.error(error),
        }
    }
}
