use serde_json::{Value, json};

use crate::project::Project;
use crate::support::yaml_documents;

const LAYERED: &str = r#"
all.patches = [{ target = "kubelet", merge = { maxPods = 110 } }]
roles.worker.patches = [{ target = "kubelet", merge = { maxPods = 150, allowedUnsafeSysctls = ["net.core.*"] } }]
hosts.w1.patches = [
    { target = "kubelet", merge = { maxPods = 200 } },
    { target = "kubelet", json = [{ op = "add", path = "/allowedUnsafeSysctls/-", value = "kernel.msg*" }] },
]
"#;

fn pods_and_list(project: &Project, host: &str) -> Value {
    let config = project.kubelet(host);
    json!([config["maxPods"], config["allowedUnsafeSysctls"]])
}

#[test]
fn patches_apply_from_wide_to_narrow() {
    let project = Project::with(LAYERED);

    assert_eq!(pods_and_list(&project, "w1"), json!([200, ["net.core.*", "kernel.msg*"]]));
    assert_eq!(pods_and_list(&project, "w2"), json!([150, ["net.core.*"]]));
    assert_eq!(pods_and_list(&project, "cp1"), json!([110, null]));
}

#[test]
fn override_starts_a_hosts_patches_afresh() {
    let project = Project::with(&format!(
        "{LAYERED}\nhosts.w1.override = ['patches']\nhosts.w2.override = ['patches']"
    ));

    assert_eq!(pods_and_list(&project, "w1"), json!([200, ["kernel.msg*"]]));
    assert_eq!(pods_and_list(&project, "w2"), json!([null, null]));
}

#[test]
fn explain_follows_a_patched_path_through_each_patch() {
    let explained = Project::with(LAYERED).kprov("explain w1 kubelet.maxPods --output json").exits(0).json();

    let steps: Vec<Value> = explained["layers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| json!([step["layer"], step["value"]]))
        .collect();
    assert_eq!(json!(steps), json!([["all", 110], ["roles.worker", 150], ["hosts.w1", 200]]));
    assert_eq!(explained["value"], 200);
    assert!(explained["layers"][2]["location"]["line"].is_u64());
}

#[test]
fn a_hosts_patch_never_reaches_what_the_cluster_shares() {
    let project = Project::with("hosts.cp1.patches = [{ target = 'kubelet', merge = { maxPods = 20 } }]");

    assert_eq!(project.kubelet("cp1")["maxPods"], 20);
    assert_eq!(project.kubelet("w1")["maxPods"], Value::Null);
    Project::with("hosts.cp1.patches = [{ target = 'kube-proxy', merge = { mode = 'ipvs' } }]")
        .kprov("check")
        .exits(2)
        .says("[[all.patches]]");
}

#[test]
fn a_missing_path_names_the_file_the_line_the_host_and_the_nearest_path() {
    let project = Project::with("hosts.w1.patches = [{ target = 'kubelet', file = 'p.yaml' }]");
    let operations =
        "- {op: add, path: /maxPods, value: 9}\n- {op: add, path: /authentication/nope/deep, value: 1}\n";
    project.write("p.yaml", operations);

    project
        .kprov("check")
        .exits(2)
        .says("p.yaml:2: w1: ")
        .says("the nearest path that exists is /authentication,");
}

#[test]
fn wiping_out_a_wider_patchs_list_draws_a_warning_that_shows_how_to_append() {
    let wipes = "hosts.w2.patches = [{ target = 'kubelet', merge = { allowedUnsafeSysctls = ['other'] } }]";

    Project::with(LAYERED).kprov("check").exits(0).omits("warning");
    Project::with(&format!("{LAYERED}\n{wipes}"))
        .kprov("check")
        .exits(0)
        .says(r#"path = "/allowedUnsafeSysctls/-""#);
}

#[test]
fn a_misspelt_kubelet_setting_draws_a_warning() {
    Project::with("all.patches = [{ target = 'kubelet', merge = { maxpod = 9 } }]")
        .kprov("check")
        .exits(0)
        .says("did you mean `maxPods`?");
}

#[test]
fn appending_to_a_list_that_a_pod_lacks_creates_it_once() {
    let append = |name| {
        format!(
            "{{ target = 'etcd', json = [{{ op = 'add', path = '/spec/containers/0/env/-', value.name = '{name}' }}] }}"
        )
    };
    let project = Project::with(&format!(
        "roles.control-plane.patches = [{}]\nhosts.cp1.patches = [{}]",
        append("A"),
        append("B")
    ));

    project.render("cp1").exits(0);

    let operation = |index| {
        yaml_documents(&project.read(&format!("cp1/etc/kubernetes/kprov/patches/etcd-00{index}+json.yaml")))
            [0][0]
            .clone()
    };
    assert_eq!(
        operation(0),
        json!({"op": "add", "path": "/spec/containers/0/env", "value": [{"name": "A"}]})
    );
    assert_eq!(
        operation(1),
        json!({"op": "add", "path": "/spec/containers/0/env/-", "value": {"name": "B"}})
    );
}

#[test]
fn the_file_of_a_dropped_patch_is_deleted() {
    let project =
        Project::with("all.patches = [{ target = 'kube-scheduler', merge = { metadata.labels.a = 'b' } }]");
    let file = "/etc/kubernetes/kprov/patches/kube-scheduler-000+merge.yaml";
    project.render("cp1").exits(0).says(&format!("wrote {file}"));

    project.set("");

    project.render("cp1").exits(0).says(&format!("removed {file}"));
}

#[test]
fn kubeadms_own_documents_can_be_patched() {
    let project = Project::with(
        r#"all.patches = [
            { target = "kubeadm-cluster", json = [{ op = "add", path = "/scheduler/extraArgs/-", value = { name = "v", value = "3" } }] },
            { target = "kubeadm-join", merge = { timeouts.discovery = "1m" } },
            { target = "kube-proxy", strategic = { conntrack.maxPerCore = 0 } },
        ]"#,
    );

    let shared = project.kubeadm("cp1");

    assert_eq!(shared[1]["scheduler"]["extraArgs"], json!([{"name": "v", "value": "3"}]));
    assert_eq!(shared[3]["conntrack"]["maxPerCore"], 0);
    assert_eq!(project.kubeadm("w1")[0]["timeouts"]["discovery"], "1m");
}
