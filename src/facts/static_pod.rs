//! A static pod's manifest. Only the fields that kprov reads are typed, so an odd value elsewhere hides none of them.

use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::{ContainerPort, Probe};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;
use serde_json::Value;

use super::paths;
use super::probe::Observation;
use crate::document;
use crate::inventory::Target;
use crate::inventory::values::Endpoint;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StaticPod {
    /// Empty if the manifest is missing or invalid.
    pub image: String,
    pub command: Vec<String>,
    args: Vec<String>,
    ports: Vec<ContainerPort>,
    readiness_probe: Option<Probe>,
    liveness_probe: Option<Probe>,
    volume_mounts: Vec<Mount>,
    volumes: Vec<Volume>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mount {
    name: String,
    mount_path: PathBuf,
    sub_path: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    name: String,
    host_path: Option<HostPath>,
}

#[derive(Deserialize)]
struct HostPath {
    path: PathBuf,
}

pub fn manifest_path(pod: Target) -> String {
    format!("{}{}.yaml", paths::MANIFESTS, pod.name())
}

/// Null if the manifest is missing or no YAML.
pub fn manifest_in(pod: Target, seen: &Observation) -> Value {
    document::from_yaml(&seen.text(&manifest_path(pod)), "").unwrap_or_default()
}

impl StaticPod {
    /// The manifest's first container, with the pod's volumes.
    pub fn of(manifest: &Value) -> Self {
        let spec = &manifest["spec"];
        let container = Self::deserialize(document::without_blanks(spec["containers"][0].clone()));
        Self {
            volumes: Vec::deserialize(&spec["volumes"]).unwrap_or_default(),
            ..container.unwrap_or_default()
        }
    }

    pub fn on_host(pod: Target, seen: &Observation) -> Self {
        Self::of(&manifest_in(pod, seen))
    }

    /// The value of `--name`. Of a repeated flag, the last counts.
    pub fn flag(&self, name: &str) -> Option<&str> {
        let words: Vec<&String> = self.command.iter().chain(&self.args).collect();
        words.iter().enumerate().rev().find_map(|(index, word)| {
            match word.trim_start_matches('-').strip_prefix(name)? {
                "" => words.get(index + 1).map(|value| value.as_str()),
                rest => rest.strip_prefix('='),
            }
        })
    }

    /// Where a path inside the container lies on the host, if a volume holds it.
    pub fn host_path(&self, path: &str) -> Option<PathBuf> {
        let mounts = self.volume_mounts.iter();
        let holders =
            mounts.filter_map(|mount| Some((mount, Path::new(path).strip_prefix(&mount.mount_path).ok()?)));
        let (mount, below) = holders.min_by_key(|(_, below)| below.as_os_str().len())?;
        let volume = self.volumes.iter().find(|volume| volume.name == mount.name)?;
        Some(volume.host_path.as_ref()?.path.join(mount.sub_path.clone().unwrap_or_default()).join(below))
    }

    /// The server and the path that the kubelet's own probe asks.
    pub fn health_url(&self) -> Option<(String, &str)> {
        let mut probes = [&self.readiness_probe, &self.liveness_probe].into_iter().flatten();
        let get = probes.find_map(|probe| probe.http_get.as_ref())?;
        let port = match &get.port {
            IntOrString::Int(number) => Some(*number),
            IntOrString::String(name) => self
                .ports
                .iter()
                .find(|port| port.name.as_ref() == Some(name))
                .map(|port| port.container_port),
        };
        let host = get.host.as_deref().unwrap_or("localhost").into();
        let endpoint = Endpoint { host, port: port.and_then(|port| port.try_into().ok()) };
        let scheme = get.scheme.as_deref().unwrap_or("http").to_lowercase();
        Some((format!("{scheme}://{endpoint}"), get.path.as_deref().unwrap_or("/")))
    }
}
