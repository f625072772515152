//! The `bridge` network between real pods.

use crate::lab::{Lab, install};
use crate::support::{part, run};
use crate::workload::{Loss, Workload};

/// The web server `on-cp1`, and its client `on-w1`.
fn start_pods(lab: &Lab) {
    for (node, command) in [("cp1", "httpd -f -p 80 -h /usr/bin"), ("w1", "sleep 9999")] {
        let place =
            format!(r#"'{{"spec": {{"nodeName": "{node}", "tolerations": [{{"operator": "Exists"}}]}}}}'"#);
        lab.kubectl(&format!(
            "run on-{node} --image lab.test/base:lab --overrides {place} --command -- {command}"
        ));
        lab.kubectl(&format!("wait --for condition=Ready --timeout 120s pod/on-{node}"));
    }
}

/// Which of a pod's messages, to a pod and to the other node, show in a capture of w1's interface.
fn in_the_clear(lab: &Lab) -> String {
    let capture = "import socket; tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3)); tap.bind((\"vec0\", 0))
file = open(\"/run/capture\", \"wb\", 0)
while True: file.write(tap.recv(65536))";
    lab.on(2, &format!("rm -f /run/capture; systemd-run -q --unit capture python3 -c '{capture}'"));
    lab.on(2, "until [ -s /run/capture ]; do sleep 0.2; done");
    let pod = lab.kubectl("get pod on-cp1 -o jsonpath={.status.podIP}");
    lab.kubectl(&format!(
        "exec on-w1 -- sh -ec 'wget -q -T 20 -O - http://{pod}/busybox?plain-to-pod | cmp - /usr/bin/busybox
        echo SSH-2.0-plain-to-node | nc -w 3 192.0.2.11 22 | grep -a SSH'"
    ));
    lab.on(2, "systemctl stop capture; grep -aoE 'plain-to-(pod|node)' /run/capture | sort -u | xargs")
}

#[test]
fn wireguard_hides_what_pods_send_and_is_turned_on_and_off_under_the_workload() {
    let lab = Lab::cluster();
    let workload = Workload::start(&lab, &[2]);
    start_pods(&lab);
    assert_eq!(in_the_clear(&lab), "plain-to-node plain-to-pod");
    let (processes, key) = (lab.processes(), || lab.on(2, "cat /var/lib/kprov/wireguard.key"));

    lab.set("network.tunnel = 'wireguard'");
    lab.kprov("apply").exits(2).says("encrypt traffic between nodes' pods");
    lab.kprov("apply --yes").exits(0).says("ok      pod-to-pod").says("ok      service").omits(&key());
    assert_eq!(in_the_clear(&lab), "");
    lab.kprov("plan --exit-code").exits(0);

    let first = key();
    lab.on(2, "rm /var/lib/kprov/wireguard.key");
    lab.kprov("apply --yes").exits(0).says("ok      pod-to-pod");
    assert_ne!(key(), first);
    lab.on(2, "ip link delete kprov0; sleep 15");
    assert_eq!(in_the_clear(&lab), "");
    assert_eq!(lab.try_on(1, &format!("grep -rsF -- {} /etc /var/lib/kprov", key())).stdout, "");

    lab.set("network.tunnel = 'vxlan'");
    lab.kprov("apply --yes").exits(0).says("no longer encrypted").says("ok      pod-to-pod");
    assert_eq!(lab.on(2, "find /var/lib/kprov -name wireguard.key; ip rule show priority 211"), "");
    lab.kprov("plan --exit-code").exits(0);
    assert_eq!(lab.processes(), processes);
    workload.losses().are_within(&[Loss::ApiCalls, Loss::NameLookups, Loss::ServiceCalls]);
}

#[test]
fn a_dual_stack_cluster_works_across_a_router_that_drops_foreign_sources() {
    let lab = Lab::routed();
    for node in [1, 2] {
        lab.on(node, &format!("ip address add 2001:db8:{node}::11/64 dev vec0 nodad; ip -6 route add default via 2001:db8:{node}::1"));
    }
    let settings = |tunnel: &str| {
        lab.set(&format!(
            "network = {{ pod_subnets = ['10.244.0.0/16', 'fd00:1::/56'], service_subnets = ['10.96.0.0/16', 'fd00:2::/112'], {tunnel} }}
            hosts.w1.address = '198.51.100.12'"
        ));
    };
    settings("tunnel = 'none'");
    lab.kprov("apply").exits(1).says("needs one segment");
    settings("");

    lab.kprov("apply").exits(0).says("ok      pod-to-pod").says("ok      service");

    start_pods(&lab);
    let addresses = lab.kubectl("get pod on-cp1 -o jsonpath={.status.podIPs[*].ip}");
    let (ipv4, ipv6) = addresses.split_once(' ').unwrap();
    for url in [format!("http://{ipv4}/busybox"), format!("http://[{ipv6}]/busybox")] {
        lab.kubectl(&format!("exec on-w1 -- sh -c 'wget -q -T 10 -O - {url} | cmp - /usr/bin/busybox'"));
    }
    // From a pod to another node's own address.
    lab.kubectl("exec on-w1 -- sh -c 'nc -w 5 192.0.2.11 22 </dev/null | grep SSH'");

    // The way now loses large packets and says nothing, as one with a smaller MTU may.
    let drop_large = "add table ip lossy; add chain ip lossy out { type filter hook output priority 0; }; add rule ip lossy out udp dport 4789 meta length > 1400 drop";
    lab.on(1, &format!("nft '{drop_large}'"));
    lab.kprov("verify").exits(1).says("only small packets pass").says("smaller MTU");
}

#[test]
fn a_released_kprovs_cluster_keeps_its_routes_until_it_is_moved_to_vxlan() {
    let commit = include_str!("../parts/released-commits").lines().next().unwrap();
    install(&[&format!("released@{commit}")]);
    let (lab, released) = (Lab::bare(&["resolved", "plain"]), part("released").join(commit));
    run(lab.outside(released.to_str().unwrap()).args(["apply", "inventory.toml"]).env("HOME", part("run")))
        .exits(0);
    let (processes, route) = (lab.processes(), || lab.on(1, "ip route show proto 211"));

    lab.kprov("apply").exits(0).says("nothing restarted");
    assert!(route().contains("via 192.0.2.12"));
    lab.on(1, "systemd-run --wait sh -c 'ip link set vec0 down; sleep 2; ip link set vec0 up'; sleep 15");
    assert!(route().contains("via 192.0.2.12"));

    lab.set("network.tunnel = 'vxlan'");
    lab.kprov("apply --yes")
        .exits(0)
        .says("through VXLAN")
        .says("ok      pod-to-pod")
        .says("ok      service");

    assert!(route().contains("dev kprov0"));
    assert_eq!(lab.processes(), processes);
    lab.set("");
    lab.kprov("plan --exit-code").exits(0);
}
