use std::os::unix::fs::MetadataExt;

use crate::rig::Rig;
use crate::support::{eventually, part, run};

#[test]
fn a_cluster_with_no_pod_network_is_built_and_a_rerun_from_another_workstation_changes_nothing() {
    let rig = Rig::up(&["cp1", "w1"]);
    rig.set(
        "hosts.w1 = { labels = { 'node-role.kubernetes.io/worker' = '', 'example.com/rack' = 'r1' }, registration_taints = ['new:NoSchedule'] }
        hosts.cp1.taints = ['example.com/infra=yes:NoSchedule']",
    );

    rig.kprov("apply")
        .exits(0)
        .says("cp1: running kubeadm init: ")
        .says("Next: kprov kubeconfig inventory.toml")
        .says("NotReady, since no pod network is installed yet")
        .says("skipped pod-to-pod");

    let labels = rig.kubectl("get node w1 --show-labels");
    assert!(
        labels.contains("node-role.kubernetes.io/worker=") && labels.contains("example.com/rack=r1"),
        "{labels}"
    );
    let taints = rig.kubectl("get node cp1 -o jsonpath={.spec.taints[*].key}");
    assert!(
        taints.contains("example.com/infra") && taints.contains("node-role.kubernetes.io/control-plane"),
        "{taints}"
    );
    assert_eq!(rig.kubectl("get secrets -A -o jsonpath={.items[*].data.description}"), "");
    assert_eq!(rig.on("w1", "stat -c %a /etc/kubernetes/kprov/kubeadm.yaml"), "600");

    rig.kubectl("taint node w1 new:NoSchedule-");
    let before = ["cp1", "w1"].map(|host| (rig.tree(host), rig.on(host, "cat /run/stand-in/calls")));
    run(rig.command("apply").env("HOME", "/nonexistent")).exits(0).says("no changes, nothing restarted");
    rig.kprov("plan --exit-code").exits(0);
    assert_eq!(["cp1", "w1"].map(|host| (rig.tree(host), rig.on(host, "cat /run/stand-in/calls"))), before);

    rig.kprov("kubeconfig --out admin").exits(0);
    assert_eq!(rig.path("admin").metadata().unwrap().mode() & 0o777, 0o600);
    let kubectl = part("kubernetes/1.34.3/bin/kubectl");
    run(rig.outside(kubectl.to_str().unwrap()).args(["--kubeconfig", "admin", "get", "node", "w1"])).exits(0);

    rig.kubectl("label node w1 example.com/rack-");
    rig.kprov("verify").exits(1).says("w1: it lacks the label example.com/rack=r1");
    rig.unset("/hosts", "w1");
    rig.kprov("apply").exits(0).says("the node w1 is in the cluster but not in the inventory");
    rig.kubectl("get node w1");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_failed_join_stops_only_its_own_host_shows_no_secret_and_is_finished_by_the_next_run() {
    let rig = Rig::up(&["cp1", "w1", "w2"]);
    let leaky = r#"/usr/local/bin/kubeadm "$@"
        [ "$1" != join ] || { cat /etc/kubernetes/kprov/kubeadm.yaml; echo the join went wrong; exit 1; }"#;
    rig.kprov("apply --tags install-kubeadm").exits(0);
    rig.wrap("w1", "kubeadm", leaky);

    let failed = rig
        .kprov("apply")
        .exits(1)
        .says("w1: join: failed while running kubeadm join")
        .says("the join went wrong");

    let token = rig.on("w1", "sed -n 's/.* token: *//p' /etc/kubernetes/kprov/kubeadm.yaml | tr -d '\"'");
    failed
        .says("token: ")
        .omits(token.split_once('.').unwrap().1)
        .says("w2: done: record that the node is complete");
    rig.on("w1", "rm /usr/local/sbin/kubeadm");
    rig.kprov("apply")
        .exits(0)
        .says("w1: done: join the cluster, after clearing away a failed attempt")
        .omits("w2: done");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn workers_share_one_token_and_one_patch_and_a_refused_patch_fails_only_its_own_host() {
    let rig = Rig::up(&["cp1", "w1", "w2", "w3"]);
    rig.set("all.labels = { 'example.com/pool' = 'a' }");
    rig.kprov("apply --limit cp1").exits(0);
    // The token seems to be there already, as it is when a long run renews it.
    let logging = r#"echo "$*" >>/run/calls
        case $* in
        *'create secret'*) /usr/local/bin/kubectl "$@"; exit 1 ;;
        *'patch --type merge node'*w2*) [ -e /run/allowed ] || exit 1 ;;
        esac
        exec /usr/local/bin/kubectl "$@""#;
    rig.wrap("cp1", "kubectl", logging);
    let calls = |words: &str| rig.on("cp1", "cat /run/calls").matches(words).count();

    rig.kprov("apply")
        .exits(1)
        .says("w2: labels-and-taints: cannot")
        .says("w1: done: record that the node is complete")
        .says("w3: done: record that the node is complete");

    assert_eq!(["create secret", "patch secret", "delete secret"].map(calls), [1, 1, 1]);
    assert_eq!(rig.kubectl("get secrets -A -o jsonpath={.items[*].data.description}"), "");

    rig.on("cp1", "touch /run/allowed");
    rig.kprov("apply").exits(0);
    rig.on("cp1", ": >/run/calls");
    rig.set("all.labels = { 'example.com/pool' = 'b' }");
    rig.kprov("apply --yes").exits(0);

    assert_eq!(calls("patch --type merge node w"), 1);
    assert_eq!(
        rig.kubectl("get nodes -l example.com/pool=b -o jsonpath={.items[*].metadata.name}"),
        "cp1 w1 w2 w3"
    );
}

#[test]
fn verification_of_a_new_cluster_waits_for_the_service_account_of_its_test_pods() {
    let rig = Rig::with_network(&["cp1"]);
    rig.set("cluster.controller_manager.args.controllers = '*,-serviceaccount-controller'");
    let apply = rig.spawn("apply");
    let services = "kubectl --kubeconfig /etc/kubernetes/admin.conf -n kube-system get services";
    eventually("the test has begun", || rig.try_on("cp1", services).stdout.contains("kprov-verify"));
    // Longer than the other checks take.
    std::thread::sleep(std::time::Duration::from_secs(10));

    rig.kubectl("-n kube-system create serviceaccount default");

    let ran = apply.wait_with_output().unwrap();
    let printed = String::from_utf8_lossy(&ran.stdout);
    assert!(ran.status.success() && printed.contains("from cp1 to cp1"), "{printed}");
}
