use std::process::Command;

use serde_json::{Value, json};

use crate::project::Project;
use crate::support::{Ran, api_settings, merged, part, run};

const VERSIONS: [&str; 3] = ["1.29.4", "1.31.4", "1.34.3"];
const MORE_CONTROL_PLANES: &str = r#"
hosts.cp2 = { address = "192.0.2.12", roles = ["control-plane", "worker"] }
hosts.cp3 = { address = "192.0.2.13", roles = ["control-plane", "worker"] }
"#;

fn kubeadm(version: &str, project: &Project, host: &str, words: &str) -> Ran {
    project.render(host).exits(0);
    let config = project.path(&format!("{host}/etc/kubernetes/kprov/kubeadm.yaml"));
    run(Command::new(part(&format!("kubernetes/{version}/bin/kubeadm")))
        .args(words.split(' '))
        .arg("--config")
        .arg(config))
}

fn on_version(version: &str, settings: &str) -> String {
    merged(&merged(MORE_CONTROL_PLANES, settings), &format!("cluster.kubernetes = '{version}'"))
}

fn argument<'a>(list: &'a Value, name: &str) -> &'a Value {
    &list.as_array().unwrap().iter().find(|item| item["name"] == name).unwrap()["value"]
}

const NETWORK_AND_KUBELET: &str = r#"
cluster.domain = "k8s.example"
[network]
pod_subnets = ["10.244.0.0/16", "fd00:1::/56"]
service_subnets = ["10.96.0.0/16", "fd00:2::/112"]
node_prefix = 25
node_prefix_ipv6 = 68
kube_proxy = { mode = "ipvs", metrics_address = "0.0.0.0", node_port_addresses = ["192.0.2.0/24"] }
[all.kubelet]
max_pods = 60
system_reserved = { cpu = "100m", memory = "256Mi" }
kube_reserved = { pid = 1000 }
eviction_hard = { "memory.available" = "200Mi" }
eviction_soft = { "memory.available" = "400Mi" }
eviction_soft_grace_period = { "memory.available" = "1m" }
shutdown_grace_period = "1m"
shutdown_grace_period_critical_pods = "20s"
rotate_server_certificates = true
"#;

#[test]
fn the_real_kubeadm_accepts_every_first_class_setting() {
    let project = Project::exactly("");
    let everything = merged(api_settings(&project.path("")), NETWORK_AND_KUBELET);
    let ipv6 = r#"network = { pod_subnets = ["fd00:1::/56"], service_subnets = ["fd00:2::/112"] }
        hosts = { cp1.address = "fd00::1", cp2.address = "fd00::2", cp3.address = "fd00::3", w1.address = "fd00::4", w2.address = "fd00::5" }"#;

    for version in VERSIONS {
        let nftables = if version < "1.31" { "" } else { "network.kube_proxy.mode = 'nftables'" };
        for settings in ["", &everything, ipv6, nftables] {
            project.set(&on_version(version, settings));
            for host in ["cp1", "cp2", "w1"] {
                kubeadm(version, &project, host, "config validate")
                    .exits(0)
                    .omits("unknown field")
                    .omits("error unmarshaling");
            }
        }
    }
}

#[test]
fn the_sandbox_image_is_the_one_that_each_kubeadm_lists() {
    for version in VERSIONS {
        let project =
            Project::with(&on_version(version, "cluster.image_repository = 'registry.example.com/k8s'"));

        let images = kubeadm(version, &project, "cp1", "config images list").exits(0).stdout;

        let pause = images.lines().find(|image| image.contains("/pause:")).unwrap();
        assert!(project.read("cp1/etc/containerd/config.toml").contains(&format!("\"{pause}\"")), "{pause}");
    }
}

#[test]
fn the_config_api_changes_at_1_31() {
    for (version, api) in
        [("1.24.3", "v1beta3"), ("1.30.3", "v1beta3"), ("1.31.0", "v1beta4"), ("1.37.3", "v1beta4")]
    {
        let project = Project::with(&on_version(version, ""));

        assert_eq!(project.kubeadm("w1")[0]["apiVersion"], format!("kubeadm.k8s.io/{api}"));
    }
}

#[test]
fn a_control_plane_keeps_the_standard_taint_unless_it_is_also_a_worker() {
    let project = Project::with(&merged(
        MORE_CONTROL_PLANES,
        "hosts.cp1.taints = ['example.com/infra=yes:NoSchedule']",
    ));

    let taints = |host| project.kubeadm(host)[0]["nodeRegistration"]["taints"].clone();

    let standard = json!({"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"});
    assert_eq!(
        taints("cp1"),
        json!([standard, {"key": "example.com/infra", "value": "yes", "effect": "NoSchedule"}])
    );
    assert_eq!((taints("cp2"), taints("cp3")), (json!([]), json!([])));
}

#[test]
fn a_role_label_never_becomes_a_kubelet_flag() {
    let project = Project::with(
        "hosts.w1.labels = { 'node-role.kubernetes.io/worker' = '', 'example.com/rack' = 'r1' }",
    );

    let flags = &project.kubeadm("w1")[0]["nodeRegistration"]["kubeletExtraArgs"];

    assert_eq!(argument(flags, "node-labels"), "example.com/rack=r1");
    assert_eq!(argument(flags, "node-ip"), "192.0.2.21");
}

#[test]
fn each_command_gets_only_the_phases_that_it_knows() {
    let settings = "cluster.skip_phases = ['addon/coredns', 'preflight', 'check-etcd']\nnetwork.kube_proxy.enabled = false";
    let project = Project::with(&merged(MORE_CONTROL_PLANES, settings));

    assert_eq!(
        project.kubeadm("cp1")[0]["skipPhases"],
        json!(["addon/coredns", "preflight", "addon/kube-proxy"])
    );
    assert_eq!(project.kubeadm("cp2")[0]["skipPhases"], json!(["preflight", "check-etcd"]));
    assert!(project.kubeadm("cp1").iter().all(|document| document["kind"] != "KubeProxyConfiguration"));
}

#[test]
fn a_phase_that_no_command_knows_is_refused() {
    Project::with("cluster.skip_phases = ['addon/kubeproxy']")
        .kprov("check")
        .exits(2)
        .says("did you mean `addon/kube-proxy`?");
}

#[test]
fn a_renamed_phase_is_given_under_the_name_of_its_version() {
    let skipped = |version| {
        let project =
            Project::with(&on_version(version, "cluster.skip_phases = ['control-plane-join/etcd']"));
        project.kubeadm("cp2")[0]["skipPhases"].clone()
    };

    assert_eq!(skipped("1.29.4"), json!(["control-plane-join/etcd"]));
    assert_eq!(skipped("1.35.0"), json!(["etcd-join"]));
}

#[test]
fn an_argument_stays_text_whatever_it_holds() {
    let values =
        ["a: b # c", "$(id) `id` {{ x }}", "line\n---\nkind: Pod", "yes", "0644", "null", "1e3", "'\"\\"];
    let arguments: serde_json::Map<_, _> =
        values.iter().enumerate().map(|(index, value)| (format!("a{index}"), json!(value))).collect();
    let project =
        Project::with(&toml::to_string(&json!({"cluster": {"api_server": {"args": arguments}}})).unwrap());

    kubeadm("1.34.3", &project, "cp1", "config validate").exits(0);

    let written = &project.kubeadm("cp1")[1]["apiServer"]["extraArgs"];
    assert!(arguments.iter().all(|(name, value)| argument(written, name) == value), "{written}");
}

#[test]
fn an_argument_that_a_setting_also_makes_is_refused() {
    let project = Project::with("cluster.api_server = { event_ttl = '2h', args.event-ttl = '1h' }");

    project.kprov("check").exits(2).says("also set through api_server.event_ttl");
}

#[test]
fn naming_one_eviction_signal_keeps_the_others() {
    let project = Project::with("hosts.w1.kubelet.eviction_hard = { 'memory.available' = '1Gi' }");

    let thresholds = &project.kubelet("w1")["evictionHard"];

    let disks = ["nodefs.available", "nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree"];
    assert_eq!(thresholds["memory.available"], "1Gi");
    assert_eq!(disks.map(|signal| &thresholds[signal]), ["10%", "5%", "15%", "5%"]);
    project.kprov("check").exits(0).omits("nothing guards");
}
