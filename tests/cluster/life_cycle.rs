use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::lab::{Lab, at_release};
use crate::support::eventually;

#[test]
fn an_upgrade_without_kube_proxy_is_killed_halfway_and_finished_by_a_rerun() {
    let lab = Lab::bare(&["plain", "plain"]);
    let settings = |version| format!("network.kube_proxy.enabled = false\n{}", at_release(version));
    lab.set(&settings("1.33.4"));
    lab.kprov("apply").exits(0);
    lab.kubectl("create configmap kept --from-literal a=b");
    lab.kubectl("create deployment kept --image lab.test/base:lab -- sleep 9999");
    lab.kubectl(r#"patch deployment kept -p '{"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 1}}}}'"#);
    lab.set(&settings("1.34.3"));

    let mut killed = lab.command("apply --yes").stderr(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(killed.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap)
        .inspect(|line| println!("{line}"));
    assert!(progress.any(|line| line.starts_with("w1: done: replace kubelet")));
    killed.kill().unwrap();
    killed.wait().unwrap();
    lab.on(2, "flock /var/lib/kprov/lock true");
    lab.kprov("apply --yes")
        .exits(0)
        .says("w1: done: wait for the node to be healthy")
        .omits("cp1: done: drain");

    assert_eq!(
        lab.kubectl(
            "get nodes -o jsonpath='{.items[*].status.nodeInfo.kubeletVersion}{.items[*].spec.unschedulable}'"
        ),
        "v1.34.3 v1.34.3"
    );
    assert!(lab.kubectl("version").contains("Server Version: v1.34.3"));
    // Its service account would outlive a DaemonSet that had been there for a moment.
    assert!(
        !lab.kubectl("-n kube-system get daemonsets,configmaps,serviceaccounts -o name")
            .contains("kube-proxy")
    );
    assert_eq!(lab.kubectl("get configmap kept -o jsonpath={.data.a}"), "b");
    lab.kubectl("rollout status deployment kept --timeout 3m");
    lab.kprov("plan --exit-code").exits(0);
}

#[test]
fn certificates_that_expired_while_the_cluster_was_off_are_renewed() {
    let lab = Lab::cluster();
    for node in [1, 2] {
        lab.on(
            node,
            "systemctl stop kubelet; pkill -9 '^(etcd|kube-)'; date -s '+400 days'; systemctl start kubelet",
        );
    }

    lab.kprov("apply").exits(1).says("certificates expired on");
    lab.kprov("certs renew --yes").exits(0);

    lab.kprov("certs check").exits(0);
    eventually("the cluster passes verification", || lab.kprov("verify").status == 0);
}

#[test]
fn reset_leaves_the_firewall_ssh_and_name_resolution_and_a_new_cluster_can_be_built() {
    let lab = Lab::cluster();
    let rules = "iptables -A INPUT -i lo -j ACCEPT; iptables -A INPUT -s 192.0.2.0/24 -j ACCEPT; iptables -P INPUT DROP";
    lab.on(2, &format!("iptables -A INPUT -s 198.51.100.0/24 -p tcp --dport 22 -j ACCEPT; {rules}"));
    let own_rules = lab.on(2, "iptables -S | grep -v 'KUBE\\|KPROV\\|10.244'");

    lab.kprov("reset --all --yes").exits(0);

    assert_eq!(lab.on(2, "iptables -S"), own_rules);
    for node in [1, 2] {
        assert_eq!(
            lab.on(node, "grep ^search /etc/resolv.conf; getent hosts intranet | cut -d ' ' -f 1"),
            "search corp.example\n192.0.2.1"
        );
        assert_eq!(lab.on(node, "iptables-save | grep 'KUBE\\|KPROV' || true; ls /usr/local/bin; ip route | grep 10.244 || true"), "");
    }
    lab.on(2, "iptables -P INPUT ACCEPT");
    lab.kprov("apply").exits(0).says("ok      service");
}
