//! Whether a static pod's new manifest is a reason to restart it.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::document::leaves;
use crate::facts::static_pod::StaticPod;
use crate::inventory::Target;
use crate::kubeadm::config::arguments;
use crate::kubeadm::defaults;
use crate::text::joined;

const COMMAND: &str = "/spec/containers/0/command";
const VOLUMES_AND_MOUNTS: [&str; 2] = ["/spec/volumes", "/spec/containers/0/volumeMounts"];
const ETCD_CLIENT_FLAGS: [&str; 3] = ["etcd-cafile", "etcd-certfile", "etcd-keyfile"];
const OWN_ETCD_CLIENT: &str = "/etc/kubernetes/pki/apiserver-etcd-client.crt";

/// kubespray names an API server's certificate for etcd after a host.
pub fn is_kubesprays_etcd_client(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with("node-") && name.ends_with(".pem"))
}

fn name_of(word: &str) -> &str {
    word.trim_start_matches('-').split('=').next().unwrap_or_default()
}

/// With arguments, mounts and etcd's servers in order, and without how etcd first met its peers.
fn normalised(manifest: &Value, is_left_out: impl Fn(&str) -> bool) -> Value {
    let is_kept = |word: &&str| {
        !["initial-cluster", "initial-cluster-state"].contains(&name_of(word)) && !is_left_out(name_of(word))
    };
    let plain = |word: &str| match word.split_once('=') {
        Some((flag @ "--etcd-servers", servers)) => {
            format!("{flag}={}", joined(servers.split(',').collect::<BTreeSet<_>>(), ","))
        }
        Some((flag, value)) => format!("{flag}={}", defaults::plain(value)),
        None => word.into(),
    };
    let mut words: Vec<String> =
        StaticPod::of(manifest).command.iter().map(String::as_str).filter(is_kept).map(plain).collect();
    words.sort_by(|a, b| a.split('=').next().cmp(&b.split('=').next()));
    let mut manifest = manifest.clone();
    if let Some(command) = manifest.pointer_mut(COMMAND) {
        *command = words.into();
    }
    edit_volumes(&mut manifest, |list| list.sort_by_key(|item| item["name"].to_string()));
    manifest
}

fn edit_volumes(manifest: &mut Value, edit: impl Fn(&mut Vec<Value>)) {
    for pointer in VOLUMES_AND_MOUNTS {
        manifest.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().for_each(&edit);
    }
}

/// Both manifests, without what makes no difference to the process that runs from `old`.
///
/// An adopted API server goes on with kubespray's certificate for etcd until it restarts for another reason.
pub fn comparable(pod: Target, old: &Value, new: &Value) -> [Value; 2] {
    let [had, gets] = [old, new].map(arguments::running);
    let keeps_client = had.get("etcd-certfile").is_some_and(|path| is_kubesprays_etcd_client(path))
        && gets.get("etcd-certfile").is_some_and(|path| path == OWN_ETCD_CLIENT);
    let is_left_out = |name: &str| {
        keeps_client && ETCD_CLIENT_FLAGS.contains(&name)
            || !gets.contains_key(name) && defaults::is_idle(pod, name, &had)
    };
    let is_of_client = |item: &Value| {
        keeps_client && item["name"].as_str().is_some_and(|name| name.starts_with("etcd-certs-"))
    };
    [old, new].map(|manifest| {
        let mut manifest = normalised(manifest, is_left_out);
        edit_volumes(&mut manifest, |list| list.retain(|item| !is_of_client(item)));
        manifest
    })
}

pub fn differs(pod: Target, old: &Value, new: &Value) -> bool {
    let [old, new] = comparable(pod, old, new);
    !leaves::differences(&old, &new).is_empty()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_difference_that_the_process_would_feel_restarts_it() {
        let own = format!("--etcd-certfile={OWN_ETCD_CLIENT}");
        for (old, new, restarts) in [
            ("--storage-backend=etcd3 --apiserver-count=3 --anonymous-auth=True", "", false),
            ("--profiling=False", "--profiling=false", false),
            ("--etcd-certfile=/etc/ssl/etcd/ssl/node-a.pem", &own, false),
            ("--etcd-certfile=/etc/ssl/etcd/ssl/node-a.pem", "--etcd-certfile=/etc/mine.crt", true),
            ("--request-timeout=2m0s", "", true),
            ("--request-timeout=1m0s", "--request-timeout=2m0s", true),
            ("", "--request-timeout=1m0s", true),
            (
                "--apiserver-count=3 --endpoint-reconciler-type=master-count",
                "--endpoint-reconciler-type=master-count",
                true,
            ),
        ] {
            let pod = |words: &str| json!({"spec": {"containers": [{"command": Vec::from_iter(words.split_whitespace())}]}});

            assert_eq!(differs(Target::KubeApiserver, &pod(old), &pod(new)), restarts, "{old} to {new}");
        }
    }
}
