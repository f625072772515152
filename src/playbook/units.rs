//! The systemd units that every cluster has.

use serde_json::json;

use super::template::{template, unit_file};
use crate::diagnostic::Result;
use crate::facts::survey::Site;
use crate::resource::bridge::ROUTES_SCRIPT;
use crate::resource::release::Program;
use crate::resource::unit::Unit;

pub fn containerd(site: Site) -> Result<Unit> {
    // A containerd from a package keeps the package's unit.
    let is_packaged =
        Program::Containerd.foreign_path(site).is_some() && site.facts.has("containerd.service");
    let values = json!({"program": Program::Containerd.path(site)});
    let file = unit_file("containerd.service", template!("containerd.service"), values)?;
    Ok(Unit { name: "containerd", files: Vec::from_iter((!is_packaged).then_some(file)) })
}

pub fn kubelet(site: Site) -> Result<Unit> {
    let values = json!({"program": Program::Kubelet.path(site), "name": site.name()});
    let flags = if site.host.is_etcd() { template!("10-etcd.conf") } else { template!("10-kubeadm.conf") };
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
