//! The kubelet's command-line flags. They stand in its unit, since kubeadm writes its own only once.

use super::credential_providers;
use crate::facts::Machine;
use crate::inventory::flags;

/// The flags that kprov or kubeadm sets, each with the key that is for it.
pub const RESERVED: [(&str, Option<&str>); 10] = [
    ("config", Some("a patch of `kubelet`")),
    ("kubeconfig", None),
    ("bootstrap-kubeconfig", None),
    ("cert-dir", None),
    ("hostname-override", Some("the host's name")),
    ("node-ip", Some("`address`")),
    ("node-labels", Some("`labels`")),
    ("register-with-taints", Some("`taints` or `registration_taints`")),
    ("container-runtime-endpoint", Some("`runtime`")),
    ("root-dir", Some("`kubelet.data_dir`")),
];

/// Those that the inventory's other keys call for.
pub fn derived(machine: Machine<'_>) -> impl Iterator<Item = (&str, &str)> {
    let (host, is_node) = (machine.host, !machine.host.is_dedicated_etcd());
    let has_providers = credential_providers::are_used(host);
    let flags = [
        ("cloud-provider", machine.inventory.cluster.cloud_provider.filter(|_| is_node).map(|_| "external")),
        ("provider-id", host.provider_id.as_deref()),
        ("root-dir", host.kubelet.data_dir.as_deref()),
        ("image-credential-provider-config", has_providers.then_some(credential_providers::FILE)),
        ("image-credential-provider-bin-dir", has_providers.then(|| host.kubelet.credential_provider_dir())),
    ];
    flags.into_iter().filter_map(|(name, value)| Some((name, value?)))
}

/// A kubelet that runs only etcd has no API, which most flags are about, so it gets none of `kubelet.args`.
pub fn all(machine: Machine<'_>) -> impl Iterator<Item = String> {
    let written = flags::pairs(&machine.host.kubelet.args).filter(move |_| !machine.host.is_dedicated_etcd());
    derived(machine).chain(written).map(|(name, value)| format!("--{name}={value}"))
}
