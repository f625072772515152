//! Moving the endpoint of a live cluster.

use crate::rig::Rig;

const AT_CP1: &str = "cluster.endpoint = '192.0.2.11:6443'\ncluster.node_balancer = true";
const VIP: &str = "cluster.virtual_ip.address = '192.0.2.100'";
const DEFAULT: &str = "https://api.test.internal:6443";

fn server_in(kubeconfig: &str) -> String {
    kubeconfig.lines().find_map(|line| line.split_once("server: ")).unwrap().1.into()
}

fn server_of(rig: &Rig, host: &str, name: &str) -> String {
    server_in(&rig.on(host, &format!("cat /etc/kubernetes/{name}.conf")))
}

fn kubelet_reaches_api(rig: &Rig, host: &str) -> bool {
    rig.try_on(host, "kubectl --kubeconfig /etc/kubernetes/kubelet.conf get --raw /readyz").status == 0
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn the_endpoint_moves_from_a_control_planes_address_to_a_vip_and_the_old_way_works_until_the_last_node_has() {
    let rig = Rig::up(&["cp1", "w1", "w2"]);
    rig.set(AT_CP1);
    rig.kprov("apply --limit cp1,w1").exits(0);
    rig.mark();
    rig.kprov("etcd backup --out before.tar").exits(0);
    let api_server = rig.on("cp1", "pgrep -x kube-apiserver");

    rig.set("cluster.endpoint = '192.0.2.12:6443'");
    rig.kprov("apply --yes --limit cp1,w1").exits(1).says("does not reach this cluster's API");
    rig.set(VIP);
    rig.kprov("apply --yes").exits(2).says("w2 would join meanwhile");
    rig.kprov("apply --yes --limit cp1").exits(2).says("does not reach w1");
    rig.kprov("apply --limit cp1,w1").exits(2).says("+server: https://api.test.internal:6443");
    rig.wrap(
        "w1",
        "kubectl",
        r#"case "$*" in *api.test.internal*) exit 99 ;; esac; exec /usr/local/bin/kubectl "$@""#,
    );
    rig.kprov("apply --yes --limit cp1,w1").exits(1).says("w1: try-endpoint");
    assert_eq!(server_of(&rig, "cp1", "admin"), "https://192.0.2.11:6443");
    assert!(server_of(&rig, "w1", "kubelet").contains("127.0.0.1") && kubelet_reaches_api(&rig, "w1"));

    rig.on("w1", "rm /usr/local/sbin/kubectl");
    rig.kprov("apply --yes --limit cp1,w1").exits(0);
    assert_eq!([server_of(&rig, "cp1", "admin"), server_of(&rig, "w1", "kubelet")], [DEFAULT; 2]);
    assert_eq!(rig.on("cp1", "pgrep -x kube-apiserver"), api_server);
    rig.on("w1", "! pgrep -x haproxy");
    rig.kubectl("--server https://192.0.2.11:6443 get nodes");
    rig.kprov("plan --exit-code --limit cp1,w1").exits(0);
    rig.kprov("apply").exits(0);
    assert_eq!(server_of(&rig, "w2", "kubelet"), DEFAULT);

    rig.kprov("etcd restore before.tar --yes").exits(0);
    rig.kprov("apply --yes").exits(0).says("finish-move");
    rig.assert_marked();
    rig.kprov("plan --exit-code").exits(0);
}

#[test]
fn the_default_name_gives_way_to_a_load_balancer_in_kube_proxy_too() {
    const BALANCER: &str = "https://balancer.test:6443";
    let with_proxy = "cluster.skip_phases = ['addon/coredns']";
    let rig = Rig::up(&["cp1", "w1"]);
    rig.set(with_proxy);
    rig.kprov("apply --skip-tags import-bundle").exits(0);
    for host in ["cp1", "w1"] {
        rig.on(host, "echo 192.0.2.11 balancer.test >>/etc/hosts");
    }
    rig.kubectl("-n kube-system create configmap theirs --from-literal host=api.test.internal");
    // The stand-in kubelet runs no pod of a DaemonSet, so this says how the rollout went, and verification fails.
    let end_rollout = |how: &str| {
        let script =
            format!(r#"case "$*" in *"rollout status"*) {how} ;; esac; exec /usr/local/bin/kubectl "$@""#);
        rig.wrap("cp1", "kubectl", &script);
    };
    let resolves_old_name = |host| rig.try_on(host, "getent hosts api.test.internal").status == 0;
    rig.set(&format!("{with_proxy}\ncluster.endpoint = 'balancer.test'\ncluster.rollout.timeout = '10s'"));

    end_rollout("exit 1");
    rig.kprov("apply --yes").exits(1).says("is not rolled out");
    assert_eq!(server_of(&rig, "w1", "kubelet"), BALANCER);
    assert!(resolves_old_name("w1") && resolves_old_name("cp1"));

    end_rollout("echo successfully; exit");
    rig.kprov("apply --yes").says("done: record that no node uses").says("kube-system: ConfigMap/theirs");
    assert!(!resolves_old_name("w1") && !resolves_old_name("cp1") && kubelet_reaches_api(&rig, "w1"));
    for object in ["-n kube-system configmap kube-proxy", "-n kube-public configmap cluster-info"] {
        assert_eq!(server_in(&rig.kubectl(&format!("get {object} -o yaml"))), BALANCER);
    }
    assert!(
        rig.kubectl("-n kube-system get daemonset kube-proxy -o jsonpath={.spec.template.metadata}")
            .contains(BALANCER)
    );
    rig.kprov("plan --exit-code").exits(0);
}
