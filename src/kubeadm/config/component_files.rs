//! The files that the API server, the controller manager and the scheduler read. Each has a folder of its own.

use serde_json::{Value, json};

use super::api_server;
use super::component::mount;
use crate::diagnostic::Result;
use crate::document;
use crate::facts::paths::{API_SERVER_FILES, CONTROLLER_MANAGER_FILES, SCHEDULER_FILES};
use crate::inventory::Target;
use crate::inventory::cluster::Cluster;
use crate::inventory::local::LocalFile;
use crate::kubeadm::encryption::Stage;

pub const SCHEDULER_CONFIG: &str = "scheduler.yaml";
pub const FOLDERS: [(Target, &str); 3] = [
    (Target::KubeApiserver, API_SERVER_FILES),
    (Target::KubeControllerManager, CONTROLLER_MANAGER_FILES),
    (Target::KubeScheduler, SCHEDULER_FILES),
];

pub fn path(pod: Target, name: &str) -> String {
    FOLDERS.iter().filter(|(own, _)| *own == pod).map(|(_, folder)| format!("{folder}{name}")).collect()
}

/// The operator's `files`, each with its path on the host.
fn listed(cluster: &Cluster, pod: Target) -> impl Iterator<Item = (String, &LocalFile)> {
    let files = match pod {
        Target::KubeApiserver => &cluster.api_server.files[..],
        Target::KubeControllerManager => &cluster.controller_manager.files,
        Target::KubeScheduler => &cluster.scheduler.files,
        _ => &[],
    };
    files
        .iter()
        .map(move |file| (path(pod, &file.path.file_name().unwrap_or_default().to_string_lossy()), file))
}

/// Each path and content, apart from the encryption key's. Those that settings call for come first.
pub fn of(cluster: &Cluster, pod: Target) -> Result<Vec<(String, String)>> {
    let mut files = match (pod, &cluster.scheduler.config) {
        (Target::KubeApiserver, _) => api_server::files(&cluster.api_server)?,
        (Target::KubeScheduler, Some(file)) => vec![(path(pod, SCHEDULER_CONFIG), scheduler_config(file)?)],
        _ => Vec::new(),
    };
    files.extend(listed(cluster, pod).map(|(path, file)| (path, file.text.clone())));
    Ok(files)
}

/// Beside `--config`, the scheduler ignores the `--kubeconfig` that kubeadm gives it.
fn scheduler_config(file: &LocalFile) -> Result<String> {
    let mut config = json!({"clientConnection": {"kubeconfig": "/etc/kubernetes/scheduler.conf"}});
    json_patch::merge(&mut config, &document::from_yaml(&file.text, &file.path.display().to_string())?);
    document::to_yaml(&config)
}

/// `None` while the pod's folder is empty.
pub fn volume(cluster: &Cluster, pod: Target, stage: Stage) -> Result<Option<Value>> {
    let mut volume = mount("kprov-files", path(pod, "").trim_end_matches('/'));
    volume["readOnly"] = true.into();
    let has_key = pod == Target::KubeApiserver && stage != Stage::Off;
    Ok((has_key || !of(cluster, pod)?.is_empty()).then_some(volume))
}
