//! Moving to kprov: from kubespray's inventory, and from clusters that others built.

use std::fs;
use std::process::Command;

use crate::lab::Lab;
use crate::support::{KPROV, as_kubespray, in_project, merged, part, run, take_offer, version_of};

const CONTAINERS: &str = "get pods -A -o jsonpath='{.items[*].status.containerStatuses[*].containerID}'";

fn worker() -> String {
    let plugins = version_of("cni");
    format!(
        "hosts.w2 = {{ address = '192.0.2.13', roles = ['worker'], cni_plugins.version = '{plugins}' }}\n"
    )
}

fn send(lab: &Lab, node: u8, file: &str, command: &str) {
    let mut ssh = Command::new(in_project("tests/lab/nodes"));
    run(ssh.args(["ssh", &node.to_string(), command]).stdin(fs::File::open(part(file)).unwrap())).exits(0);
    lab.on(node, "sync");
}

fn install_haproxy(lab: &Lab, node: u8) {
    send(lab, node, "haproxy.tar", "tar -x --skip-old-files -C /");
}

/// A bridge in `PREFIX.N.0/24` on node N, and routes between the three.
fn give_network(lab: &Lab, nodes: &[u8], range: impl Fn(u8) -> String) {
    for node in 1..=3 {
        let bridge = format!(
            r#"{{"type": "bridge", "isDefaultGateway": true, "hairpinMode": true, "ipam": {{"type": "host-local", "subnet": "{}"}}}}"#,
            range(node)
        );
        if nodes.contains(&node) {
            lab.on(node, &format!(r#"mkdir -p /etc/cni/net.d; echo '{{"cniVersion": "1.0.0", "name": "test", "plugins": [{bridge}]}}' >/etc/cni/net.d/10-test.conflist"#));
        }
        let routes = (1..=3)
            .filter(|peer| *peer != node)
            .map(|peer| format!("ip route replace {} via 192.0.2.1{peer}; ", range(peer)));
        lab.on(node, &routes.collect::<String>());
    }
}

fn adopt(lab: &Lab) {
    let before = lab.kubectl(CONTAINERS);

    println!("{}", lab.kprov("adopt --yes").exits(0).stderr);

    take_offer(&part("run"), "");
    lab.kprov("plan --exit-code").exits(0);
    assert_eq!(lab.kubectl(CONTAINERS), before);
}

#[test]
fn kubesprays_sample_builds_a_cluster_once_imported() {
    let lab = Lab::bare(&["plain", "plain"]);
    let input = part("run").join("kubespray");
    run(Command::new("cp").arg("-r").arg(in_project("../shared/kubespray/sample")).arg(&input)).exits(0);
    let hosts = "[kube_control_plane]\ncp1 ansible_host=192.0.2.11 ip=192.0.2.11\n[etcd:children]\nkube_control_plane\n[kube_node]\nw1 ansible_host=192.0.2.12 ip=192.0.2.12\n";
    fs::write(input.join("inventory.ini"), hosts).unwrap();
    let mut import = Command::new(KPROV);
    import.args([
        "import",
        "kubespray",
        "kubespray",
        "--out",
        "imported",
        "-e",
        // A node has one CPU, and kubespray would reserve too much of it for the control plane to start.
        "kube_version=1.34.3 enable_nodelocaldns=False system_cpu_reserved=50m",
    ]);
    run(import.current_dir(part("run"))).exits(0);
    let lab_demands = format!(
        r#"network.plugin = "bridge"
        cluster = {{ image_repository = "lab.test", etcd.version = "3.5.16", coredns.image_tag = "v1.8.4", verify.image = "lab.test/base:lab" }}
        [all]
        ssh = {{ user = "ops", key = {:?}, known_hosts = "known_hosts" }}
        sources.folder = {:?}
        images.archives = [{:?}]
        containerd.version = "{}"
        runc.version = "{}"
        cni_plugins.version = "{}"
        preflight = {{ ignore = ["cpus"], kubeadm_ignore = ["ExternalEtcdVersion"] }}"#,
        part("key"),
        part("depot/mirror"),
        part("images-1.34.3.tar"),
        version_of("containerd2"),
        version_of("runc"),
        version_of("cni"),
    );
    let imported = fs::read_to_string(part("run/imported/inventory.toml")).unwrap();
    println!("{imported}");
    fs::write(part("run/inventory.toml"), merged(&imported, &lab_demands)).unwrap();
    if imported.contains("[network.values") || imported.contains("values.") {
        lab.unset("/network", "values");
    }
    install_haproxy(&lab, 2);

    lab.kprov("apply").exits(0).says("resolved and reached by name");

    assert_eq!(
        lab.on(1, "systemctl is-active etcd; ls /etc/kubernetes/manifests | grep -c etcd || true"),
        "active\n0"
    );
    assert!(lab.on(2, "cat /var/lib/kubelet/config.yaml /proc/net/ip_vs").contains("10.233.0.3"));
    lab.kprov("plan --exit-code").exits(0);
}

#[test]
fn a_cluster_made_by_hand_is_adopted_with_no_pod_restarted_and_gains_a_worker() {
    let lab = Lab::bare(&["plain", "plain", "plain"]);
    run(Command::new(in_project("tests/lab/by-recipe")).arg(in_project("../shared/lab-recipe/by-hand")))
        .exits(0);
    lab.kprov("apply --yes").exits(1).says("kprov adopt");

    adopt(&lab);

    give_network(&lab, &[3], |node| format!("10.244.{node}.0/24"));
    take_offer(&part("run"), &worker());
    lab.kprov("apply").exits(0).says("from w2 to");
}

#[test]
fn a_cluster_as_kubespray_leaves_it_is_adopted_and_then_grown_renewed_and_upgraded() {
    let lab = Lab::bare(&["plain", "plain", "plain"]);
    lab.set(&format!(
        r#"cluster.kubernetes = "1.33.4"
        cluster.etcd = {{ deployment = "host", version = "3.5.16" }}
        network.kube_proxy.mode = "ipvs"
        all.sources.folder = {:?}
        all.images.archives = [{:?}, {:?}, {:?}]
        all.preflight.kubeadm_ignore = ["ExternalEtcdVersion"]"#,
        part("depot/mirror"),
        part("images-1.33.4.tar"),
        part("images-1.34.3.tar"),
        part("nginx.tar"),
    ));
    lab.unset("/cluster/etcd", "image_tag");
    lab.kprov("apply --tags programs,containerd,import-images,modules,sysctls,swap").exits(0);
    give_network(&lab, &[1, 2, 3], |node| format!("10.233.{}.0/24", 63 + node));
    lab.on(1, &as_kubespray("1.33.4", "lab.test", "control_plane addon/coredns"));
    lab.on(2, &as_kubespray("1.33.4", "lab.test", "worker w1 192.0.2.12"));
    lab.kubectl("-n kube-system rollout status --timeout 5m deployment/coredns daemonset/kube-proxy");
    lab.kubectl("-n kube-system wait --for condition=Ready --timeout 5m pods --all");

    adopt(&lab);

    install_haproxy(&lab, 3);
    take_offer(&part("run"), &worker());
    lab.kprov("apply").exits(0).says("from w2 to");
    assert!(lab.on(3, "cat /etc/kubernetes/kubelet.conf").contains("https://127.0.0.1:6443"));
    lab.kprov("certs renew --yes").exits(0);
    take_offer(&part("run"), &(worker() + "cluster.kubernetes = '1.34.3'\ncluster.rollout.workers = '2'"));
    lab.kprov("apply --yes").exits(0).says("1.34.3, no taints");

    lab.kprov("plan --exit-code").exits(0);
    assert!(
        lab.kubectl("-n kube-system get configmap kube-proxy -o yaml").contains("https://127.0.0.1:6443")
    );
    assert_eq!(lab.kubectl("-n kube-system get services -o name"), "service/coredns");
    assert_eq!(
        lab.kubectl("get secret early -o jsonpath={.data.text} | base64 -d"),
        "written-before-adoption"
    );
}
