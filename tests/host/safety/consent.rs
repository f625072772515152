use crate::rig::Rig;
use crate::support::eventually;

const PENDING: &str = "cluster.skip_phases = ['addon']
    hosts.cp1.taints = ['pending:NoExecute']
    hosts.w1 = { taints = ['pending:NoExecute'], kubelet.max_pods = 77 }";

fn with_kube_proxy(names: &[&str]) -> Rig {
    let rig = Rig::up(names);
    rig.set("cluster.skip_phases = ['addon/coredns']");
    // Its pods cannot run here, so the run is not verified.
    rig.kprov("apply --skip-tags import-bundle").exits(0);
    rig
}

#[track_caller]
fn assert_still_pending(rig: &Rig) {
    rig.kubectl("-n kube-system get daemonset kube-proxy");
    assert!(!rig.kubectl("get nodes -o jsonpath={.items[*].spec.taints}").contains("pending"));
    rig.on("w1", "! grep 'maxPods: 77' /var/lib/kubelet/config.yaml");
    rig.kprov("plan --exit-code").exits(3).says("remove kube-proxy").says("pending:NoExecute");
}

#[test]
fn a_removal_leaves_pending_edits_pending() {
    let rig = with_kube_proxy(&["cp1", "w1", "w2"]);
    rig.set(PENDING);

    rig.kprov("remove w2 --yes").exits(0);

    assert_still_pending(&rig);
}

#[test]
fn a_restore_leaves_pending_edits_pending() {
    let rig = with_kube_proxy(&["cp1", "w1"]);
    rig.kprov("etcd backup --out backup.tar").exits(0);
    rig.set(PENDING);

    rig.kprov("etcd restore backup.tar --yes").exits(0).says("remove kube-proxy");

    assert_still_pending(&rig);
}

#[test]
fn a_ready_node_is_drained_though_its_ssh_is_down() {
    let rig = Rig::built(&["cp1", "w1"], "");
    eventually("pods can be made", || rig.kubectl("get serviceaccounts").contains("default"));
    rig.kubectl(r#"run lone --image none --overrides '{"spec": {"nodeName": "w1"}}'"#);
    rig.on("w1", "kill $(cat /run/sshd.pid)");

    rig.kprov("remove w1 --yes").exits(1).says("default/lone");
    rig.kprov("remove w1 --yes --delete-unmanaged-pods").exits(0).says("done: drain w1");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn no_edit_of_a_worker_blocks_a_restore_even_if_apply_would_refuse_it() {
    let rig = Rig::built(&["cp1", "w1", "w2"], "");
    rig.mark();
    rig.kprov("etcd backup --out backup.tar").exits(0);
    rig.kubectl("delete configmap mark");
    std::fs::write(rig.path("damaged.tar"), "no archive").unwrap();
    rig.set(
        "hosts.w2 = { runtime = 'cri-o', override = ['images', 'containerd', 'runc'] }
        [hosts.w1]
        kubelet.data_dir = '/data/kubelet'
        containerd.data_dir = '/data/containerd'
        runc.version = '1.2.99'
        images.archives = ['damaged.tar']
        registries.'registry.example' = { username = 'ops', password = { env = 'NOT_SET' } }",
    );
    let workers = || {
        ["w1", "w2"].map(|host| rig.on(host, "pgrep -x containerd; ls -l /usr/local/bin; ls /data || true"))
    };
    let before = workers();

    rig.kprov("etcd restore backup.tar --yes")
        .exits(0)
        .says("left pending: kubelet's data cannot move")
        .says("w1: install-runc: left pending");

    rig.assert_marked();
    assert_eq!(workers(), before);
    rig.set("");
    rig.kprov("plan --exit-code").exits(0);
}
