//! Moving to kprov with a cluster that others built.

use std::fs;
use std::process::Command;

use crate::lab::{Lab, install, release};
use crate::support::{as_kubespray, in_project, part, run, take_offer, version_of};

const CONTAINERS: &str = "get pods -A -o jsonpath='{.items[*].status.containerStatuses[*].containerID}'";

pub fn worker() -> String {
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

pub fn install_haproxy(lab: &Lab, node: u8) {
    install(&["balancers"]);
    send(lab, node, "haproxy.tar", "tar -x --skip-old-files -C /");
}

/// A bridge in `PREFIX.N.0/24` on node N, and routes between all.
pub fn give_network(lab: &Lab, nodes: &[u8], range: impl Fn(u8) -> String) {
    for node in lab.all() {
        let bridge = format!(
            r#"{{"type": "bridge", "isDefaultGateway": true, "hairpinMode": true, "ipam": {{"type": "host-local", "subnet": "{}"}}}}"#,
            range(node)
        );
        if nodes.contains(&node) {
            lab.on(node, &format!(r#"mkdir -p /etc/cni/net.d; echo '{{"cniVersion": "1.0.0", "name": "test", "plugins": [{bridge}]}}' >/etc/cni/net.d/10-test.conflist"#));
        }
        let routes = lab
            .all()
            .filter(|peer| *peer != node)
            .map(|peer| format!("ip route replace {} via 192.0.2.1{peer}; ", range(peer)));
        lab.on(node, &routes.collect::<String>());
    }
}

pub fn adopt(lab: &Lab) {
    let before = lab.kubectl(CONTAINERS);

    println!("{}", lab.kprov("adopt --yes").exits(0).stderr);

    take_offer(&part("run"), "");
    lab.kprov("plan --exit-code").exits(0);
    assert_eq!(lab.kubectl(CONTAINERS), before);
}

#[test]
fn a_cluster_as_kubespray_leaves_it_is_adopted_and_then_grown_renewed_and_upgraded() {
    install(&["depot", "balancers"]);
    let lab = Lab::bare(&["plain", "plain", "plain"]);
    lab.set(&format!(
        r#"cluster.kubernetes = "1.33.4"
        cluster.etcd = {{ deployment = "host", version = "3.5.16" }}
        network.kube_proxy.mode = "ipvs"
        all.sources.folder = {:?}
        all.images.archives = [{:?}, {:?}, {:?}]
        all.preflight.kubeadm_ignore = ["ExternalEtcdVersion"]"#,
        part("depot/mirror"),
        release("1.33.4"),
        release("1.34.3"),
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
