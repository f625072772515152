//! The images that kubeadm will ask for. Their tags move in patch releases, so the host's kubeadm is asked.

use super::config;
use super::phases::AddOn;
use crate::diagnostic::Result;
use crate::document;
use crate::facts::survey::Site;
use crate::inventory::Inventory;
use crate::inventory::host::Host;
use crate::resource::containerd::SandboxImage;
use crate::resource::containerd::config::FILE;
use crate::shell::Script;

pub fn listed(inventory: &Inventory) -> Result<Script> {
    let config = document::to_yaml(&config::cluster_with_local_etcd(inventory, &[])?)?;
    let list = r#"images=$(printf %s "$config" | kubeadm config images list --config /dev/stdin)"#;
    Ok(Script::new(list).with("config", config))
}

/// The sandbox image as far as it is known with no kubeadm to ask.
pub fn expected_sandbox(inventory: &Inventory, host: &Host) -> String {
    let tag = match inventory.cluster.minor() {
        ..=24 => "3.7",
        25 => "3.8",
        26..=30 => "3.9",
        31..=33 => "3.10",
        34..=35 => "3.10.1",
        _ => "3.10.2",
    };
    let standard = || format!("{}/pause:{tag}", inventory.cluster.image_repository());
    host.containerd.sandbox_image.as_ref().map_or_else(standard, ToString::to_string)
}

pub fn sandbox(site: Site) -> Result<SandboxImage> {
    let ask = listed(site.inventory)?.then(Script::new(r#"echo "$images" | grep /pause:"#));
    Ok(SandboxImage {
        expected: expected_sandbox(site.inventory, site.host),
        ask: site.host.containerd.sandbox_image.is_none().then_some(ask),
    })
}

/// Prints what this host runs of kubeadm's images, and the sandbox image that containerd was given.
pub fn needed(site: Site) -> Result<Script> {
    let own_sandbox = site.host.containerd.sandbox_image.as_ref();
    // On a new node containerd's file is final by now. In an upgrade it changes later.
    let keeps_pause = site.facts.is_node() && own_sandbox.is_none();
    let mut unused = Vec::from_iter((!keeps_pause).then(|| "/pause:".to_owned()));
    if !site.host.is_control_plane() {
        let names = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "coredns"];
        let last = if site.host.is_etcd() { "kube-proxy" } else { "etcd" };
        unused.extend(names.into_iter().chain([last]).map(|name| format!("/{name}:")));
    }
    let skipped = AddOn::ALL.into_iter().filter(|add_on| !add_on.is_wanted(site.inventory));
    unused.extend(skipped.map(|add_on| format!("/{}:", add_on.name())));
    let print = r#"echo "$images" | grep -vF -e "${unused:-no image has this}" || true
    [ -z "$sandbox" ] || echo "$sandbox"
    sed -n "s/^ *sandbox\(_image\)\? *= *[\"']\([^\"']*\).*/\2/p" "$file""#;
    Ok(listed(site.inventory)?.then(
        Script::new(print)
            .with("unused", unused.join("\n"))
            .with("file", FILE)
            .with("sandbox", own_sandbox.filter(|_| site.facts.is_node()).map_or("", |image| image)),
    ))
}
