//! Arguments that only say what their program does anyway, in every release that kprov knows.
//!
//! kubespray writes many of them. An inventory need not, and nothing restarts merely to lose one.

use std::collections::BTreeMap;

use crate::inventory::Target;

const API_SERVER: &[(&str, &str)] = &[
    ("anonymous-auth", "true"),
    ("bind-address", "0.0.0.0"),
    ("default-not-ready-toleration-seconds", "300"),
    ("default-unreachable-toleration-seconds", "300"),
    ("enable-aggregator-routing", "false"),
    ("endpoint-reconciler-type", "lease"),
    ("etcd-compaction-interval", "5m0s"),
    ("event-ttl", "1h0m0s"),
    ("request-timeout", "1m0s"),
    ("service-account-lookup", "true"),
    ("service-node-port-range", "30000-32767"),
    ("storage-backend", "etcd3"),
];
const CONTROLLER_MANAGER: &[(&str, &str)] = &[
    ("leader-elect-lease-duration", "15s"),
    ("leader-elect-renew-deadline", "10s"),
    ("node-cidr-mask-size-ipv4", "24"),
    ("node-cidr-mask-size-ipv6", "64"),
    ("node-monitor-period", "5s"),
    ("terminated-pod-gc-threshold", "12500"),
];
const ETCD: &[(&str, &str)] = &[
    ("log-level", "info"),
    ("max-request-bytes", "1572864"),
    ("max-snapshots", "5"),
    ("max-wals", "5"),
    ("metrics", "basic"),
    ("proxy", "off"),
    ("quota-backend-bytes", "2147483648"),
];

/// Go reads `True` and `False`, which is how Ansible writes them, as it does `true` and `false`.
pub fn plain(value: &str) -> &str {
    ["true", "false"].into_iter().find(|word| word.eq_ignore_ascii_case(value)).unwrap_or(value)
}

pub fn is_default(pod: Target, name: &str, value: &str) -> bool {
    let table = match pod {
        Target::KubeApiserver => API_SERVER,
        Target::KubeControllerManager => CONTROLLER_MANAGER,
        Target::Etcd => ETCD,
        _ => &[],
    };
    table.contains(&(name, plain(value)))
}

/// Whether the program would do the same without this one of its `arguments`.
pub fn is_idle(pod: Target, name: &str, arguments: &BTreeMap<String, String>) -> bool {
    let counts_servers = arguments.get("endpoint-reconciler-type").is_some_and(|kind| kind == "master-count");
    name == "apiserver-count" && !counts_servers
        || arguments.get(name).is_some_and(|value| is_default(pod, name, value))
}
