//! An inventory of several files.

use serde_json::{Value, json};

use crate::project::Project;
use crate::support::capped;
use crate::support::saving::forms;

const COMMON: &str = r#"cluster = { name = "common", kubernetes = "1.34.3", cert_sans = ["a.example"] }
network.pod_subnets = ["10.1.0.0/16"]

[all]
dns.search = ["common.example"]
labels = { site = "zurich", stage = "none" }
ssh.password.env = "COMMON"
"#;
const HOSTS: &str = r#"{
  "hosts": {
    "cp1": {"address": "192.0.2.11", "roles": ["control-plane"], "secondary_address": null},
    "w1": {
      "address": "192.0.2.21",
      "roles": ["worker"]
    }
  }
}
"#;

fn with(own: &str) -> Project {
    let project = Project::exactly(format!("include = ['shared/common.toml', 'hosts.json']\n{own}"));
    project.write("shared/common.toml", COMMON);
    project.write("hosts.json", HOSTS);
    project
}

fn shown(project: &Project) -> Value {
    project.kprov("show --output json").exits(0).json()
}

fn as_outputs(value: &str) -> String {
    let other = r#""ip": {"sensitive": false, "type": "string", "value": "192.0.2.1"}"#;
    format!(r#"{{{other}, "kprov": {{"sensitive": false, "type": ["object", {{}}], "value": {value}}}}}"#)
}

#[test]
fn the_including_file_wins_tables_merge_and_lists_append() {
    let shown = shown(&with(
        "cluster = { name = 'prod', cert_sans = ['a.example', 'b.example'] }
        all = { labels.stage = 'prod', ssh.password.file = 'password' }
        hosts.w1.dns.search = ['own.example']",
    ));

    assert_eq!([&shown["cluster"]["name"], &shown["cluster"]["kubernetes"]], ["prod", "1.34.3"]);
    assert_eq!(shown["cluster"]["cert_sans"], json!(["a.example", "b.example"]));
    assert_eq!(shown["hosts"]["w1"]["labels"], json!({"site": "zurich", "stage": "prod"}));
    assert_eq!(shown["hosts"]["w1"]["dns"]["search"], json!(["common.example", "own.example"]));
}

#[test]
fn override_drops_what_earlier_files_gave() {
    let shown = shown(&with(
        "override = ['network.pod_subnets', 'hosts.w1']
        network.pod_subnets = ['10.2.0.0/16']
        all = { override = ['dns.search'], dns.search = ['prod.example'] }",
    ));

    assert_eq!(shown["network"]["pod_subnets"], json!(["10.2.0.0/16"]));
    assert_eq!(shown["hosts"]["cp1"]["dns"]["search"], json!(["prod.example"]));
    assert!(shown["hosts"]["w1"].is_null());
    with("override = ['network.pod_subnet']").kprov("check").exits(2).says("did you mean `pod_subnets`?");
    with("override = ['network.plugin']")
        .kprov("check")
        .exits(0)
        .says("no earlier file sets `network.plugin`");
}

#[test]
fn a_path_starts_at_the_file_that_wrote_it_also_in_what_show_prints() {
    let settings = "all.patches = [{ target = 'kubelet', file = 'patch.yaml' }]\n";
    let project = with(&format!("{settings}addons.app = true"));
    project.write("shared/common.toml", format!("include = ['more.toml']\n{COMMON}"));
    project.write("shared/more.toml", format!("{settings}addons.app.manifest = 'app.yaml'"));
    project.write("shared/app.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}");
    project.write("shared/patch.yaml", "maxPods: 11");
    project.write("patch.yaml", "podPidsLimit: 22");

    let alone = Project::exactly(project.kprov("show").exits(0).says("shared/app.yaml").stdout);

    for one in [&project, &alone] {
        let kubelet = one.kubelet("w1");
        assert_eq!([&kubelet["maxPods"], &kubelet["podPidsLimit"]], [11, 22]);
    }
}

#[test]
fn errors_and_explain_name_the_file_and_line_that_wrote_the_value() {
    let project = with("all.dns.search = ['prod.example']\ncluster.name = 'prod'");

    project.kprov("explain w1 dns.search").exits(0).says("shared/common.toml:5").says("inventory.toml:2");
    project.kprov("explain w1 cluster.name").exits(0).says("shared/common.toml:1").says("inventory.toml:3");
    project.kprov("explain w1 address").exits(0).says("hosts.json:5");

    project.write("hosts.json", HOSTS.replace("\"worker\"", "\"wroker\""));
    project.write("shared/common.toml", COMMON.replace("labels", "lables"));
    project
        .kprov("check")
        .exits(2)
        .says("hosts.json:6: hosts.w1.roles")
        .says("shared/common.toml:6: all.lables");
}

#[test]
fn a_file_that_two_others_include_counts_once() {
    let project = with("");
    project.write("inventory.toml", "include = ['one.toml', 'two.toml', 'hosts.json']");
    project.write("one.toml", "include = ['shared/common.toml']\ncluster.name = 'one'");
    project.write("two.toml", "include = ['./shared/../shared/common.toml']");

    assert_eq!(shown(&project)["cluster"]["name"], "one");
}

#[test]
fn a_cycle_a_missing_file_and_too_deep_a_chain_are_refused_where_they_are_named() {
    let project = with("");
    project.write("shared/common.toml", "\ninclude = ['../inventory.toml']");
    project
        .kprov("check")
        .exits(2)
        .says("shared/common.toml:2: the files include each other: inventory.toml -> shared/common.toml -> ");

    project.write("shared/common.toml", "include = ['0.toml']");
    project
        .kprov("check")
        .exits(2)
        .says("shared/common.toml:1: cannot read shared/0.toml")
        .omits("is missing");

    (0..20).for_each(|depth| {
        project.write(&format!("shared/{depth}.toml"), format!("include = ['{}.toml']", depth + 1))
    });
    project.kprov("check").exits(2).says("limit of 16");

    project.write("shared/common.toml", "format = 2");
    project
        .kprov("check")
        .exits(2)
        .says("shared/common.toml:1: this kprov reads inventories of format 1 only");
}

#[test]
fn included_files_read_alike_however_they_are_saved_and_as_terraforms_output() {
    let project = with("");
    let clean = shown(&project);

    for hosts in [HOSTS.to_owned(), as_outputs(HOSTS)] {
        for (common, hosts) in forms(COMMON).into_iter().zip(forms(&hosts)) {
            project.write("shared/common.toml", common);
            project.write("hosts.json", hosts);

            assert_eq!(shown(&project), clean);
        }
    }
}

#[test]
fn json_that_would_lose_hosts_is_refused_with_its_cause() {
    let project = with("");
    for (text, cause) in [
        ("{}".into(), "holds no settings"),
        (String::new(), "inventory.toml:1: hosts.json is empty"),
        (as_outputs(HOSTS).replace("kprov", "nodes"), "none named `kprov`, only: ip, nodes"),
        (as_outputs(&json!(HOSTS).to_string()), "jsonencode"),
        (HOSTS.replace("w1", "cp1"), "hosts.json:4: duplicate key: `cp1`"),
        (HOSTS.replace("[\"worker\"]", "[\"worker\"],"), "no comma after the last entry"),
        (HOSTS.replace("\"w1\"", "“w1”"), "curly quotes"),
        (format!("{}1{}", "{\"a\":".repeat(100_000), "}".repeat(100_000)), "limit of 64"),
    ] {
        project.write("hosts.json", text);

        capped(&project.path(""), "check inventory.toml").exits(2).says(cause);
    }
}
