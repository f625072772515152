use crate::rig::Rig;
use crate::support::{eventually, turns};

fn answers(rig: &Rig, host: &str, server: &str) -> bool {
    let ask = "kubectl --kubeconfig /etc/kubernetes/kubelet.conf --tls-server-name api.test.internal get --raw /readyz --server";
    rig.try_on(host, &format!("{ask} https://{server}:6443")).status == 0
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn control_planes_join_singly_the_virtual_ip_outlives_one_and_a_blank_host_listed_first_takes_its_place() {
    let rig = Rig::up(&["cp0", "cp1", "cp2", "cp3", "w1"]);
    let settings = "cluster.virtual_ip.address = '192.0.2.100'
        hosts.cp1.taints = ['infra=yes:NoSchedule']
        hosts.cp2.roles = ['control-plane', 'worker']";
    rig.set(settings);
    rig.unset("/hosts", "cp0");

    let mut events =
        rig.kprov("apply --output json").exits(0).says("NotReady, since no pod network").json_lines();

    events.retain(|event| event["host"] != "w1");
    assert_eq!(turns(&events, &["init", "join"]).len(), 3);
    assert_eq!(rig.etcd(), "cp1=up cp2=up cp3=up w1=-");
    let taints = |node| {
        rig.kubectl(&format!("get node {node} -o jsonpath={{.spec.taints[*].key}} | xargs -n 1 | grep -v not-ready | sort | xargs"))
    };
    assert_eq!(
        ["cp1", "cp2", "cp3"].map(taints),
        ["infra node-role.kubernetes.io/control-plane", "", "node-role.kubernetes.io/control-plane"]
    );

    let holder = ["cp1", "cp2", "cp3"]
        .into_iter()
        .find(|host| rig.on(host, "ip address").contains("192.0.2.100"))
        .unwrap();
    let other = if holder == "cp2" { "cp3" } else { "cp2" };
    rig.kill(holder);
    eventually("the virtual IP has moved", || answers(&rig, "w1", "192.0.2.100"));
    rig.kprov("apply").exits(1).says(&format!("{holder}: connect"));
    rig.kprov(&format!("remove {other} --yes")).exits(1).says("would leave etcd without a quorum");
    rig.kprov(&format!("remove {holder} --yes")).exits(0).says(&format!("{holder} is not reached"));

    rig.set(settings);
    rig.kprov("apply")
        .exits(0)
        .says("cp0: done: join the cluster as a control plane")
        .says("was removed from the cluster")
        .omits("kubeadm init");
    assert_eq!(
        rig.etcd(),
        "cp0=up cp1=up cp2=up cp3=up w1=-".replace(&format!("{holder}=up"), &format!("{holder}=-"))
    );
    assert_eq!(
        rig.on("cp0", "cat /etc/kubernetes/pki/ca.crt"),
        rig.on(other, "cat /etc/kubernetes/pki/ca.crt")
    );
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn one_control_plane_grows_to_three_past_a_failed_join_and_a_rebuilt_host_and_the_balancer_follows() {
    let rig = Rig::up(&["cp1", "cp2", "cp3", "w1"]);
    rig.set("cluster.node_balancer = true");
    rig.kprov("apply --tags install-kubeadm").exits(0);
    let late_failure = r#"/usr/local/bin/kubeadm "$@" || exit
        [ "$1" != join ] || { cp /etc/kubernetes/kprov/kubeadm.yaml /run/used; cat /run/used; echo timed out waiting for etcd; exit 1; }"#;
    rig.wrap("cp2", "kubeadm", late_failure);
    rig.kprov("apply --limit cp1,w1").exits(0);

    let failed = rig
        .kprov("apply --limit cp1,cp2")
        .exits(1)
        .says("timed out waiting for etcd")
        .says("the previous state is back");

    let used = |key| rig.on("cp2", &format!("sed -n 's/.* {key}: *//p' /run/used | tr -d '\"'"));
    failed.omits(&used("token")).omits(&used("certificateKey"));
    assert_eq!(rig.etcd(), "cp1=up cp2=- cp3=- w1=-");
    rig.on("cp2", "rm /usr/local/sbin/kubeadm; test ! -e /etc/kubernetes/manifests/etcd.yaml");
    rig.kprov("apply").exits(0);
    assert!(!rig.on("cp2", "cat /etc/kubernetes/kprov/kubeadm.yaml").contains(&used("certificateKey")));

    rig.on("cp3", "systemctl stop kubelet; pkill -9 '^(etcd|kube-)'; rm -r /etc/kubernetes /var/lib/etcd /var/lib/kubelet /var/lib/kprov/cluster");
    rig.kprov("apply").exits(0).says("removed etcd's member at 192.0.2.13");
    assert_eq!(rig.etcd(), "cp1=up cp2=up cp3=up w1=-");

    rig.kill("cp1");
    eventually("the balancer has left the dead server out", || {
        (0..6).all(|_| answers(&rig, "w1", "127.0.0.1"))
    });
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_removed_worker_is_drained_and_wiped_and_rejoins_only_when_asked() {
    let rig = Rig::built(&["cp1", "w1", "w2"], "");
    eventually("pods can be made", || rig.kubectl("get serviceaccounts").contains("default"));
    rig.kubectl(r#"run lone --image none --overrides '{"spec": {"nodeName": "w1"}}'"#);

    rig.kprov("remove w1 --yes").exits(1).says("default/lone").says("--delete-unmanaged-pods");
    rig.kprov("remove w1 --delete-unmanaged-pods").exits(2).says("--yes");
    rig.kprov("remove w1 --yes --delete-unmanaged-pods").exits(0);

    rig.on("w1", "test ! -e /etc/kubernetes; test ! -e /var/lib/kprov");
    rig.kprov("apply").exits(0).says("no changes").says("--rejoin w1");
    assert_eq!(rig.kubectl("get nodes,pods -o name"), "node/cp1\nnode/w2");

    rig.kill("w2");
    rig.kprov("apply --rejoin w1")
        .exits(1)
        .says("w1: done: join the cluster")
        .says("w2: connect: cannot connect");
    assert_eq!(rig.status("state"), "cp1=NotReady w1=NotReady w2=NotReady");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn the_drain_of_a_worker_that_has_just_died_ends_when_its_node_falls_silent() {
    let rig = Rig::built(&["cp1", "w1"], "");
    eventually("pods can be made", || rig.kubectl("get serviceaccounts").contains("default"));
    rig.kubectl(r#"run lone --image none --overrides '{"spec": {"nodeName": "w1"}}'"#);
    rig.kill("w1");

    rig.kprov("remove w1 --yes --delete-unmanaged-pods").exits(0).says("draining w1");

    assert_eq!(rig.kubectl("get nodes,pods -o name"), "node/cp1");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_real_api_server_accepts_the_kube_vip_pod() {
    let rig = Rig::built(&["cp1"], "");
    rig.set("cluster.virtual_ip = { address = '192.0.2.100', provider = 'kube-vip' }");

    rig.kprov("apply --yes --tags kube-vip").exits(0);

    eventually("pods can be made", || rig.kubectl("get serviceaccounts -n kube-system").contains("default"));
    let accepted = rig.kubectl("create --dry-run=server -o jsonpath={.spec.containers[0].env} -f /etc/kubernetes/manifests/kube-vip.yaml");
    assert!(accepted.contains(r#"{"name":"vip_interface","value":"eth0"}"#), "{accepted}");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn the_tutorials_commands_build_change_and_upgrade_a_cluster() {
    let rig = Rig::up(&["cp1", "cp2", "cp3"]);
    let set = |settings: &str| {
        rig.set(settings);
        rig.unset("", "network");
    };

    crate::support::tutorial::follow(set, || rig.outside("sh"));
}
