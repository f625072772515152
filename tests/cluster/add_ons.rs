use std::fs;

use crate::lab::{Lab, install, release};
use crate::support::charts::{self, INNER};
use crate::support::depot::{self, Depot};
use crate::support::{eventually, part};

pub fn depot(lab: &Lab) -> Depot {
    install(&["depot"]);
    let depot = Depot::up(&part("run"), |program| lab.outside(program));
    ["1.33.4", "1.34.3"].iter().for_each(|version| depot.stock(&release(version)));
    depot
}

/// Takes programs and images from the depot, and not from the lab's own folders.
pub fn online(table: &str, depot: &Depot) -> String {
    format!("{table}.sources.mirror = '{}'\n{}", depot::WEB, depot.mirroring(table, "lab.test"))
}

/// For the network `none`: each node's pods reach only that node.
pub fn give_pods_a_bridge(lab: &Lab) {
    for node in [1, 2] {
        let bridge = format!(
            r#"{{"type": "bridge", "isGateway": true, "ipam": {{"type": "host-local", "subnet": "10.244.{}.0/24", "routes": [{{"dst": "0.0.0.0/0"}}]}}}}"#,
            node - 1
        );
        lab.on(node, &format!(r#"mkdir -p /etc/cni/net.d; echo '{{"cniVersion": "1.0.0", "name": "test", "plugins": [{bridge}]}}' >/etc/cni/net.d/10-test.conflist"#));
    }
}

#[test]
fn a_bundle_installs_a_cluster_and_its_add_ons_offline_and_a_second_upgrades_it() {
    let lab = Lab::bare(&["plain", "plain"]);
    let depot = depot(&lab);
    depot.publish(&charts::write(&part("run"), "app", true));
    fs::write(
        depot.folder.join("web/base.yaml"),
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: base}, data: {A: b}}",
    )
    .unwrap();
    let settings = online("all", &depot)
        + &format!(
            r#"all.helm.version = "4.2.0"
            all.preflight.kubeadm_ignore = ["CoreDNSUnsupportedPlugins"]
            cluster.coredns.stub_zones = {{ "corp.example" = ["192.0.2.1"] }}
            addons.app = {{ repository = "{0}/charts", chart = "app", version = "1.0.0", depends_on = ["base"], values = {{ image = "lab.test/base:lab", needs = "base" }} }}
            addons.base.manifest = "{0}/base.yaml"
            "#,
            depot::WEB
        );
    let at = |version: &str| {
        lab.set(&format!("cluster.kubernetes = '{version}'\n{settings}"));
        lab.unset_local_sources();
    };
    for version in ["1.33.4", "1.34.3"] {
        at(version);
        lab.kprov(&format!("bundle --out {version}.tar")).exits(0);
    }
    drop(depot);
    fs::remove_dir_all(part("run/cache")).unwrap();

    at("1.33.4");
    let events = lab.kprov("apply --bundle 1.33.4.tar --output json").exits(0).json_lines();

    let position = |event: &str, task: &str| {
        events.iter().position(|one| one["event"] == event && one["task"] == task).unwrap()
    };
    assert!(position("changed", "addon/base") < position("started", "addon/app"));
    assert_eq!(lab.kubectl("get deployment app -o jsonpath={.status.readyReplicas}"), "1");
    assert_eq!(lab.kubectl(r"get configmap app -o 'jsonpath={.data.inner\.yaml}'"), INNER.trim());
    assert!(lab.kubectl("-n kube-system get configmap coredns -o yaml").contains("corp.example:53"));

    lab.kubectl("scale deployment app --replicas 0");
    lab.kprov("plan --exit-code --bundle 1.33.4.tar").exits(3).says("-  replicas: 0").says("+  replicas: 1");
    lab.kprov("apply --yes --bundle 1.33.4.tar").exits(0).says("1 workload rolled out");

    at("1.34.3");
    lab.kprov("apply --yes --bundle 1.34.3.tar").exits(0).says("1.34.3, no taints");
    lab.kprov("plan --exit-code --bundle 1.34.3.tar").exits(0);
    assert_eq!(lab.kubectl("get secrets -l owner=helm -o name").lines().count(), 1);
}

#[test]
fn a_node_with_only_user_data_becomes_ready_and_pulls_with_a_password_and_a_private_ca() {
    let lab = Lab::bare(&["plain", "resolved"]);
    let depot = depot(&lab);
    lab.set(&format!(
        r#"network.plugin = "none"
        {}groups.pool.self_joining = true
        groups.pool.override = ["sources", "images"]
        groups.pool.labels = {{ "example.com/rack" = "r1" }}
        groups.pool.taints = ["example.com/spot=yes:NoSchedule"]"#,
        online("groups.pool", &depot)
    ));
    lab.unset("/hosts", "w1");
    give_pods_a_bridge(&lab);
    lab.kprov("apply").exits(0);
    let script = lab.kprov("user-data --group pool --format shell").exits(0).stdout;
    println!("the user-data has {} bytes", script.len());

    lab.on(2, &script);

    lab.kubectl("wait --for condition=Ready --timeout 180s node -l kprov/group=pool,example.com/rack=r1");
    assert!(lab.kubectl("get node n2 -o jsonpath={.spec.taints}").contains("example.com/spot"));
    let pods = "-n kube-system get pods --field-selector spec.nodeName=n2,status.phase=Running -o name";
    eventually("kube-proxy runs from the registry", || lab.kubectl(pods).contains("kube-proxy"));
    assert!(
        depot
            .log("registry")
            .lines()
            .any(|line| line.starts_with("192.0.2.12") && line.contains("/kube-proxy/blobs/"))
    );
    assert!(lab.on(2, "cat /run/systemd/resolve/resolv.conf").contains("lab.example.org"));
    lab.kprov("plan --exit-code").exits(0).omits("n2");
}

#[test]
fn a_cluster_is_installed_through_a_proxy_that_fails_one_request_in_three() {
    let lab = Lab::bare(&["plain", "plain"]);
    let mut depot = depot(&lab);
    lab.set(&depot.behind_flaky_proxy(lab.outside("python3"), "lab.test"));
    lab.unset_local_sources();

    lab.kprov("apply").exits(0).says("ok      service");

    let log = depot.log("proxy");
    println!(
        "the proxy failed {} of {} requests",
        log.lines().filter(|line| !line.contains(" served ")).count() - 1,
        log.lines().count() - 1
    );
    for (node, what) in
        [(11, "/kubeadm"), (11, "/kube-apiserver/blobs/"), (12, "/kubelet"), (12, "/kube-proxy/blobs/")]
    {
        assert!(
            log.lines()
                .any(|line| line.starts_with(&format!("192.0.2.{node} served")) && line.contains(what)),
            "{what}"
        );
    }
}
