//! The table's own filters, for variables whose shape kprov does not share.

mod hooks;
mod metallb;
mod registries;
mod ssh;

use std::path::Path;

use minijinja::{Environment, Value};
use serde_json::{Map, Value as Json, json};

use super::ansible::jinja::{Outcome, failure, from_json, to_json};
use crate::document::{from_yaml, items, strings, without_blanks};
use crate::inventory::{Version, read_text, versions};

type Shape = fn(&Json) -> Outcome<Json>;

pub fn add_to(environment: &mut Environment) {
    let shapes: [(&str, Shape); 25] = [
        ("as_text", as_text),
        ("local_path", local_path),
        ("proxy_command", ssh::proxy_command),
        ("gates", gates),
        ("flags", flags),
        ("kubelet_keys", kubelet_keys),
        ("pairs", pairs),
        ("from_toml", from_toml),
        ("etcd_flags", etcd_flags),
        ("insecure", registries::insecure),
        ("sysctls", sysctls),
        ("volumes", volumes),
        ("pod_patches", pod_patches),
        ("mirrors", registries::mirrors),
        ("crio_mirrors", registries::crio_mirrors),
        ("logins", registries::logins),
        ("runtimes", runtimes),
        ("stub_zones", stub_zones),
        ("forward_options", forward_options),
        ("host_names", host_names),
        ("rewrites", rewrites),
        ("bgp_peers", bgp_peers),
        ("volume_classes", volume_classes),
        ("cilium_pools", cilium_pools),
        ("old_metallb", metallb::from_old_variables),
    ];
    for (name, shape) in shapes {
        environment
            .add_filter(name, move |value: &Value| shape(&to_json(value)?).map(|shaped| from_json(&shaped)));
    }
    environment.add_filter("metallb_objects", |config: &Value, namespace: &str| {
        to_json(config).map(|config| from_json(&metallb::objects(&config, namespace)))
    });
    environment.add_filter("metallb_keys", |config: &Value, addresses: &Value| {
        Outcome::Ok(from_json(&metallb::keys(&to_json(config)?, &to_json(addresses)?)?))
    });
    environment.add_filter("hook", |settings: &Value, name: &str| hooks::playbook(&to_json(settings)?, name));
    environment.add_filter("kprov_version", |component: &str, kubernetes: &str| {
        let known = versions::all().iter().find(|known| known.name == component);
        known
            .zip(Version::parse(kubernetes))
            .map(|(known, version)| known.default_for(version.minor).to_string())
    });
    environment.add_filter("has_other_root", |list: &Value, is_inline: bool| {
        to_json(list).map(|list| registries::has_other_root(&list, is_inline))
    });
    environment.add_filter("repository_mirrors", |repository: &str, known: &Value| {
        to_json(known).map(|known| from_json(&registries::repository_mirrors(repository, &known)))
    });
    environment.add_filter("cilium_objects", |kinds: &Value, api: &str| {
        Outcome::Ok(from_json(&cilium_objects(&to_json(kinds)?, api)?))
    });
    environment.add_filter("old_mirrors", |map: &Value, is_insecure: bool| {
        to_json(map).map(|map| from_json(&registries::old_mirrors(&map, is_insecure)))
    });
}

fn entries(map: &Json) -> impl Iterator<Item = (&String, &Json)> {
    map.as_object().into_iter().flatten()
}

fn field<'a>(item: &'a Json, name: &str) -> Outcome<&'a str> {
    item[name].as_str().ok_or_else(|| failure(format!("an entry has no `{name}`")))
}

fn is_on(value: &Json) -> bool {
    from_json(value).to_string().eq_ignore_ascii_case("true")
}

fn number(value: &Json) -> Outcome<u64> {
    value
        .as_u64()
        .or_else(|| value.as_str()?.parse().ok())
        .ok_or_else(|| failure("an AS number is not a number"))
}

/// A map's values as kubespray's templates print them, so `true` becomes `True`.
fn as_text(map: &Json) -> Outcome<Json> {
    Ok(entries(map).map(|(key, value)| (key.clone(), from_json(value).to_string())).collect())
}

/// Ansible starts a relative path where it is run, and kprov at the inventory.
fn local_path(path: &Json) -> Outcome<Json> {
    match path.as_str() {
        Some(text) if !text.starts_with('~') => {
            Ok(json!(std::path::absolute(text).ok().map(|path| path.display().to_string())))
        }
        _ => Ok(path.clone()),
    }
}

fn gates(list: &Json) -> Outcome<Json> {
    let gate = |item: &Json| {
        let (name, state) = item.as_str()?.split_once('=')?;
        Some((name.trim().to_owned(), state.trim().to_lowercase().parse::<bool>().ok()?))
    };
    items(list)
        .map(gate)
        .collect::<Option<_>>()
        .ok_or_else(|| failure("a feature gate is not `Name=true` or `Name=false`"))
}

/// A command line, or a list of its parts, as a map. A flag that is repeated gets a list.
fn flags(line: &Json) -> Outcome<Json> {
    let line = crate::text::joined(strings(line).chain(line.as_str()), " ");
    let words = shlex::split(&line).ok_or_else(|| failure("a quote is not closed"))?;
    let (mut flags, mut words) = (Map::new(), words.iter().peekable());
    while let Some(word) = words.next() {
        let flag = word.strip_prefix('-').ok_or_else(|| failure("it has a word that is no flag"))?;
        let (name, value) = flag.split_once('=').unwrap_or_else(|| {
            (flag, words.next_if(|next| !next.starts_with('-')).map_or("true", String::as_str))
        });
        let all = flags.entry(name.trim_start_matches('-')).or_insert(Json::Null);
        *all = match all.take() {
            Json::Null => value.into(),
            Json::Array(earlier) => earlier.into_iter().chain([value.into()]).collect(),
            first => json!([first, value]),
        };
    }
    Ok(flags.into())
}

/// kprov has keys for some of the kubelet's flags, and refuses those as arguments.
fn kubelet_keys(flags: &Json) -> Outcome<Json> {
    let mut keys = json!({});
    for (flag, value) in entries(flags) {
        let (text, key) = (value.as_str().unwrap_or_default(), flag.replace('-', "_"));
        match flag.as_str() {
            // These are settings of the host, which the table takes out itself.
            "node-labels" | "register-with-taints" | "node-ip" => {}
            "root-dir" => keys["data_dir"] = value.clone(),
            "max-pods" | "rotate-server-certificates" => {
                keys[key] = serde_json::from_str(text).unwrap_or(value.clone())
            }
            "system-reserved"
            | "kube-reserved"
            | "eviction-hard"
            | "eviction-soft"
            | "eviction-soft-grace-period" => {
                keys[key] = pairs(value)?;
            }
            _ => keys["args"][flag] = value.clone(),
        }
    }
    Ok(keys)
}

/// `a=1,b<2`, as a map.
fn pairs(text: &Json) -> Outcome<Json> {
    let text = text.as_str().ok_or_else(|| failure("a flag that takes a list is given twice"))?;
    Ok(text.split(',').filter_map(|pair| pair.split_once(['=', '<'])).collect())
}

fn from_toml(text: &Json) -> Outcome<Json> {
    toml::from_str(text.as_str().unwrap_or_default()).map_err(|_| failure("it is not TOML"))
}

/// kubespray gives an etcd on the host its settings as `ETCD_NAME_OF_FLAG`.
fn etcd_flags(map: &Json) -> Outcome<Json> {
    let flag = |name: &str| name.trim_start_matches("ETCD_").to_lowercase().replace('_', "-");
    Ok(entries(&as_text(map)?).map(|(name, value)| (flag(name), value.clone())).collect())
}

fn sysctls(list: &Json) -> Outcome<Json> {
    items(list).map(|item| Ok((field(item, "name")?, item["value"].clone()))).collect()
}

fn volumes(list: &Json) -> Outcome<Json> {
    let volume = |item: &Json| {
        let is_read_only = item["readOnly"].as_bool().unwrap_or(item["writable"] != true);
        Ok(json!({
            "name": field(item, "name")?,
            "hostPath": field(item, "hostPath")?,
            "mountPath": field(item, "mountPath")?,
            "readOnly": is_read_only,
        }))
    };
    items(list).map(volume).collect()
}

/// kubeadm takes a patch's target and type from its name, which is `TARGET[SUFFIX][+TYPE].ENDING`.
fn patches_in(folder: &Path) -> Outcome<Json> {
    const TARGETS: [&str; 5] =
        ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubeletconfiguration"];
    let listed = std::fs::read_dir(folder).map_err(|_| failure("its source_dir cannot be read"))?;
    let mut names: Vec<String> =
        listed.flatten().map(|entry| entry.file_name().to_string_lossy().into()).collect();
    names.sort();
    let patch = |name: &String| {
        let stem = name.strip_suffix(".yaml").or(name.strip_suffix(".json"))?;
        let target = TARGETS.into_iter().find(|target| stem.starts_with(target))?;
        let patch = read_text(&folder.join(name)).and_then(|text| from_yaml(&text, name));
        let patch = patch.map_err(|_| failure(format!("{name} in its source_dir is not one YAML document")));
        Some(patch.map(|patch| json!({"target": target, "type": stem.split_once('+').map(|(_, kind)| kind), "patch": patch})))
    };
    names.iter().filter_map(patch).collect()
}

/// Up to 2.26 it is a map that names a folder of patches.
fn pod_patches(list: &Json) -> Outcome<Json> {
    if list.is_object() {
        return pod_patches(&patches_in(Path::new(field(list, "source_dir")?))?);
    }
    let patch = |item: &Json| {
        let target = field(item, "target")?.replace("kubeletconfiguration", "kubelet");
        Ok(json!({"target": target, item["type"].as_str().unwrap_or("strategic"): item["patch"]}))
    };
    items(list).map(patch).collect()
}

fn runtimes(list: &Json) -> Outcome<Json> {
    let runtime = |item: &Json| {
        // kubespray prints these into TOML, so they may be written as TOML.
        let typed = |value: &Json| {
            value.as_str().map_or(value.clone(), |text| serde_json::from_str(text).unwrap_or(text.into()))
        };
        let options: Map<_, _> =
            entries(&item["options"]).map(|(key, value)| (key.clone(), typed(value))).collect();
        Ok((
            field(item, "name")?.to_owned(),
            without_blanks(json!({"type": item["type"], "options": options})),
        ))
    };
    items(list).map(runtime).collect()
}

fn stub_zones(list: &Json) -> Outcome<Json> {
    let zones = items(list).flat_map(|block| strings(&block["zones"]).map(move |zone| (zone, block)));
    Ok(zones.map(|(zone, block)| (zone.trim_end_matches(":53"), block["nameservers"].clone())).collect())
}

/// An option with no argument is a switch.
fn forward_options(map: &Json) -> Outcome<Json> {
    let typed = |value: &Json| match value.as_str() {
        Some("") => true.into(),
        Some(text) => text.parse::<u32>().map_or(value.clone(), Json::from),
        None => value.clone(),
    };
    Ok(entries(map).map(|(name, value)| (name.clone(), typed(value))).collect())
}

/// Lines as in /etc/hosts, as the addresses of each name.
fn host_names(text: &Json) -> Outcome<Json> {
    let mut names = json!({});
    for line in text.as_str().unwrap_or_default().lines() {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        let address = words.next().map(Json::from);
        for name in words {
            names[name] = items(&names[name]).chain(&address).cloned().collect();
        }
    }
    Ok(names)
}

/// CoreDNS's `rewrite name FROM TO` lines. Any other line gives null.
fn rewrites(text: &Json) -> Outcome<Json> {
    let lines = text.as_str().unwrap_or_default().lines().filter(|line| !line.trim().is_empty());
    let pair = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["rewrite", "name", from, to] | ["rewrite", "name", "exact", from, to] => {
            Some((from.to_owned(), json!(to)))
        }
        _ => None,
    };
    Ok(lines.map(pair).collect::<Option<Json>>().unwrap_or_default())
}

/// A list of Calico's peers, or of kube-vip's `ADDRESS:AS:PASSWORD:MULTIHOP`, as kprov's `bgp.peers`.
fn bgp_peers(list: &Json) -> Outcome<Json> {
    let peer = |(index, item): (usize, &Json)| {
        let parts: Vec<&str> = item.as_str().unwrap_or_default().split(':').collect();
        let peer = match parts[..] {
            [address, asn, ref rest @ ..] => json!({
                "address": address,
                "asn": number(&asn.into())?,
                "password": rest.first().filter(|password| !password.is_empty()),
                "multihop": rest.get(1).is_some_and(|flag| *flag == "true").then_some(true),
            }),
            _ => json!({"address": field(item, "router_id")?, "asn": number(&item["as"])?}),
        };
        Ok((item["name"].as_str().map_or(format!("router{}", index + 1), String::from), peer))
    };
    items(list).enumerate().map(peer).collect()
}

/// The local volume provisioner's classes, as its chart takes them.
fn volume_classes(map: &Json) -> Outcome<Json> {
    let class = |(name, class): (&String, &Json)| {
        json!({
            "name": name,
            "hostDir": class["host_dir"],
            "mountDir": class["mount_dir"],
            "volumeMode": class["volume_mode"],
            "fsType": class["fs_type"],
            "namePattern": class["name_pattern"],
            "blockCleanerCommand": class["block_cleaner_command"],
            "storageClass": {"reclaimPolicy": class["reclaim_policy"].as_str().unwrap_or("Delete")},
        })
    };
    Ok(entries(map).map(class).collect())
}

/// `kinds` has a list of names, labels and specs for each kind.
fn cilium_objects(kinds: &Json, api: &str) -> Outcome<Json> {
    let object = |kind: &String, item: &Json| {
        let metadata = without_blanks(json!({"name": field(item, "name")?, "labels": item["labels"]}));
        Ok(json!({"apiVersion": api, "kind": kind, "metadata": metadata, "spec": item["spec"]}))
    };
    entries(kinds).flat_map(|(kind, list)| items(list).map(move |item| object(kind, item))).collect()
}

fn cilium_pools(list: &Json) -> Outcome<Json> {
    let pool = |pool: &Json| {
        let cidrs = strings(&pool["cidrs"]).map(|cidr| json!({"cidr": cidr}));
        let blocks: Json = cidrs.chain(items(&pool["ranges"]).cloned()).collect();
        let metadata = json!({"name": field(pool, "name")?});
        Ok(
            json!({"apiVersion": "cilium.io/v2alpha1", "kind": "CiliumLoadBalancerIPPool", "metadata": metadata, "spec": {"blocks": blocks}}),
        )
    };
    items(list).map(pool).collect()
}
