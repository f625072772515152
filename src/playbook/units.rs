//! The systemd units that every cluster has.

use serde_json::json;

use super::template::{template, unit_file};
use crate::diagnostic::Result;
use crate::facts::survey::Machine;
use crate::resource::bridge::ROUTES_SCRIPT;
use crate::resource::release::Program;
use crate::resource::unit::Unit;

/// Of a runtime or of etcd. Somebody else's program keeps its own unit.
pub fn service(machine: Machine, program: Program) -> Result<Unit> {
    let template = match program {
        Program::Crio => template!("crio.service"),
        Program::Etcd => template!("etcd.service"),
        _ => template!("containerd.service"),
    };
    let name = format!("{}.service", program.name());
    let is_theirs = program.foreign_path(machine).is_some() && machine.facts.has(&name);
    let file = unit_file(&name, template, json!({"program": program.path(machine)}))?;
    Ok(Unit { name: program.name(), files: Vec::from_iter((!is_theirs).then_some(file)) })
}

pub fn kubelet(machine: Machine) -> Result<Unit> {
    let values = json!({"program": Program::Kubelet.path(machine), "name": machine.name(), "runtime": machine.host.runtime.name(), "socket": machine.host.runtime.socket()});
    let flags = if machine.host.is_dedicated_etcd() {
        template!("10-etcd.conf")
    } else {
        template!("10-kubeadm.conf")
    };
    let files = vec![
        unit_file("kubelet.service", template!("kubelet.service"), values.clone())?,
        unit_file("kubelet.service.d/10-kubeadm.conf", flags, values)?,
    ];
    Ok(Unit { name: "kubelet", files })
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
    Ok(Unit { name: "kprov-network", files })
}
