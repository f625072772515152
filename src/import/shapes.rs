//! The table's own filters, for variables whose shape kprov does not share.

use minijinja::{Environment, Value};
use serde_json::{Map, Value as Json, json};

use super::ansible::jinja::{Outcome, failure, from_json, to_json};
use super::typed::is_blank;
use crate::document::{items, strings, without_blanks};

type Shape = fn(&Json) -> Outcome<Json>;

pub fn add_to(environment: &mut Environment) {
    let shapes: [(&str, Shape); 14] = [
        ("as_text", as_text),
        ("local_path", local_path),
        ("gates", gates),
        ("flags", flags),
        ("named", named),
        ("etcd_flags", etcd_flags),
        ("insecure", insecure),
        ("sysctls", sysctls),
        ("volumes", volumes),
        ("pod_patches", pod_patches),
        ("mirrors", mirrors),
        ("logins", logins),
        ("runtimes", runtimes),
        ("stub_zones", stub_zones),
    ];
    for (name, shape) in shapes {
        environment
            .add_filter(name, move |value: &Value| shape(&to_json(value)?).map(|shaped| from_json(&shaped)));
    }
    environment.add_filter("metallb_objects", |config: &Value, namespace: &str| {
        to_json(config).map(|config| from_json(&metallb_objects(&config, namespace)))
    });
    environment.add_filter("old_mirrors", |map: &Value, is_insecure: bool| {
        to_json(map).map(|map| from_json(&old_mirrors(&map, is_insecure)))
    });
}

fn entries(map: &Json) -> impl Iterator<Item = (&String, &Json)> {
    map.as_object().into_iter().flatten()
}

fn field<'a>(item: &'a Json, name: &str) -> Outcome<&'a str> {
    item[name].as_str().ok_or_else(|| failure(format!("an entry has no `{name}`")))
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

/// `--name=value` and `--name value`, as a map.
fn flags(list: &Json) -> Outcome<Json> {
    let flag = |text: &str| {
        let text = text.trim().trim_start_matches('-');
        let (name, value) = text.split_once(['=', ' ']).unwrap_or((text, "true"));
        (name.to_owned(), value.to_owned())
    };
    Ok(strings(list).map(flag).collect())
}

fn named(map: &Json) -> Outcome<Json> {
    Ok(entries(map).map(|(name, value)| json!({"name": name, "value": value})).collect())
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

fn pod_patches(list: &Json) -> Outcome<Json> {
    let patch = |item: &Json| {
        let target = field(item, "target")?.replace("kubeletconfiguration", "kubelet");
        Ok(json!({"target": target, item["type"].as_str().unwrap_or("strategic"): item["patch"]}))
    };
    items(list).map(patch).collect()
}

fn authority(url: &str) -> &str {
    url.split_once("://").map_or(url, |(_, rest)| rest).split('/').next().unwrap_or_default()
}

/// A registry that is listed as its own mirror is only being given settings.
fn mirrors(list: &Json) -> Outcome<Json> {
    let mut registries = json!({});
    for registry in items(list) {
        let (prefix, mut urls) = (field(registry, "prefix")?, Vec::new());
        for mirror in items(&registry["mirrors"]) {
            let url = field(mirror, "host")?.trim_end_matches('/');
            let url = if url.contains("://") { url.to_owned() } else { format!("https://{url}") };
            let (host, is_plain) = (authority(&url).to_owned(), url.starts_with("http://"));
            let is_itself = url.ends_with(&format!("//{prefix}"))
                || prefix == "docker.io" && host == "registry-1.docker.io";
            if is_itself && is_plain {
                registries[&host]["plain_http"] = true.into();
            } else if !is_plain && from_json(&mirror["skip_verify"]).to_string().eq_ignore_ascii_case("true")
            {
                registries[&host]["skip_verify"] = true.into();
            }
            urls.extend((!is_itself).then_some(url));
        }
        registries[prefix]["mirrors"] = urls.into();
    }
    Ok(without_blanks(registries))
}

/// In older inventories, mirrors are a map from each registry to one URL or several.
fn old_mirrors(map: &Json, is_insecure: bool) -> Json {
    let registry = |(prefix, urls): (&String, &Json)| {
        let urls = strings(urls).chain(urls.as_str());
        let mirrors: Json = urls.map(|url| json!({"host": url, "skip_verify": is_insecure})).collect();
        json!({"prefix": prefix, "mirrors": mirrors})
    };
    entries(map).map(registry).collect()
}

fn insecure(list: &Json) -> Outcome<Json> {
    Ok(strings(list).map(|url| (authority(url), json!({"skip_verify": true}))).collect())
}

fn logins(list: &Json) -> Outcome<Json> {
    let login = |item: &Json| {
        let text = |name: &str| (!is_blank(&item[name])).then(|| from_json(&item[name]).to_string());
        let both = text("username")
            .zip(text("password"))
            .ok_or_else(|| failure("an entry lacks its username or password"))?;
        Ok((authority(field(item, "registry")?).to_owned(), json!({"username": both.0, "password": both.1})))
    };
    items(list).map(login).collect()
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

fn metallb_objects(config: &Json, namespace: &str) -> Json {
    let object = |kind: &str, name: &str, spec: Json| {
        let metadata = json!({"name": name, "namespace": namespace});
        json!({"apiVersion": "metallb.io/v1beta1", "kind": kind, "metadata": metadata, "spec": without_blanks(spec)})
    };
    let pools = entries(&config["address_pools"]).map(|(name, pool)| {
        let spec = json!({"addresses": pool["ip_range"], "autoAssign": pool["auto_assign"], "avoidBuggyIPs": pool["avoid_buggy_ips"]});
        object("IPAddressPool", name, spec)
    });
    let announced = strings(&config["layer2"])
        .map(|pool| object("L2Advertisement", pool, json!({"ipAddressPools": [pool]})));
    pools.chain(announced).collect()
}
