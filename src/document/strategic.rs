//! Kubernetes' strategic merge: like a merge patch, but some lists merge item by item.

use serde_json::Value;

fn identifying_key(list: &str) -> Option<&'static str> {
    match list {
        "containers" | "initContainers" | "volumes" | "env" | "imagePullSecrets" => Some("name"),
        "extraArgs" | "extraEnvs" | "extraVolumes" | "kubeletExtraArgs" => Some("name"),
        "volumeMounts" => Some("mountPath"),
        "ports" => Some("containerPort"),
        "hostAliases" => Some("ip"),
        _ => None,
    }
}

pub fn merge(document: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else { return *document = patch.clone() };
    if !document.is_object() || patch["$patch"] == "replace" {
        *document = Value::Object(Default::default());
    }
    let Value::Object(table) = document else { return };
    for (key, change) in changes.iter().filter(|(key, _)| !key.starts_with('$')) {
        if change.is_null() || change["$patch"] == "delete" {
            table.shift_remove(key);
            continue;
        }
        match (table.entry(key).or_insert(Value::Null), change, identifying_key(key)) {
            (Value::Array(list), Value::Array(items), Some(id)) => merge_list(list, items, id),
            (value, ..) => merge(value, change),
        }
    }
}

fn merge_list(list: &mut Vec<Value>, items: &[Value], id: &str) {
    if items.iter().any(|item| item["$patch"] == "replace") {
        list.clear();
    }
    for item in items.iter().filter(|item| item["$patch"] != "replace") {
        if item["$patch"] == "delete" {
            list.retain(|old| old[id] != item[id]);
        } else if let Some(old) = list.iter_mut().find(|old| old[id] == item[id]) {
            merge(old, item);
        } else {
            list.push(item.clone());
        }
    }
}
