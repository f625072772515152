//! The `bridge` network between real pods.

use crate::lab::{Lab, install};
use crate::support::{part, run};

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

    let pod = |node: &str, command: &str| {
        let place =
            format!(r#"'{{"spec": {{"nodeName": "{node}", "tolerations": [{{"operator": "Exists"}}]}}}}'"#);
        lab.kubectl(&format!(
            "run on-{node} --image lab.test/base:lab --overrides {place} --command -- {command}"
        ));
        lab.kubectl(&format!("wait --for condition=Ready --timeout 120s pod/on-{node}"));
    };
    pod("cp1", "httpd -f -p 80 -h /usr/bin");
    pod("w1", "sleep 9999");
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
