//! The production settings that only a real kubelet can judge.

use crate::lab::Lab;

const CONTROLS: &str = include_str!("../support/cis_controls.sh");
const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";

#[test]
fn a_kubelet_argument_and_all_three_data_directories_change_and_the_clusters_data_stays() {
    let lab = Lab::cluster();
    let argument = "all.kubelet.args.v = 2\n";
    let kubelet = |node| lab.on(node, r"tr '\0' ' ' </proc/$(pgrep -x kubelet)/cmdline");
    lab.kubectl("create configmap kept");

    lab.set(argument);
    lab.kprov("apply --yes").exits(0);
    assert!(kubelet(2).ends_with("--v=2"));

    let folders = "all.kubelet.data_dir = '/data/kubelet'\nall.containerd.data_dir = '/data/containerd'";
    lab.set(&format!("{argument}{folders}\ncluster.etcd.data_dir = '/data/etcd'"));
    lab.kprov("apply --yes").says("keep it and run");
    lab.on(1, "test ! -e /data");
    for step in [
        "etcd backup --out move.tar",
        "etcd restore move.tar --yes",
        "remove w1 --yes",
        "apply --rejoin w1 --yes",
    ] {
        lab.kprov(step).exits(0);
    }

    std::fs::remove_file(crate::support::part("run/move.tar")).unwrap();
    lab.kprov("verify").exits(0).says("ok      service");
    lab.kubectl("delete configmap kept");
    lab.on(1, "test -d /data/etcd/member");
    for node in [1, 2] {
        lab.on(
            node,
            "ls /data/kubelet/pods/*/volumes /data/containerd/io.containerd.content.v1.content/blobs",
        );
    }
}

#[test]
fn a_hardened_cluster_passes_verification_and_each_control_that_is_called_met() {
    let lab = Lab::cluster();

    lab.set("cluster.hardening = 'cis'");
    lab.kprov("apply --yes").exits(0).says("ok      service");

    for node in [1, 2] {
        let verdicts = lab.on(node, CONTROLS);
        assert!(verdicts.contains("4.2.14 ok") && !verdicts.contains("FAILED"), "{verdicts}");
    }
}

#[test]
fn a_cluster_with_an_external_provider_is_finished_once_its_taint_is_lifted() {
    let lab = Lab::bare(&["plain", "plain"]);
    lab.set("cluster.cloud_provider = 'external'\nhosts.w1.provider_id = 'lab://w1'");
    lab.kprov("apply").exits(0).says("it stays tainted until a cloud controller runs");

    lab.kubectl(&format!("taint nodes --all {UNINITIALIZED}-"));
    lab.kubectl("-n kube-system rollout status deployment/coredns");

    lab.kprov("verify").exits(0).says("ok      service").says("ok      coredns");
    assert_eq!(lab.kubectl("get node w1 -o jsonpath={.spec.providerID}"), "lab://w1");
}
