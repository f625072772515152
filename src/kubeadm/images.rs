//! The images that kubeadm will ask for. Their tags move in patch releases, so the host's kubeadm is asked.

use serde_json::{Value, json};

use super::config;
use super::phases::KubeadmAddOn;
use crate::diagnostic::Result;
use crate::document;
use crate::facts::Machine;
use crate::inventory::Inventory;
use crate::inventory::host::ContainerRuntime;
use crate::resource::containerd::SandboxImage;
use crate::resource::containerd::config::FILE;
use crate::resource::crio;
use crate::resource::images::{Pulls, full_name};
use crate::shell::Script;

/// Gives the script this ClusterConfiguration as `$config`.
pub fn with_config(cluster: &Value, script: Script) -> Result<Script> {
    Ok(script.with("config", document::to_yaml(cluster)?))
}

pub fn listed(inventory: &Inventory) -> Result<Script> {
    let list = r#"images=$(printf %s "$config" | kubeadm config images list --config /dev/stdin)"#;
    with_config(&config::cluster_with_local_etcd(inventory, &[])?, Script::new(list))
}

/// Every task of a host asks with this one script, so a batch of probes starts kubeadm once.
pub fn printed_on(machine: Machine) -> Result<Script> {
    let print = || Ok(listed(machine.inventory)?.then(r#"echo "$images""#));
    machine.survey.image_listing.get_or_init(print).clone()
}

pub fn sandbox(machine: Machine) -> Result<SandboxImage> {
    Ok(SandboxImage {
        expected: config::expected_sandbox(machine.inventory, machine.host),
        ask: machine.host.containerd.sandbox_image.is_none().then_some(printed_on(machine)?),
    })
}

/// What kubeadm's list of images follows from.
pub fn settings(inventory: &Inventory) -> Result<Value> {
    let cluster = config::cluster_with_local_etcd(inventory, &[])?;
    let image = |part: &Value| json!({"repository": part["imageRepository"], "tag": part["imageTag"]});
    let skipped: Vec<String> = skipped(inventory).collect();
    Ok(document::without_blanks(json!({
    "kubernetes": cluster["kubernetesVersion"], "repository": cluster["imageRepository"],
    "etcd": image(&cluster["etcd"]["local"]), "coredns": image(&cluster["dns"]), "skipped": skipped,
    })))
}

/// Like `unused_on`, parts of the names of images.
fn skipped(inventory: &Inventory) -> impl Iterator<Item = String> {
    let add_ons =
        KubeadmAddOn::ALL.into_iter().filter(|add_on| !add_on.is_wanted(inventory)).map(KubeadmAddOn::name);
    add_ons.chain(inventory.cluster.etcd.is_service().then_some("etcd")).map(|name| format!("/{name}:"))
}

pub fn is_of_skipped_add_on(inventory: &Inventory, image: &str) -> bool {
    skipped(inventory).any(|part| image.contains(&part))
}

/// A part of the name of each of kubeadm's images that this host does not run.
fn unused_on(machine: Machine) -> Vec<String> {
    let names = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"].into_iter();
    let others: &[&str] =
        if machine.host.is_dedicated_etcd() { &["kube-proxy", "coredns"] } else { &["etcd"] };
    let of_control_planes = names.chain(others.iter().copied()).filter(|_| !machine.host.is_control_plane());
    of_control_planes.map(|name| format!("/{name}:")).chain(skipped(machine.inventory)).collect()
}

/// Whether the host may come to run an image. Any pod may land on any node.
pub fn is_needed_on(machine: Machine, image: &str, of_kubeadm: &[String]) -> bool {
    match of_kubeadm.iter().any(|one| one == image) {
        true => !unused_on(machine).iter().any(|part| image.contains(part)),
        false => {
            !machine.host.is_dedicated_etcd()
                || machine.host.containerd.sandbox_image.as_deref().map(full_name).as_deref() == Some(image)
        }
    }
}

/// What this host runs of kubeadm's images, and the sandbox image that its runtime was given.
pub fn pulls(machine: Machine) -> Result<Pulls> {
    let own_sandbox = machine.host.containerd.sandbox_image.as_ref().filter(|_| machine.facts.is_node());
    // On a new node containerd's file is final by now. In an upgrade it changes later.
    let keeps_pause = machine.facts.is_node() && own_sandbox.is_none();
    let mut unused = unused_on(machine);
    // A worker pulls CoreDNS when it is given one of its pods.
    unused.extend((!machine.host.is_control_plane()).then(|| "/coredns:".to_owned()));
    unused.extend((!keeps_pause).then(|| "/pause:".to_owned()));
    let sandboxes = sh!("sandbox_images")
        .with("file", if machine.running_runtime() == ContainerRuntime::CriO { crio::FILE } else { FILE })
        .with("sandbox", own_sandbox.map_or("", |image| image));
    let are_archived = !machine.facts.is_node() && are_archived(machine, &unused);
    Ok(Pulls { machine, list: printed_on(machine)?, unused, sandboxes, are_archived })
}

/// Until kubeadm is there to ask, the tags of etcd and CoreDNS are not known.
fn are_archived(machine: Machine, unused: &[String]) -> bool {
    let archives =
        machine.host.images.archives.iter().filter_map(|file| machine.survey.archives.get(&file.0));
    let archived: Vec<&String> = archives.flatten().collect();
    let cluster = &machine.inventory.cluster;
    let of_kubernetes = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"]
        .map(|name| full_name(&format!("{}/{name}:v{}", cluster.image_repository(), cluster.kubernetes)));
    let others = [
        "/etcd:".into(),
        "/coredns:".into(),
        full_name(&config::expected_sandbox(machine.inventory, machine.host)),
    ];
    let is_needed =
        |name: &String| name.contains("/pause:") || unused.iter().all(|part| !name.contains(part));
    of_kubernetes
        .into_iter()
        .chain(others)
        .filter(is_needed)
        .all(|name| archived.iter().any(|image| image.contains(&name)))
}
