//! The versions of programs that the inventory names, against its Kubernetes. The catalogue judges add-ons.

use crate::diagnostic::{Diagnostic, Findings};
use crate::inventory::host::ContainerRuntime;
use crate::inventory::values::Version;
use crate::inventory::{Inventory, versions};

pub fn check(inventory: &Inventory, findings: &mut Findings) {
    let (minor, etcd) = (inventory.cluster.minor(), &inventory.cluster.etcd);
    let of_pod = etcd.image_tag.as_deref().and_then(Version::find_in);
    for (key, version) in [("version", etcd.version), ("image_tag", of_pod)] {
        let Some(version) = version else { continue };
        let place = |found: Diagnostic| found.at(inventory.locate(&["cluster", "etcd", key]));
        versions::of("etcd").judge(version, minor, &format!("cluster.etcd.{key}"), place, findings);
    }
    for host in inventory.hosts.values() {
        let place =
            |found: Diagnostic| found.at(inventory.locate_setting(host, &[host.runtime.name(), "version"]));
        match (host.runtime, host.containerd.version, host.crio.version) {
            (ContainerRuntime::Containerd, Some(version), _) => {
                versions::of("containerd").judge(version, minor, "containerd.version", place, findings);
            }
            (ContainerRuntime::CriO, _, Some(version)) if version.minor != minor => {
                let warning =
                    format!("CRI-O {version} is made for Kubernetes 1.{}, not 1.{minor}", version.minor);
                findings.warn(place(
                    Diagnostic::new(warning).hint("remove crio.version, and it follows Kubernetes"),
                ));
            }
            _ => {}
        }
    }
}
