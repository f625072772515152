use std::process::Command;

use crate::project::Project;
use crate::support::{part, run};

const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {text: '${NAME}'}\n";

fn with_manifest(settings: &str) -> Project {
    let project = Project::with(settings);
    project.write("a.yaml", MAP);
    project
}

#[test]
fn a_cycle_of_add_ons_is_named() {
    let add_on =
        |name, needs| format!("addons.{name} = {{ manifest = 'a.yaml', depends_on = ['{needs}'] }}\n");
    let project = with_manifest(&[add_on("a", "b"), add_on("b", "c"), add_on("c", "b")].concat());

    project.kprov("check").exits(2).says("depend on each other: b -> c -> b");
}

#[test]
fn add_ons_wait_for_the_network_and_their_own_needs_but_not_for_each_other() {
    let settings = "network.plugin = 'cilium'\naddons.metallb = true\naddons.cert-manager = true\n\
                    addons.pool = { manifest = 'a.yaml', depends_on = ['metallb'] }";
    let drawn = with_manifest(settings).kprov("graph --format dot").exits(0).stdout;
    let node = |name: &str| {
        drawn
            .lines()
            .find(|line| line.contains(&format!("addon/{name}")))
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
    };
    let has_edge = |(from, to)| {
        drawn
            .lines()
            .any(|line| line.trim().trim_end_matches(';') == format!("{} -> {}", node(from), node(to)))
    };

    let edges =
        [("cilium", "metallb"), ("metallb", "pool"), ("metallb", "cert-manager"), ("cert-manager", "pool")];
    assert_eq!(edges.map(has_edge), [true, true, false, false]);
}

#[test]
fn every_network_and_one_line_add_on_is_valid_for_each_ip_family() {
    let one_liners =
        "node-local-dns metrics-server cert-manager metallb local-path-storage nvidia-device-plugin";
    let add_ons: String = one_liners.split(' ').map(|name| format!("addons.{name} = true\n")).collect();
    let dual = "network.pod_subnets = ['10.1.0.0/16', 'fd00:1::/56']\nnetwork.service_subnets = ['10.2.0.0/16', 'fd00:2::/112']\n";
    for plugin in ["calico", "cilium", "flannel", "kube-ovn"] {
        for ranges in ["", dual] {
            Project::with(&format!("network.plugin = '{plugin}'\nnetwork.multus = true\n{ranges}{add_ons}"))
                .kprov("check")
                .exits(0);
        }
    }
}

#[test]
fn mistakes_in_add_ons_are_named_with_their_line() {
    let cases = [
        ("network.plugin = 'weave'", "Weave Net is no longer maintained"),
        ("network = { plugin = 'flannel', kube_proxy.enabled = false }", "this network needs kube-proxy"),
        ("network.values.a = 1", "has no effect with this plugin"),
        ("addons.metric-server = true", "did you mean `metrics-server`?"),
        ("addons.node-local-dns.values.adress = '169.254.1.1'", "did you mean `address`?"),
        ("addons.a = { manifest = 'a.yaml', values.b = 1 }", "`values` has no effect"),
        ("addons.a = { manifest = 'a.yaml', variables.OTHER = 'x' }", "`${NAME}` is in neither"),
        ("addons.a = { manifest = 'absent.yaml' }", "absent.yaml"),
        ("addons.a = { manifest = 'values.yaml' }", "has no `apiVersion`"),
        ("addons.a = { chart = 'a', repository = 'https://charts.test' }", "needs an exact `version`"),
        ("addons.a = { chart = 'a.yaml' }", "is not a chart"),
        ("all.registries.'r.test'.username = 'ops'", "needs both"),
    ];
    for (settings, message) in cases {
        let project = with_manifest(settings);
        project.write("values.yaml", "replicas: 2");

        project.kprov("check").exits(2).says("inventory.toml:").says(message);
    }
}

#[test]
fn with_ipvs_pods_are_pointed_at_the_dns_cache_and_with_iptables_they_need_not_be() {
    let servers = |mode| {
        let settings = format!(
            "addons.node-local-dns = true\nnetwork = {{ dns_address = '10.96.0.3', kube_proxy.mode = '{mode}' }}"
        );
        Project::with(&settings).kubelet("w1")["clusterDNS"][0].clone()
    };

    assert_eq!([servers("ipvs"), servers("iptables")], ["169.254.20.10", "10.96.0.3"]);
}

#[test]
fn user_data_is_refused_on_the_bridge_network_with_the_reason() {
    let project = Project::with("groups.pool.self_joining = true");

    project.kprov("user-data --group pool").exits(2).says("cannot route to a node that it does not know");
    project.kprov("user-data --group poll").exits(2).says("did you mean `pool`?");
}

#[test]
fn the_image_list_is_kubeadms_own_with_coredns_where_the_mirror_keeps_it() {
    let project = Project::with(&format!(
        "cluster.image_repository = 'registry.example.com/k8s'\n\
         cluster.coredns.image_repository = 'registry.example.com/k8s/coredns'\n\
         all.sources.folder = {:?}",
        part("releases")
    ));
    project.render("cp1").exits(0);
    let mut kubeadm = Command::new(part("kubernetes/1.34.3/bin/kubeadm"));
    kubeadm
        .args(["config", "images", "list", "--config"])
        .arg(project.path("cp1/etc/kubernetes/kprov/kubeadm.yaml"));
    let listed = run(&mut kubeadm).exits(0).says("registry.example.com/k8s/coredns/coredns:").stdout;

    let ours = project.kprov("bundle --list --output json").exits(0).json();

    let mut expected: Vec<&str> =
        listed.lines().chain(["registry.example.com/k8s/e2e-test-images/busybox:1.36.1-1"]).collect();
    expected.sort_unstable();
    assert_eq!(ours["images"], serde_json::json!(expected));
}

#[test]
fn a_registry_gets_its_mirrors_in_order_each_with_its_own_trust() {
    let project = Project::with(
        "[all.registries]\n'docker.io'.mirrors = ['https://b.test', 'http://a.test:5000']\n\
         'b.test'.skip_verify = true\n'plain.test:5000'.plain_http = true",
    );

    project.render("w1").exits(0);

    let file = |name| project.read(&format!("w1/etc/containerd/certs.d/{name}/hosts.toml"));
    let hosts: toml::Table =
        file("docker.io").parse::<toml::Table>().unwrap()["host"].as_table().unwrap().clone();
    let skips: Vec<_> =
        hosts.iter().map(|(url, settings)| (url.as_str(), settings.get("skip_verify").is_some())).collect();
    assert_eq!(skips, [("https://b.test", true), ("http://a.test:5000", false)]);
    assert!(file("plain.test:5000").contains("server = \"http://plain.test:5000\""));
}
