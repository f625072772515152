//! Patches of kubeadm's own documents: values of a type that it cannot read, and the loss of what kprov needs.

use serde_json::Value;

use super::Review;
use crate::document::{items, leaves};
use crate::inventory::patching::Applied;

const ARGUMENTS: [&str; 5] = [
    "apiServer.extraArgs",
    "controllerManager.extraArgs",
    "scheduler.extraArgs",
    "etcd.local.extraArgs",
    "nodeRegistration.kubeletExtraArgs",
];
/// Besides the arguments, what kprov sets for a reason.
const NEEDED: [&str; 8] = [
    "apiServer.certSANs",
    "apiServer.extraVolumes",
    "controlPlaneEndpoint",
    "networking",
    "nodeRegistration.criSocket",
    "nodeRegistration.name",
    "patches",
    "skipPhases",
];

fn at<'a>(document: &'a Value, path: &str) -> &'a Value {
    leaves::get(document, &path.split('.').collect::<Vec<_>>()).unwrap_or(&Value::Null)
}

/// What a list or table holds, by name. A single value stands for itself.
fn parts(value: &Value, path: &str) -> Vec<String> {
    let name = |item: &Value| item["name"].as_str().or(item.as_str()).map(String::from);
    match value {
        Value::Null => Vec::new(),
        Value::Array(list) => list.iter().filter_map(name).collect(),
        Value::Object(table) => table.keys().cloned().collect(),
        _ => vec![path.into()],
    }
}

pub(super) fn check(review: &mut Review) {
    let patched = review.patched;
    let is_v1beta4 = patched.base["apiVersion"] == "kubeadm.k8s.io/v1beta4";
    for path in ARGUMENTS {
        let (arguments, Some(patch)) = (at(&patched.document, path), review.patch_of(&[path])) else {
            continue;
        };
        let is_pair = |item: &Value| item["name"].is_string() && item["value"].is_string();
        let (fits, form) = match is_v1beta4 {
            true => (
                arguments.is_array() && items(arguments).all(is_pair),
                r#"a list of { name = "...", value = "..." }"#,
            ),
            false => (
                arguments.as_object().is_some_and(|table| table.values().all(Value::is_string)),
                "a table of texts",
            ),
        };
        if !fits && !arguments.is_null() {
            let message = format!(
                "kubeadm 1.{} cannot read {path} in this form",
                review.machine.inventory.cluster.minor()
            );
            review.refuse(
                patch.location.clone(),
                message,
                format!("write {form}, with numbers in quotes too"),
            );
        }
    }
    for path in ARGUMENTS.into_iter().chain(NEEDED) {
        let kept = parts(at(&patched.document, path), path);
        let mut lost = parts(at(&patched.base, path), path);
        lost.retain(|part| !kept.contains(part));
        if let Some(patch) = review.patch_of(&[path]).filter(|_| !lost.is_empty()) {
            let hint = match at(&patched.base, path).is_array() {
                true => format!(
                    "to append, write json = [{{ op = \"add\", path = \"/{}/-\", value = ... }}]",
                    path.replace('.', "/")
                ),
                false => "leave it in place".into(),
            };
            review.warn(
                patch.location.clone(),
                format!("this patch takes away {}, which kprov sets in {path}", lost.join(", ")),
                hint,
            );
        }
    }
    for Applied { patch, differences, .. } in &patched.trace {
        for leaf in differences
            .iter()
            .filter(|leaf| !ARGUMENTS.iter().any(|path| leaf.path.join(".").starts_with(path)))
        {
            let [own, last] =
                [&patched.base, &patched.document].map(|document| leaves::get(document, &leaf.path));
            let Some((own, last)) = own.zip(last).filter(|(_, last)| !last.is_null()) else { continue };
            if std::mem::discriminant(own) != std::mem::discriminant(last) {
                let message = format!("{} cannot be {last}, which is of the wrong type", leaf.path.join("."));
                review.refuse(patch.location.clone(), message, format!("write it like {own}"));
            }
        }
    }
}
