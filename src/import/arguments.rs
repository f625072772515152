//! An extra argument wins over the variable for the same flag, as in kubespray's templates. `check` refuses both.

use serde_json::Value;

use super::draft::Draft;
use super::settings::{self, Leaf, Path, path};

const COMPONENTS: [&str; 3] = ["api_server", "controller_manager", "scheduler"];

/// Flags whose key is simply dropped, below `cluster`.
const DROPPED: [(&str, &str); 19] = [
    ("api_server.args.service-node-port-range", "api_server.node_port_range"),
    ("api_server.args.event-ttl", "api_server.event_ttl"),
    ("api_server.args.encryption-provider-config", "encrypt_secrets"),
    ("api_server.args.oidc-ca-file", "api_server.oidc.ca"),
    ("api_server.args.oidc-username-claim", "api_server.oidc.username_claim"),
    ("api_server.args.oidc-username-prefix", "api_server.oidc.username_prefix"),
    ("api_server.args.oidc-groups-claim", "api_server.oidc.groups_claim"),
    ("api_server.args.oidc-groups-prefix", "api_server.oidc.groups_prefix"),
    ("api_server.args.authentication-config", "api_server.authentication_config"),
    ("api_server.args.authorization-config", "api_server.authorization_config"),
    ("api_server.args.enable-admission-plugins", "api_server.admission.enable"),
    ("api_server.args.disable-admission-plugins", "api_server.admission.disable"),
    ("api_server.args.admission-control-config-file", "api_server.admission.config"),
    ("api_server.args.audit-log-maxage", "api_server.audit.max_age_days"),
    ("api_server.args.audit-log-maxbackup", "api_server.audit.max_backups"),
    ("api_server.args.audit-log-maxsize", "api_server.audit.max_size_mb"),
    ("api_server.args.audit-webhook-batch-max-wait", "api_server.audit.webhook.batch_max_wait"),
    ("scheduler.args.config", "scheduler.config"),
    ("etcd.args.data-dir", "etcd.data_dir"),
];
/// Flags whose key cannot be done without, so it takes their value.
const MOVED: [(&str, &str); 6] = [
    ("api_server.args.oidc-issuer-url", "cluster.api_server.oidc.issuer_url"),
    ("api_server.args.oidc-client-id", "cluster.api_server.oidc.client_id"),
    ("api_server.args.audit-log-path", "cluster.api_server.audit.log"),
    ("controller_manager.args.node-cidr-mask-size", "network.node_prefix"),
    ("controller_manager.args.node-cidr-mask-size-ipv4", "network.node_prefix"),
    ("controller_manager.args.node-cidr-mask-size-ipv6", "network.node_prefix_ipv6"),
];
/// Flags whose key serves every component: the flag, the key, and the field of the kubelet's configuration.
const SHARED: [(&str, &str, &str); 3] = [
    ("feature-gates", "cluster.feature_gates", "featureGates"),
    ("tls-min-version", "cluster.tls.min_version", "tlsMinVersion"),
    ("tls-cipher-suites", "cluster.tls.cipher_suites", "tlsCipherSuites"),
];

fn of_cluster(key: &str) -> Path {
    path(&format!("cluster.{key}"))
}

/// Gives each component the key's value by itself, unless it has an argument of its own.
fn spread(draft: &mut Draft, (flag, key, field): (&str, &str, &str)) {
    let (key, arguments) = (path(key), COMPONENTS.map(|name| of_cluster(&format!("{name}.args.{flag}"))));
    let of_others = [
        path(&format!("kubelet.args.{flag}")),
        of_cluster(&format!("etcd.args.{}", flag.replace("tls-c", "c"))),
    ];
    // The kubelet adds the gates of a flag to those of its file, and etcd's are its own.
    let rivals = arguments.iter().chain(of_others.iter().filter(|_| flag != "feature-gates"));
    if !rivals.into_iter().any(|rival| draft.layers().any(|layer| layer.contains_key(rival))) {
        return;
    }
    let leaves: Vec<(Path, Leaf)> = draft.cluster.extract_if(.., |own, _| own.starts_with(&key)).collect();
    let mut words = Vec::new();
    for (own, mut leaf) in leaves.iter().cloned() {
        if let Value::String(version) = &leaf.value {
            leaf.value = format!("VersionTLS{}", version.replace('.', "")).into();
        }
        let gate = &own[key.len()..];
        words.extend(gate.first().map(|name| format!("{name}={}", leaf.value)));
        words.extend(crate::document::strings(&leaf.value).chain(leaf.value.as_str()).map(String::from));
        let patched = |target: &str| [&path(&format!("patch.{target}.{field}")), gate].concat();
        for host in draft.hosts.values_mut() {
            host.entry(patched("kubelet")).or_insert(leaf.clone());
        }
        if !gate.is_empty() && !draft.cluster.contains_key(&path("network.kube_proxy.enabled")) {
            draft.cluster.entry(patched("kube-proxy")).or_insert(leaf);
        }
    }
    for (argument, (_, leaf)) in arguments.into_iter().zip(leaves.first().into_iter().cycle()) {
        draft.cluster.entry(argument).or_insert(Leaf { value: words.join(",").into(), ..leaf.clone() });
    }
}

/// Returns the origin of each setting that has lost, with the flag that has won.
pub fn let_win(draft: &mut Draft) -> Vec<(String, &'static str)> {
    SHARED.into_iter().for_each(|shared| spread(draft, shared));
    let (cluster, mut lost) = (&mut draft.cluster, Vec::new());
    let name = |flag: &'static str| flag.rsplit('.').next().unwrap_or(flag);
    for (flag, key) in DROPPED {
        if cluster.contains_key(&of_cluster(flag)) {
            lost.extend(cluster.shift_remove(&of_cluster(key)).map(|leaf| (leaf.origin, name(flag))));
        }
    }
    let has_ipv4 =
        cluster.get(&path("network.pod_subnets")).is_none_or(|leaf| leaf.value.to_string().contains('.'));
    for (flag, key) in MOVED {
        let key =
            path(if key == "network.node_prefix" && !has_ipv4 { "network.node_prefix_ipv6" } else { key });
        let is_prefix = key[0] == "network";
        let Some(text) = cluster.get(&of_cluster(flag)).and_then(|leaf| leaf.value.as_str()) else {
            continue;
        };
        let value = match is_prefix {
            true => text.parse::<u8>().ok().map(Value::from),
            false => cluster.contains_key(&key).then(|| text.into()),
        };
        if let Some((value, leaf)) =
            value.and_then(|value| Some((value, cluster.shift_remove(&of_cluster(flag))?)))
        {
            lost.extend(cluster.get(&key).map(|old| (old.origin.clone(), name(flag))));
            settings::insert(cluster, key, Leaf { value, ..leaf });
        }
    }
    lost
}
