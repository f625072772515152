//! The files below /etc/kubernetes/kprov that kubeadm and the API server read.

use serde_json::json;

use super::{api_server, kubelet, pods};
use crate::diagnostic::Result;
use crate::document::to_yaml;
use crate::facts::paths::{API_SERVER_FILES, ENCRYPTION, PATCHES};
use crate::facts::probe::Observation;
use crate::facts::survey::Site;
use crate::inventory::patch::Target;
use crate::kubeadm::encryption::{Encryption, Stage};
use crate::resource::change::Change;
use crate::secret;

pub const KUBELET_PATCH: &str = "/etc/kubernetes/kprov/patches/kubeletconfiguration+merge.yaml";

/// Each patch file's path and content. With no `stage`, the cluster's own is taken.
pub fn patches(site: Site, stage: Option<Stage>) -> Result<Vec<(String, String)>> {
    let cluster = &site.inventory.cluster;
    let stage = stage.unwrap_or(if cluster.encrypt_secrets { Stage::On } else { Stage::Off });
    let mut files = Vec::from_iter(kubelet_patch(site)?.map(|patch| (KUBELET_PATCH.to_owned(), patch)));
    if !site.host.is_control_plane() {
        return Ok(files);
    }
    for pod in Target::PODS {
        let mut edits = pods::patched(site.host, pod)?.edits;
        let read_at_start = api_server::files(&cluster.api_server)?;
        if pod == Target::KubeApiserver && (stage != Stage::Off || !read_at_start.is_empty()) {
            // Makes the pod restart when only one of its files changes.
            let digest = secret::sha256(json!([read_at_start, stage == Stage::On]).to_string());
            edits.push(("merge", json!({"metadata": {"annotations": {"kprov/files": digest[..16]}}})));
        }
        for (index, (kind, edit)) in edits.iter().enumerate() {
            files.push((format!("{PATCHES}{}-{index:03}+{kind}.yaml", pod.name()), to_yaml(edit)?));
        }
    }
    Ok(files)
}

/// kubeadm 1.24 cannot patch the kubelet, so there the settings follow the join.
pub fn kubelet_patch(site: Site) -> Result<Option<String>> {
    let patch = kubelet::host_patch(site)?;
    (site.inventory.cluster.minor() >= 25 && !kubelet::is_empty(&patch)).then(|| to_yaml(&patch)).transpose()
}

/// Writes the pods' patches and the API server's files, and removes stale ones.
pub fn write_for_pods(
    site: Site,
    encryption: &Encryption,
    stage: Stage,
    change: &mut Change,
    seen: &Observation,
) -> Result<()> {
    let mut files = patches(site, Some(stage))?;
    files.retain(|(path, _)| path != KUBELET_PATCH);
    if site.host.is_control_plane() {
        files.extend(api_server::files(&site.inventory.cluster.api_server)?);
        if stage != Stage::Off {
            change.write_secret(seen, ENCRYPTION, Some(&encryption.file(stage)?));
        }
    }
    for (path, content) in &files {
        change.write(seen, path, content, 0o600);
    }
    // The key outlives its use, since backups of etcd need it.
    let is_stale =
        |path: &&str| ![KUBELET_PATCH, ENCRYPTION].contains(path) && files.iter().all(|(own, _)| own != path);
    for path in seen.files_below(PATCHES).chain(seen.files_below(API_SERVER_FILES)).filter(is_stale) {
        change.remove(seen, path);
    }
    Ok(())
}

pub fn write_for_kubelet(site: Site, change: &mut Change, seen: &Observation) -> Result<()> {
    match kubelet_patch(site)? {
        Some(patch) => change.write(seen, KUBELET_PATCH, patch, 0o600),
        None => change.remove(seen, KUBELET_PATCH),
    };
    Ok(())
}
