//! What a change restarts. The guards go by this, and plans show its text.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::inventory::Target;
use crate::inventory::host::ContainerRuntime;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Restart {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    Kubelet,
    Runtime(ContainerRuntime),
    /// A reboot.
    Host,
    /// Pods anywhere in the cluster, as `KIND/NAME`.
    Workload(String),
    /// Any other systemd unit.
    Unit(String),
}

impl Restart {
    pub fn of_pod(pod: Target) -> Self {
        Self::named(&pod.name())
    }

    /// A static pod or a systemd unit.
    pub fn named(name: &str) -> Self {
        let runtimes = [ContainerRuntime::Containerd, ContainerRuntime::CriO].map(Self::Runtime);
        let known = [Self::Etcd, Self::ApiServer, Self::ControllerManager, Self::Scheduler, Self::Kubelet];
        let mut known = known.into_iter().chain(runtimes);
        known.find(|one| one.to_string() == name).unwrap_or_else(|| Self::Unit(name.into()))
    }

    pub fn stops_etcd(&self) -> bool {
        matches!(self, Self::Etcd | Self::Host)
    }

    pub fn stops_api(&self) -> bool {
        self.stops_etcd() || *self == Self::ApiServer
    }

    pub fn is_of_control_plane(&self) -> bool {
        self.stops_api() || matches!(self, Self::ControllerManager | Self::Scheduler)
    }
}

impl fmt::Display for Restart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::Kubelet => "kubelet",
            Self::Runtime(runtime) => runtime.name(),
            Self::Host => "the host",
            Self::Workload(name) | Self::Unit(name) => name,
        })
    }
}

impl Serialize for Restart {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
