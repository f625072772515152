//! A node's rendered files as flat settings, in one spelling for kubespray's and kprov's.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

pub type Flat = BTreeMap<String, String>;

/// Settings that have another name in other versions.
const MOVED: [(&str, &str); 12] = [
    (".plugins.io.containerd.grpc.v1.cri.", ".cri."),
    (".plugins.io.containerd.cri.v1.runtime.", ".cri."),
    (".plugins.io.containerd.cri.v1.images.", ".cri."),
    (".plugins.io.containerd.nri.v1.", "."),
    (".plugins.io.containerd.server.v1.", "."),
    (".plugins.io.containerd.metrics.v1.grpc-prometheus.", ".metrics."),
    (".containerd.snapshotter", ".snapshotter"),
    (".containerd.discard_unpacked_layers", ".discard_unpacked_layers"),
    (".pinned_images.sandbox", ".sandbox_image"),
    (".options.binaryName", ".options.BinaryName"),
    (".options.systemdCgroup", ".options.SystemdCgroup"),
    ("mask-size-ipv4", "mask-size"),
];

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

pub fn flatten(key: String, value: &Value, flat: &mut Flat) {
    match value {
        Value::Object(map) => {
            map.iter().for_each(|(name, inner)| flatten(format!("{key}.{name}"), inner, flat))
        }
        Value::Array(list) if key.ends_with("xtraArgs") => {
            list.iter()
                .for_each(|flag| flatten(format!("{key}.{}", text(&flag["name"])), &flag["value"], flat));
        }
        value if key.ends_with("admission-plugins") || key.ends_with(".endpoints") => {
            flat.insert(key, Vec::from_iter(BTreeSet::from_iter(text(value).split(','))).join(","));
        }
        value => {
            flat.insert(MOVED.iter().fold(key, |key, (old, new)| key.replace(old, new)), text(value));
        }
    }
}

/// One spelling for values that mean the same.
pub fn text(value: &Value) -> String {
    let word = |word: &str| match word {
        "True" | "False" => word.to_lowercase(),
        _ if word.ends_with("=True") || word.ends_with("=False") => {
            word.replace("=True", "=true").replace("=False", "=false")
        }
        "::" => "0.0.0.0".into(),
        _ => {
            word.parse::<ipnet::IpNet>().map_or(word.replace("/var/run/", "/run/"), |range| range.to_string())
        }
    };
    let parts: Vec<String> = match value {
        Value::Null => Vec::new(),
        Value::String(text) => text.split(',').map(word).collect(),
        Value::Array(list) => list.iter().map(text).collect(),
        Value::Object(map) => {
            BTreeMap::from_iter(map).iter().map(|(key, it)| format!("{key}={}", text(it))).collect()
        }
        other => vec![other.to_string()],
    };
    parts.join(",")
}

/// The API roots that containerd asks for a registry's images, in order. `file` is its hosts.toml.
fn endpoints(registry: &str, file: &Value) -> Value {
    let own = file["server"].as_str().map_or(format!("https://{registry}"), String::from);
    let authority = |url: &str| url.split('/').nth(2).unwrap_or(url).replace("registry-1.", "");
    let is_listed = entries(&file["host"]).any(|(url, _)| {
        authority(url) == authority(&own)
            && url.trim_end_matches('/').matches('/').count() == own.matches('/').count()
    });
    let endpoint = |(url, settings): (&String, &Value)| {
        let url = if url.contains("://") { url.clone() } else { format!("https://{url}") };
        let url = url.trim_end_matches('/').replace("registry-1.docker.io", "docker.io");
        let is_root = settings["override_path"] == true || url.ends_with("/v2");
        let is_unchecked = settings["skip_verify"] == true && url.starts_with("https");
        format!("{url}{}{}", if is_root { "" } else { "/v2" }, if is_unchecked { " unchecked" } else { "" })
    };
    let all: Vec<_> =
        entries(&file["host"]).chain((!is_listed).then_some((&own, file))).map(endpoint).collect();
    json!((all != [format!("https://{registry}/v2")]).then_some(all))
}

/// Moves the mirrors that older releases have in config.toml to the form of hosts.toml.
fn inline_mirrors(config: &mut Value) -> Value {
    let Some(registry) = config.pointer_mut("/plugins/io.containerd.grpc.v1.cri/registry") else {
        return Value::Null;
    };
    let host = |url: &Value| {
        let url = text(url);
        let tls = &registry["configs"][url.split('/').nth(2).unwrap_or_default()]["tls"];
        let has_path = url.trim_end_matches('/').matches('/').count() > 2;
        (url, json!({"override_path": has_path, "skip_verify": tls["insecure_skip_verify"]}))
    };
    let file = |(name, mirror): (&String, &Value)| {
        (name.clone(), json!({"host": items(&mirror["endpoint"]).map(host).collect::<Value>()}))
    };
    let files = entries(&registry["mirrors"]).map(file).collect();
    registry["mirrors"].take();
    for settings in registry["configs"].as_object_mut().into_iter().flat_map(|all| all.values_mut()) {
        settings["tls"].take();
    }
    files
}

/// Each directive and option of a Corefile, as `ZONE.DIRECTIVE.OPTION`. The root zone is `root`.
fn directives(corefile: &str) -> Flat {
    let (mut flat, mut zones, mut path) = (Flat::new(), Vec::new(), Vec::new());
    for line in corefile.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let words: Vec<&str> = line.trim_end_matches('{').split_whitespace().collect();
        if line == "}" {
            path.pop().is_none().then(|| zones.clear());
        } else if zones.is_empty() {
            zones.extend(words.iter().map(|zone| zone.trim_end_matches(":53").trim_end_matches('.')));
        } else {
            let arguments = words[1..].join(" ").replace("name exact ", "name ");
            for zone in zones.iter().map(|zone| if zone.is_empty() { "root" } else { zone }) {
                let key = [&[zone], &path[..], &words[..1]].concat().join(".");
                let earlier = flat.get(&key).into_iter().flat_map(|all| all.split("; "));
                let all: BTreeSet<&str> =
                    earlier.chain([if words.len() > 1 { &arguments } else { "on" }]).collect();
                flat.insert(key, Vec::from_iter(all).join("; "));
            }
            path.extend(line.ends_with('{').then_some(words[0]));
        }
    }
    flat
}

fn cluster_dns(node: &Value) -> Value {
    let written = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut all = directives(&written(&node["coredns"]["Corefile"]));
    // The node-local cache's zones count where it sends them to servers of their own.
    let is_stub = |(key, servers): &(String, String)| {
        key.ends_with(".forward") && ![". cluster", ". upstream"].contains(&servers.as_str())
    };
    let cache = directives(&written(&node["node_cache"]));
    for (forward, _) in cache.clone().into_iter().filter(is_stub) {
        let zone = forward.trim_end_matches("forward");
        all.extend(cache.clone().into_iter().filter(|(key, _)| key.starts_with(zone)));
    }
    for line in written(&node["coredns"]["hosts"]).lines() {
        let mut words = line.split('#').next().unwrap().split_whitespace();
        let address = words.next().unwrap_or_default();
        all.extend(words.map(|name| (format!("answers.{name}.{address}"), "on".into())));
    }
    let pods = &node["coredns_pods"]["spec"];
    let pod = &pods["template"]["spec"];
    let is_own = |it: &&Value| !text(&it["key"]).starts_with("node-role.kubernetes.io/");
    let tolerations: Value = items(&pod["tolerations"]).filter(is_own).map(without_nulls).collect();
    json!({"zones": all, "replicas": pods["replicas"], "nodeSelector": pod["nodeSelector"],
        "tolerations": tolerations, "resources": pod["containers"][0]["resources"]})
}

fn without_nulls(map: &Value) -> Value {
    entries(map).filter(|(_, value)| !value.is_null()).map(|(key, value)| (key, value.clone())).collect()
}

/// `node` is one entry of what templates.py prints.
pub fn settings_of(node: &Value) -> Flat {
    let (mut flat, mut containerd) = (Flat::new(), node["containerd"].clone());
    let kinds = [
        ("InitConfiguration", "init"),
        ("ClusterConfiguration", "cluster"),
        ("KubeProxyConfiguration", "proxy"),
    ];
    for (kind, prefix) in kinds {
        let document = items(&node["kubeadm"]).find(|it| it["kind"] == kind);
        flatten(prefix.into(), document.unwrap_or(&Value::Null), &mut flat);
    }
    let inline = inline_mirrors(&mut containerd);
    for (registry, file) in entries(&inline).chain(entries(&node["hosts_files"])) {
        flatten(format!("registry.{registry}"), &endpoints(registry, file), &mut flat);
    }
    let parts = [
        ("containerd", &containerd),
        ("kubelet", &node["kubelet"]),
        ("sysctl", &node["sysctl"]),
        ("coredns", &cluster_dns(node)),
    ];
    parts.into_iter().for_each(|(prefix, part)| flatten(prefix.into(), part, &mut flat));
    flat.retain(|_, value| !value.is_empty());
    flat
}
