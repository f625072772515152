//! A Node, as the API shows it.

use std::net::IpAddr;

use ipnet::IpNet;
use k8s_openapi::api::core::v1;

use crate::inventory::Version;
use crate::inventory::selector::Labels;
use crate::inventory::taint::Taint;

pub const CONTROL_PLANE_LABEL: &str = "node-role.kubernetes.io/control-plane";
pub const GROUP_LABEL: &str = "kprov/group";
const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";

#[derive(Clone, Copy)]
pub struct Node<'a>(pub &'a v1::Node);

impl<'a> Node<'a> {
    pub fn name(self) -> &'a str {
        self.0.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn label(self, key: &str) -> Option<&'a str> {
        self.0.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    pub fn labels(self) -> &'a Labels {
        static NONE: Labels = Labels::new();
        self.0.metadata.labels.as_ref().unwrap_or(&NONE)
    }

    pub fn annotation(self, key: &str) -> Option<&'a str> {
        self.0.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    pub fn is_control_plane(self) -> bool {
        self.label(CONTROL_PLANE_LABEL).is_some()
    }

    /// The group whose user-data it joined with.
    pub fn group(self) -> Option<&'a str> {
        self.label(GROUP_LABEL)
    }

    /// The kubelet lists its 50 largest images.
    pub fn has_image(self, ending: &str) -> bool {
        let images = self.0.status.iter().flat_map(|status| status.images.iter().flatten());
        images.flat_map(|image| image.names.iter().flatten()).any(|name| name.ends_with(ending))
    }

    pub fn is_cordoned(self) -> bool {
        self.0.spec.as_ref().and_then(|spec| spec.unschedulable) == Some(true)
    }

    pub fn taints(self) -> Vec<Taint> {
        let taint = |taint: &v1::Taint| Taint {
            key: taint.key.clone(),
            value: taint.value.clone().unwrap_or_default(),
            effect: taint.effect.clone(),
        };
        self.0.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).map(taint).collect()
    }

    /// Whether CoreDNS tolerates its taints, or will once the node is Ready.
    pub fn admits_coredns(self) -> bool {
        let is_tolerated = |taint: &Taint| {
            taint.effect == "PreferNoSchedule"
                || *taint == Taint::control_plane()
                || ["CriticalAddonsOnly", NOT_READY].contains(&taint.key.as_str())
        };
        self.taints().iter().all(is_tolerated)
    }

    /// Whether the scheduler still passes it over as not Ready. The taint outlasts the condition by a moment.
    pub fn is_starting(self) -> bool {
        self.why_not_ready().is_some() || self.taints().iter().any(|taint| taint.key == NOT_READY)
    }

    /// In seconds since 1970.
    pub fn created(self) -> Option<i64> {
        Some(self.0.metadata.creation_timestamp.as_ref()?.0.as_second())
    }

    pub fn pod_ranges(self) -> Vec<IpNet> {
        let ranges = self.0.spec.iter().flat_map(|spec| spec.pod_cidrs.iter().flatten());
        ranges.filter_map(|range| range.parse().ok()).collect()
    }

    /// With an external cloud provider the status has none at first, and the cloud's choice later. The kubelet then
    /// notes its own in an annotation.
    pub fn addresses(self) -> Vec<IpAddr> {
        if let Some(own) = self.annotation("alpha.kubernetes.io/provided-node-ip") {
            return own.split(',').filter_map(|address| address.parse().ok()).collect();
        }
        self.reported_addresses()
    }

    pub fn reported_addresses(self) -> Vec<IpAddr> {
        let all = self.0.status.iter().flat_map(|status| status.addresses.iter().flatten());
        all.filter(|one| one.type_ == "InternalIP").filter_map(|one| one.address.parse().ok()).collect()
    }

    pub fn provider_id(self) -> Option<&'a str> {
        self.0.spec.as_ref()?.provider_id.as_deref().filter(|id| !id.is_empty())
    }

    /// Whether the cloud's controller has yet to initialise it.
    pub fn awaits_cloud(self) -> bool {
        self.taints().iter().any(|taint| taint.key == UNINITIALIZED)
    }

    fn system(self) -> Option<&'a v1::NodeSystemInfo> {
        self.0.status.as_ref()?.node_info.as_ref()
    }

    pub fn boot_id(self) -> Option<&'a str> {
        Some(self.system()?.boot_id.as_str()).filter(|id| !id.is_empty())
    }

    pub fn version(self) -> Option<Version> {
        Version::find_in(&self.system()?.kubelet_version)
    }

    /// Such as `containerd`, once the kubelet has reported it.
    pub fn runtime(self) -> Option<&'a str> {
        Some(self.system()?.container_runtime_version.split_once(':')?.0)
    }

    fn readiness(self) -> Option<&'a v1::NodeCondition> {
        self.0.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == "Ready")
    }

    /// The conditions other than Ready that hold, such as `DiskPressure`, each with the kubelet's message.
    pub fn pressures(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let all = self.0.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let held =
            all.filter(|condition| condition.type_.ends_with("Pressure") && condition.status == "True");
        held.map(|condition| (condition.type_.as_str(), condition.message.as_deref().unwrap_or_default()))
    }

    /// Whether the kubelet has stopped reporting.
    pub fn is_silent(self) -> bool {
        self.readiness().is_some_and(|condition| condition.status == "Unknown")
    }

    /// The kubelet's reason, unless the node is Ready.
    pub fn why_not_ready(self) -> Option<&'a str> {
        match self.readiness() {
            Some(condition) if condition.status == "True" => None,
            Some(condition) => Some(condition.message.as_deref().unwrap_or_default()),
            None => Some("it has not reported yet"),
        }
    }
}
