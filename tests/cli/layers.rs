use serde_json::json;

use crate::project::Project;

const LAYERED: &str = r#"
all = { dns.search = ["all.example"], labels = { a = "all", b = "all" }, ssh.port = 2200 }
roles.worker = { dns.search = ["role.example"], labels.a = "role" }
groups.gpu = { dns.search = ["group.example"], ssh.port = 2201 }
hosts.w1 = { groups = ["gpu"], labels.c = "host" }
hosts.w2 = { override = ["dns.search"], dns.search = ["edge.example"] }
"#;

#[test]
fn narrower_values_win_tables_merge_and_lists_append() {
    let hosts = &Project::with(LAYERED).kprov("show --output json").exits(0).json()["hosts"];

    assert_eq!(hosts["w1"]["dns"]["search"], json!(["all.example", "role.example", "group.example"]));
    assert_eq!(hosts["w1"]["labels"], json!({"a": "role", "b": "all", "c": "host"}));
    assert_eq!((&hosts["w1"]["ssh"]["port"], &hosts["cp1"]["ssh"]["port"]), (&json!(2201), &json!(2200)));
    assert_eq!(hosts["w2"]["dns"]["search"], json!(["edge.example"]));
}

#[test]
fn what_show_prints_is_a_valid_inventory_that_renders_the_same() {
    let patches = "all.patches = [{ target = 'kubeadm-cluster', merge = { clusterName = 'x' } }, { target = 'kubelet', merge = { maxPods = 9 } }]";
    for settings in [LAYERED, "cluster.virtual_ip.address = '192.0.2.99'", patches] {
        let project = Project::with(settings);
        let shown = Project::exactly(project.kprov("show").exits(0).stdout);

        shown.kprov("check --strict").exits(0);

        assert_eq!(shown.kubelet("w1"), project.kubelet("w1"));
        assert_eq!(shown.kubeadm("cp1")[..2], project.kubeadm("cp1")[..2]);
        assert_eq!(shown.read("w1/etc/hosts"), project.read("w1/etc/hosts"));
    }
}

#[test]
fn explain_gives_a_programs_default_version() {
    Project::with("")
        .kprov("explain cp1 containerd.version")
        .exits(0)
        .says("containerd.version = \"2.")
        .says("the default");
}

#[test]
fn explain_names_each_layer_with_its_line() {
    let project = Project::with(LAYERED);

    let explained = project.kprov("explain w2 dns.search").exits(0);

    let lines: Vec<Vec<&str>> =
        explained.stdout.lines().map(|line| line.split_whitespace().take(3).collect()).collect();
    let [all, role, fresh, own] =
        ["all.example", "role.example", "override", "edge.example"].map(|text| project.place_of(text));
    let wanted = [
        ["dns.search", "=", r#"["edge.example"]"#],
        [&all, "all", "appends"],
        [&role, "roles.worker", "appends"],
        [&fresh, "hosts.w2", "starts"],
        [&own, "hosts.w2", "appends"],
    ];
    assert_eq!(lines, wanted);
    project.kprov("explain w2 dns.serch").exits(2).says("did you mean `search`?");
}

#[test]
fn secrets_are_masked_wherever_settings_are_shown() {
    let project =
        Project::with("all = { ssh.sudo_password = 'hunter2', proxy.https = 'http://me:hunter3@proxy' }");

    for command in ["show", "show --output json", "explain w1 ssh", "explain w1 proxy.https --output json"] {
        project.kprov(command).exits(0).says("********").omits("hunter");
    }
}

#[test]
fn a_bastion_is_one_line_or_a_table_whose_keys_merge() {
    let project = Project::with(
        "all.ssh.bastion = { host = 'jump.example.com', password = 'hunter2' }
        hosts.w1.ssh.bastion.port = 2200
        hosts.w2.ssh.bastion = 'me@[2001:db8::1]:23'",
    );

    let hosts = &project.kprov("show --output json").exits(0).omits("hunter2").json()["hosts"];

    let place = |host: &str| ["user", "host", "port"].map(|key| hosts[host]["ssh"]["bastion"][key].clone());
    assert_eq!(place("w1"), [json!(null), json!("jump.example.com"), json!(2200)]);
    assert_eq!(place("w2"), [json!("me"), json!("2001:db8::1"), json!(23)]);
    for (bastion, error) in [
        ("{ port = 23 }", "the bastion has no host"),
        ("{ hots = 'a' }", "did you mean `host`?"),
        ("'me:hunter2@jump'", "not a valid bastion"),
        ("'-oProxyCommand=id'", "not a valid bastion"),
    ] {
        project.set(&format!("all.ssh.bastion = {bastion}"));
        project.kprov("check").exits(2).says(error).omits("hunter2");
    }
}
