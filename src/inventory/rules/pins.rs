//! The entries of `sources.files`, against the programs and versions that a host gets.

use super::mistake;
use crate::diagnostic::Findings;
use crate::inventory::Inventory;
use crate::inventory::host::{ContainerRuntime, Host};
use crate::inventory::sources::{ReleaseFile, STATIC_CONTAINERD};
use crate::inventory::values::Version;

/// Either build will do for containerd.
fn program_of(file: &ReleaseFile) -> &'static str {
    if file.program() == STATIC_CONTAINERD { "containerd" } else { file.program() }
}

/// The key that decides a program's version, and its value.
fn asked(inventory: &Inventory, host: &Host, program: &str) -> Option<(&'static str, Option<Version>)> {
    let cluster = &inventory.cluster;
    Some(match program {
        "containerd" => ("containerd.version", host.containerd.version),
        "runc" => ("runc.version", host.runc.version),
        "cni-plugins" => ("cni_plugins.version", host.cni_plugins.version),
        "crictl" => ("crictl.version", host.crictl.version),
        "crio" => ("crio.version", host.crio.version),
        "helm" if host.is_control_plane() => ("helm.version", host.helm.version),
        "etcd" if cluster.etcd.is_service() => ("cluster.etcd.version", cluster.etcd.version),
        "helm" | "etcd" => return None,
        _ => ("cluster.kubernetes", Some(cluster.kubernetes)),
    })
}

pub fn check(inventory: &Inventory, host: &Host, findings: &mut Findings) {
    let files = &host.sources.files;
    for (file, pin) in files {
        let (name, program) = (file.to_string(), program_of(file));
        let about = |message: String, hint: &str| {
            mistake(inventory.locate_setting(host, &["sources", "files", &name]), message, hint)
        };
        let runtime = match program {
            "crio" => Some(ContainerRuntime::CriO),
            "containerd" | "runc" => Some(ContainerRuntime::Containerd),
            _ => None,
        };
        if pin.sha256.is_none() && pin.url.is_none() {
            findings
                .error(about(format!("the entry for {name} is empty"), "give it `sha256`, `url` or both"));
        }
        if let Some(runtime) = runtime.filter(|runtime| host.runtime != *runtime) {
            if inventory.hosts.values().all(|other| other.runtime != runtime) {
                findings.error(about(
                    format!("the entry for {name} has no effect with this `runtime`"),
                    "remove it",
                ));
            }
            continue;
        }
        let of_program = || files.keys().filter(|other| program_of(other) == program);
        let Some((key, version)) =
            asked(inventory, host, program).filter(|_| of_program().next() == Some(file))
        else {
            continue;
        };
        let fits = |other: &ReleaseFile| {
            Some(other.version) == version && host.architecture.is_none_or(|own| own == other.architecture)
        };
        match version {
            None => findings.warn(about(
                format!("sources.files counts for {program} only while kprov happens to choose that version"),
                &format!("set {key}"),
            )),
            Some(version) if !of_program().any(fits) => {
                let on = host.architecture.map_or(String::new(), |own| format!(" on {}", own.name()));
                findings.warn(about(
                    format!(
                        "sources.files has no entry for {program} {version}{on}, so that file is not pinned"
                    ),
                    "add one, or remove the others",
                ));
            }
            Some(_) => {}
        }
    }
}
