//! The systemd units that every cluster has.

use serde_json::json;

use super::template::{template, unit_file};
use crate::diagnostic::Result;
use crate::facts::Machine;
use crate::inventory::values::DataDir;
use crate::kubeadm::config::{credential_providers, kubelet_flags};
use crate::resource::OWNED_HEADER;
use crate::resource::bridge::ROUTES_SCRIPT;
use crate::resource::release::Program;
use crate::resource::unit::{Unit, quote};
use crate::text::joined;

/// Of a runtime or of etcd. Somebody else's program keeps its own unit.
pub fn service(machine: Machine, program: Program) -> Result<Unit> {
    let template = match program {
        Program::Crio => template!("crio.service"),
        Program::Etcd => template!("etcd.service"),
        _ => template!("containerd.service"),
    };
    let name = format!("{}.service", program.name());
    let is_theirs = program.foreign_path(machine).is_some() && machine.facts.units.contains(program.name());
    let file = unit_file(
        &name,
        template,
        json!({"program": program.path(machine), "bin_dir": machine.host.own_bin_dir()}),
    )?;
    let data_dir = match program {
        Program::Containerd => &machine.host.containerd.data_dir,
        Program::Etcd => &machine.inventory.cluster.etcd.data_dir,
        _ => &None,
    };
    let drop_in = format!("/etc/systemd/system/{name}.d/kprov-mounts.conf");
    let mounts = after_mounts([data_dir]).map(|text| (drop_in, format!("{OWNED_HEADER}{text}")));
    Ok(Unit {
        name: program.name(),
        files: (!is_theirs).then_some(file).into_iter().chain(mounts).collect(),
        is_private: false,
    })
}

/// A service that started before its disk is mounted would find no data, and begin afresh.
fn after_mounts<const N: usize>(folders: [&Option<DataDir>; N]) -> Option<String> {
    let folders = joined(folders.into_iter().flatten(), " ");
    (!folders.is_empty()).then(|| format!("[Unit]\nRequiresMountsFor={folders}\n"))
}

pub fn kubelet(machine: Machine) -> Result<Unit> {
    let values = json!({"program": Program::Kubelet.path(machine), "name": machine.name(), "runtime": machine.host.runtime.name(), "socket": machine.host.runtime.socket()});
    let flags = if machine.host.is_dedicated_etcd() {
        template!("10-etcd.conf")
    } else {
        template!("10-kubeadm.conf")
    };
    let service = unit_file("kubelet.service", template!("kubelet.service"), values.clone())?;
    let (path, mut text) = unit_file("kubelet.service.d/10-kubeadm.conf", flags, values)?;
    // The template ends with the command. These come last, so that they win over /etc/default/kubelet.
    for flag in kubelet_flags::all(machine) {
        text = format!("{} \\\n    {}\n", text.trim_end(), quote(&flag.replace('$', "$$")));
    }
    let etcd = if machine.runs_etcd_pod() { &machine.inventory.cluster.etcd.data_dir } else { &None };
    text.extend(after_mounts([&machine.host.kubelet.data_dir, etcd]));
    let mut files = vec![service, (path, text)];
    files.extend(
        credential_providers::file(machine.host)?.map(|text| (credential_providers::FILE.into(), text)),
    );
    Ok(Unit { name: "kubelet", files, is_private: machine.host.private_files })
}

pub fn network() -> Result<Unit> {
    let files = vec![
        (ROUTES_SCRIPT.into(), template!("routes.sh").into()),
        unit_file(
            "kprov-network.service",
            template!("kprov-network.service"),
            json!({"program": ROUTES_SCRIPT}),
        )?,
    ];
    Ok(Unit { name: "kprov-network", files, is_private: false })
}
