//! The files below /etc/kubernetes/kprov that kubeadm and the control plane read.

use serde_json::json;

use super::{arguments, component_files, kubelet, pods};
use crate::crypto;
use crate::diagnostic::Result;
use crate::document::to_yaml;
use crate::facts::paths::{ENCRYPTION, PATCHES};
use crate::facts::{Machine, Observation};
use crate::inventory::Target;
use crate::inventory::cluster::Cluster;
use crate::kubeadm::encryption::{Encryption, Stage};
use crate::kubeadm::pki::rotating;
use crate::resource::Change;
use crate::secret;

pub const KUBELET_PATCH: &str = "/etc/kubernetes/kprov/patches/kubeletconfiguration+merge.yaml";

/// The CA, the certificate and the key. kubeadm mounts their folder by itself.
pub const EXTERNAL_ETCD: [&str; 3] = [
    "/etc/kubernetes/kprov/etcd/ca.crt",
    "/etc/kubernetes/kprov/etcd/client.crt",
    "/etc/kubernetes/kprov/etcd/client.key",
];

/// Each patch file's path and content. With no `stage`, the cluster's own is taken.
pub fn patches(machine: Machine, stage: Option<Stage>) -> Result<Vec<(String, String)>> {
    let cluster = &machine.inventory.cluster;
    let stage = stage.unwrap_or_else(|| Stage::goal(machine.survey));
    let mut files = Vec::from_iter(kubelet_patch(machine)?.map(|patch| (KUBELET_PATCH.to_owned(), patch)));
    let components = arguments::of_all(machine.inventory, stage);
    for pod in Target::PODS.into_iter().filter(|pod| machine.inventory.runs_pod(machine.host, *pod)) {
        let own = components.iter().find(|component| component.pod == pod);
        let repeated = own.and_then(|component| component.appending_patch(machine.inventory));
        let mut edits = Vec::from_iter(repeated.map(|patch| ("json", patch)));
        edits.extend(pods::for_read_only_usr(machine, pod).map(|patch| ("strategic", patch)));
        edits.extend(pods::patched(machine.host, pod)?.edits);
        // Makes the pod restart when only one of its files changes.
        let annotation = |digest: String| json!({"metadata": {"annotations": {"kprov/files": digest[..16]}}});
        edits.extend(digest_of_files(cluster, pod, stage)?.map(|digest| ("merge", annotation(digest))));
        for (index, (kind, edit)) in edits.iter().enumerate() {
            files.push((format!("{PATCHES}{}-{index:03}+{kind}.yaml", pod.name()), to_yaml(edit)?));
        }
    }
    if rotating::signing_ca(machine)?.is_some() {
        files.push((rotating::SIGNER_PATCH.into(), rotating::signer_patch()?));
    }
    Ok(files)
}

/// `None` for a pod that reads none of kprov's files.
fn digest_of_files(cluster: &Cluster, pod: Target, stage: Stage) -> Result<Option<String>> {
    let files = component_files::of(cluster, pod)?;
    if pod != Target::KubeApiserver {
        return Ok((!files.is_empty()).then(|| crypto::sha256(json!(files).to_string())));
    }
    let etcd = cluster.etcd.external.as_ref().map(|etcd| [&etcd.ca.text, &etcd.cert.text]);
    let mut inputs = vec![json!(files), json!(etcd), json!(stage == Stage::On)];
    inputs.extend(cluster.api_server.kms.iter().filter(|_| stage != Stage::Off).map(|kms| json!(kms)));
    inputs.extend((stage == Stage::Local).then(|| json!("local")));
    let reads_any = stage != Stage::Off || !files.is_empty() || etcd.is_some();
    Ok(reads_any.then(|| crypto::sha256(json!(inputs).to_string())))
}

/// kubeadm 1.24 cannot patch the kubelet, so there the settings follow the join.
pub fn kubelet_patch(machine: Machine) -> Result<Option<String>> {
    let patch = kubelet::host_patch(machine)?;
    (machine.inventory.cluster.minor() >= 25 && !kubelet::is_empty(&patch))
        .then(|| to_yaml(&patch))
        .transpose()
}

fn keep_only(files: &[(String, String)], folder: &str, change: &mut Change, seen: &Observation) {
    // An operator's file may hold a token or a key, and then no plan shows it.
    let is_secret = |path: &str, content: &str| {
        folder != PATCHES
            && [&seen.text(path), content].iter().any(|text| secret::foreign::mask(text) != **text)
    };
    for (path, content) in files {
        change.write_private(seen, path, Some(content), is_secret(path, content));
    }
    // The key outlives its use, since backups of etcd need it.
    let is_stale =
        |path: &&str| ![KUBELET_PATCH, ENCRYPTION].contains(path) && files.iter().all(|(own, _)| own != path);
    for path in seen.files_below(folder).filter(is_stale) {
        change.write_private(seen, path, None, is_secret(path, ""));
    }
}

/// Writes the pods' patches, and removes stale ones.
pub fn write_patches(machine: Machine, stage: Stage, change: &mut Change, seen: &Observation) -> Result<()> {
    let mut files = patches(machine, Some(stage))?;
    files.retain(|(path, _)| path != KUBELET_PATCH);
    keep_only(&files, PATCHES, change, seen);
    Ok(())
}

/// Writes the patches, and the files that the control plane reads.
pub fn write_for_pods(
    machine: Machine,
    encryption: &Encryption,
    stage: Stage,
    change: &mut Change,
    seen: &Observation,
) -> Result<()> {
    write_patches(machine, stage, change, seen)?;
    if !machine.host.is_control_plane() {
        return Ok(());
    }
    let cluster = &machine.inventory.cluster;
    for (pod, folder) in component_files::FOLDERS {
        keep_only(&component_files::of(cluster, pod)?, folder, change, seen);
    }
    if stage != Stage::Off {
        change.write_key(seen, ENCRYPTION, &encryption.file(stage)?);
    }
    let external = cluster.etcd.external.iter().flat_map(|etcd| [&etcd.ca, &etcd.cert, &etcd.key]);
    for (path, file) in EXTERNAL_ETCD.into_iter().zip(external) {
        change.write_secret(seen, path, Some(&file.text));
    }
    Ok(())
}

pub fn write_for_kubelet(machine: Machine, change: &mut Change, seen: &Observation) -> Result<()> {
    match kubelet_patch(machine)? {
        Some(patch) => change.write(seen, KUBELET_PATCH, patch, 0o600),
        None => change.remove(seen, KUBELET_PATCH),
    };
    Ok(())
}
