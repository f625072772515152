//! `kubelet.args` that would contradict kprov, kubeadm or another key. A flag wins over the kubelet's configuration.

use crate::diagnostic::{Diagnostic, Findings};
use crate::facts::Machine;
use crate::kubeadm::config::kubelet_flags::{RESERVED, derived};

/// The flags for which there is a host setting or one of the cluster, by that key.
const KEYS: [(&str, &str); 10] = [
    ("max-pods", "kubelet.max_pods"),
    ("system-reserved", "kubelet.system_reserved"),
    ("kube-reserved", "kubelet.kube_reserved"),
    ("eviction-hard", "kubelet.eviction_hard"),
    ("eviction-soft", "kubelet.eviction_soft"),
    ("eviction-soft-grace-period", "kubelet.eviction_soft_grace_period"),
    ("rotate-server-certificates", "kubelet.rotate_server_certificates"),
    ("cluster-domain", "cluster.domain"),
    ("tls-min-version", "cluster.tls.min_version"),
    ("tls-cipher-suites", "cluster.tls.cipher_suites"),
];

pub fn check(machine: Machine, findings: &mut Findings) {
    super::outdated::check_kubelet_args(machine, findings);
    let (inventory, host) = (machine.inventory, machine.host);
    let is_set = |key: &str| {
        let path: Vec<&str> = key.split('.').collect();
        inventory.is_written(&path)
            || inventory.layers_of(&host.name).iter().any(|layer| layer.settings.get(&path).is_some())
    };
    for (name, values) in &host.kubelet.args {
        let reserved = RESERVED.iter().find(|(flag, _)| *flag == &**name);
        let key = KEYS.iter().find(|(flag, key)| *flag == &**name && is_set(key));
        let (problem, hint) = match (reserved, key) {
            (Some((_, instead)), _) => {
                ("is kprov's to set".into(), instead.map_or("remove it".into(), |key| format!("use {key}")))
            }
            (_, Some((_, key))) => (format!("is also set through {key}"), "keep one of the two".into()),
            _ if derived(machine).any(|(flag, _)| flag == &**name) => {
                ("is also set through a key of its own".into(), "keep one of the two".into())
            }
            _ if values.iter().any(|value| value.contains(char::is_control)) => {
                ("has a control character".to_owned(), "write one line of text, with no tab".to_owned())
            }
            _ => continue,
        };
        let at = inventory.locate_setting(host, &["kubelet", "args", name]);
        findings.error(Diagnostic::new(format!("the kubelet's argument {name} {problem}")).at(at).hint(hint));
    }
}
