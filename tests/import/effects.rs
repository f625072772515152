//! "Carried" is a promise: changing the variable changes what kprov does.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::folder::{Folder, Import, files_below};
use crate::table::sections;

/// `render` writes a host's files, and these reach none. For them the settings that kprov loads must change.
const NOT_IN_FILES: &[&str] = &[
    "ssh.",
    "addons",
    "network.values",
    "network.version",
    "network.plugin",
    "network.multus",
    "network.metallb",
    "network.calico",
    "cluster.coredns.",
    "cluster.rollout.",
    "cluster.etcd.version",
    "drain.",
    "sources",
    "selinux",
    "time.",
    "helm.",
    "runc.",
    "cni_plugins.",
    "crictl.",
    "crio.",
    "name",
    "hooks.",
];

fn cases() -> Value {
    toml::from_str(include_str!("changes.toml")).unwrap()
}

fn in_files(import: &Import, host: &str) -> Value {
    json!(files_below(&import.render(host)))
}

fn as_loaded(import: &Import) -> Value {
    let mut files = files_below(&import.path(""));
    files.retain(|name, _| *name != *"inventory.toml");
    json!([import.shown(), files])
}

fn each_change_has_an_effect(name: &str) {
    let mut idle = Vec::new();
    for case in cases()[name].as_array().unwrap() {
        let folder = Folder::with_variables(&case["given"].to_string());
        let host = case["host"].as_str().unwrap_or("cp1");
        let release = ["--kubespray-version", case["release"].as_str().unwrap_or("master")];
        let before = folder.import(&release);
        let (files, loaded) = (in_files(&before, host), as_loaded(&before));
        for (name, value) in case["changed"].as_object().unwrap() {
            let after = folder.import(&[&release[..], &["-e", &json!({name: value}).to_string()]].concat());

            let verdict = after.verdict(name);
            let Some(key) = verdict["key"].as_str().filter(|_| after.report["errors"] == json!([])) else {
                idle.push(format!("{verdict} {}", after.report["errors"]));
                continue;
            };
            let is_unchanged = match NOT_IN_FILES.iter().any(|start| key.starts_with(start)) {
                true => as_loaded(&after) == loaded,
                false => in_files(&after, host) == files,
            };
            assert!(!after.ran.stderr.contains("is not written"), "{name}: {}", after.ran.stderr);
            idle.extend(is_unchanged.then(|| name.clone()));
        }
    }
    assert!(idle.is_empty(), "these change nothing: {idle:#?}");
}

#[test]
fn carried_variables_of_hosts_have_an_effect() {
    each_change_has_an_effect("hosts");
}

#[test]
fn carried_variables_of_the_control_plane_have_an_effect() {
    each_change_has_an_effect("control-plane");
}

#[test]
fn carried_variables_of_the_kubelet_and_the_runtime_have_an_effect() {
    each_change_has_an_effect("node");
}

#[test]
fn carried_variables_of_the_network_have_an_effect() {
    each_change_has_an_effect("network");
}

#[test]
fn carried_variables_of_the_add_ons_have_an_effect() {
    each_change_has_an_effect("add-ons");
}

#[test]
fn every_carried_variable_is_among_those_tried() {
    let cases = cases();
    let all = cases.as_object().unwrap().values().flat_map(|list| list.as_array().unwrap());
    let tried: BTreeSet<&String> = all.flat_map(|case| case["changed"].as_object().unwrap().keys()).collect();

    let carried = sections().into_iter().flat_map(|section| section.rows).filter(|row| row.key().is_some());
    // Names that share a row share its behaviour.
    let untried: Vec<_> =
        carried.map(|row| row.names).filter(|names| !names.iter().any(|name| tried.contains(name))).collect();

    assert!(untried.is_empty(), "add these to changes.toml: {untried:?}");
}
