//! The inventory's one list of phases to skip, translated for each kubeadm command and version.

use indexmap::IndexSet;

use crate::inventory::Inventory;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subcommand {
    Init,
    Join,
    UpgradeApply,
    UpgradeNode,
}

const EVER: u32 = u32::MAX;

/// A parent, its children, and the first and last minor that have them.
type Phases = (&'static str, &'static str, u32, u32);

const INIT: &[Phases] = &[
    (
        "",
        "preflight kubelet-start wait-control-plane upload-certs mark-control-plane bootstrap-token",
        0,
        EVER,
    ),
    ("", "show-join-command", 26, EVER),
    ("certs", "ca apiserver apiserver-kubelet-client front-proxy-ca front-proxy-client sa", 0, EVER),
    ("certs", "etcd-ca etcd-server etcd-peer etcd-healthcheck-client apiserver-etcd-client", 0, EVER),
    ("kubeconfig", "admin kubelet controller-manager scheduler", 0, EVER),
    ("kubeconfig", "super-admin", 29, EVER),
    ("etcd", "local", 0, EVER),
    ("control-plane", "apiserver controller-manager scheduler", 0, EVER),
    ("upload-config", "kubeadm kubelet", 0, EVER),
    ("kubelet-finalize", "experimental-cert-rotation", 0, 31),
    ("kubelet-finalize", "enable-client-cert-rotation", 31, EVER),
    ("addon", "coredns kube-proxy", 0, EVER),
];

const JOIN: &[Phases] = &[
    ("", "preflight check-etcd kubelet-start", 0, EVER),
    ("", "wait-control-plane", 30, EVER),
    ("", "etcd-join kubelet-wait-bootstrap", 31, EVER),
    ("control-plane-prepare", "download-certs certs kubeconfig control-plane", 0, EVER),
    ("control-plane-join", "mark-control-plane", 0, EVER),
    ("control-plane-join", "update-status", 0, 30),
    ("control-plane-join", "etcd", 0, 34),
];

const UPGRADE_APPLY: &[Phases] = &[
    ("", "preflight control-plane kubelet-config bootstrap-token post-upgrade", 32, EVER),
    ("upload-config", "kubeadm kubelet", 32, EVER),
    ("addon", "coredns kube-proxy", 32, EVER),
];

const UPGRADE_NODE: &[Phases] = &[
    ("", "preflight control-plane kubelet-config", 0, EVER),
    ("", "post-upgrade", 32, EVER),
    ("addon", "coredns kube-proxy", 32, EVER),
];

/// Names of one step in different versions or commands.
const SYNONYMS: [[&str; 2]; 3] = [
    ["kubelet-finalize/experimental-cert-rotation", "kubelet-finalize/enable-client-cert-rotation"],
    ["control-plane-join/etcd", "etcd-join"],
    ["mark-control-plane", "control-plane-join/mark-control-plane"],
];

pub fn known(command: Subcommand, minor: u32) -> IndexSet<String> {
    let table = match command {
        Subcommand::Init => INIT,
        Subcommand::Join => JOIN,
        Subcommand::UpgradeApply => UPGRADE_APPLY,
        Subcommand::UpgradeNode => UPGRADE_NODE,
    };
    let mut names = IndexSet::new();
    for (parent, children, ..) in table.iter().filter(|(.., first, last)| (*first..=*last).contains(&minor)) {
        if parent.is_empty() {
            names.extend(children.split(' ').map(String::from));
        } else {
            names.insert((*parent).to_owned());
            names.extend(children.split(' ').map(|child| format!("{parent}/{child}")));
        }
    }
    names
}

/// The names under which `command` of this minor knows the phase.
pub fn translate(phase: &str, command: Subcommand, minor: u32) -> Vec<String> {
    let known = known(command, minor);
    let names = SYNONYMS.into_iter().find(|names| names.contains(&phase)).unwrap_or([phase; 2]);
    names.into_iter().filter(|name| known.contains(*name)).map(String::from).collect()
}

pub fn skipped(inventory: &Inventory, command: Subcommand) -> IndexSet<String> {
    inventory
        .skipped_phases()
        .flat_map(|phase| translate(phase, command, inventory.cluster.minor()))
        .collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KubeadmAddOn {
    Coredns,
    KubeProxy,
}

impl KubeadmAddOn {
    pub const ALL: [KubeadmAddOn; 2] = [Self::Coredns, Self::KubeProxy];

    /// The name of its phase, its workload and its ConfigMap.
    pub fn name(self) -> &'static str {
        match self {
            Self::Coredns => "coredns",
            Self::KubeProxy => "kube-proxy",
        }
    }

    pub fn kind(self) -> &'static str {
        match self {
            Self::Coredns => "Deployment",
            Self::KubeProxy => "DaemonSet",
        }
    }

    pub fn is_wanted(self, inventory: &Inventory) -> bool {
        inventory.runs_kubeadms(self.name())
    }
}
