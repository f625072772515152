//! The `bridge` network's tunnel and routes, between real network namespaces. Pods run only in the lab.

use crate::rig::Rig;
use crate::support::eventually;

/// Sends many full packets from cp1's end of the tunnel to w1's, and returns how many bytes arrived.
fn cross(rig: &Rig) -> String {
    let address = |host| rig.on(host, "ip -4 -o address show kprov0 | sed 's|.*inet \\(.*\\)/32.*|\\1|'");
    let (to, from) = (address("cp1"), address("w1"));
    let listen = "import socket; s = socket.create_server(('', 9000)); s.settimeout(60); c = s.accept()[0]; c.sendall(b'x' * 100000)";
    rig.on("cp1", &format!("systemd-run --collect --unit sender python3 -c \"{listen}\"; until ss -ltn | grep -q :9000; do sleep 0.1; done"));
    let read = format!(
        "import socket; print(len(socket.create_connection(('{to}', 9000), 20, ('{from}', 0)).makefile('rb').read()))"
    );
    rig.on("w1", &format!("python3 -c \"{read}\""))
}

#[test]
fn vxlan_is_the_default_comes_back_by_itself_and_can_be_turned_off_and_on() {
    let rig = Rig::up(&["cp1", "w1"]);
    let set = |tunnel: &str| rig.set(&format!("network = {{ plugin = 'bridge', {tunnel} }}"));
    let state = || {
        rig.on("w1", "ip route show proto 211; ip neighbour show nud permanent; iptables -t nat -S; iptables -S INPUT; grep mtu /etc/cni/net.d/*")
    };
    // As on a disk of its own.
    rig.on("cp1", "mkdir -p /var/lib/etcd/lost+found");
    set("");
    rig.kprov("apply").exits(0);
    let tunnelled = state();
    assert!(
        tunnelled.contains("dev kprov0 onlink")
            && tunnelled.contains("1450")
            && !tunnelled.contains("192.0.2.")
    );
    assert_eq!(cross(&rig), "100000");

    rig.on("w1", "ip link delete kprov0; iptables -t nat -F; iptables -F");
    eventually("the node has put its network back", || state() == tunnelled);
    assert_eq!(cross(&rig), "100000");

    let dropped = || rig.on("w1", "iptables -vxnL KPROV-VXLAN | grep DROP | xargs | cut -d ' ' -f 1");
    assert_eq!(dropped(), "0");
    let send = "import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(bytes(50), ('192.0.2.12', 4789))";
    crate::support::run(rig.outside("python3").args(["-c", send])).exits(0);
    eventually("a stranger's packet is dropped", || dropped() == "1");

    let admitted = || rig.on("w1", "iptables -S KPROV-VXLAN");
    let wanted = admitted();
    rig.on("w1", "iptables -R KPROV-VXLAN 1 -s 192.0.2.99 -j RETURN");
    eventually("as many rules, for other nodes, are put right", || admitted() == wanted);

    set("tunnel = 'none'");
    rig.kprov("apply --yes --limit w1").exits(1).says("leaves out cp1");
    rig.kprov("apply").says("directly, without a tunnel").says("--yes");
    assert_eq!(state(), tunnelled);
    rig.kprov("apply --yes").exits(0);
    assert!(
        state().contains("via 192.0.2.11 dev eth0") && rig.try_on("w1", "ip link show kprov0").status != 0
    );
    set("");
    rig.kprov("plan --exit-code").exits(0);

    set("tunnel = 'vxlan'");
    rig.kprov("apply --yes").exits(0);
    assert_eq!(state(), tunnelled);

    rig.kubectl(r#"create -f - <<END
{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "deny"}, "spec": {"podSelector": {}}}
END"#);
    rig.kprov("doctor").exits(3).says("nothing enforces NetworkPolicy").says("default/deny");
    rig.kprov("apply").exits(1).says("failed verification").says("kube-network-policies = true");
    set("allow_unenforced_policies = true");
    rig.kprov("apply").exits(0);
    rig.kprov("remove w1 --yes").exits(0);
    assert_eq!(rig.on("cp1", "ip route show proto 211; bridge fdb show dev kprov0"), "");
    rig.try_on("w1", "ip link show kprov0").exits(1);
}

#[test]
fn a_default_route_from_a_router_outlives_ipv6_forwarding() {
    let rig = Rig::up(&["cp1"]);
    rig.set("network = { pod_subnets = ['10.244.0.0/16', 'fd00:1::/56'], service_subnets = ['10.96.0.0/16', 'fd00:2::/112'] }
        hosts.cp1.secondary_address = '2001:db8::11'");
    rig.on("cp1", "echo 0 >/proc/sys/net/ipv6/conf/all/forwarding; echo 1 >/proc/sys/net/ipv6/conf/eth0/accept_ra; ip address add 2001:db8::11/64 dev eth0 nodad");
    let advertise = "import socket as s; r = s.socket(s.AF_INET6, s.SOCK_RAW, 58); r.setsockopt(41, s.IPV6_MULTICAST_HOPS, 255)
r.sendto(bytes([134, 0, 0, 0, 64, 0, 7, 8] + [0] * 8), ('ff02::1', 0, 0, s.if_nametoindex('br0')))";
    let has_route = || rig.on("cp1", "ip -6 route show default").contains("proto ra");
    eventually("the host has taken the route", || {
        crate::support::run(rig.outside("python3").args(["-c", advertise]));
        has_route()
    });

    rig.kprov("apply --tags sysctls").exits(0);

    assert!(has_route() && rig.on("cp1", "cat /proc/sys/net/ipv6/conf/all/forwarding") == "1");
    rig.kprov("plan --exit-code --tags sysctls").exits(0);
}

#[test]
fn flannel_is_told_the_address_of_a_node_whose_default_route_is_elsewhere() {
    crate::add_ons::on_cluster(|rig| {
        let route = "ip route replace default via 192.0.2.1";
        rig.on("cp1", &format!("ip address add 10.0.2.15/32 dev eth0; {route} src 10.0.2.15"));
        // The plugin of a live cluster is fixed, so its record goes for the time of the test.
        let record = rig.kubectl("-n kube-system get configmap kprov -o jsonpath={.data.network}");
        let set_record = |text: &str| {
            rig.kubectl(&format!(
                "-n kube-system patch configmap kprov -p '{}'",
                serde_json::json!({"data": {"network": text}})
            ))
        };
        set_record("{}");
        rig.set("network.plugin = 'flannel'");

        let applied = rig.kprov("apply --yes --tags flannel-address");

        rig.on("cp1", &format!("{route}; ip address delete 10.0.2.15/32 dev eth0"));
        set_record(&record);
        applied.exits(0);
        assert!(
            rig.kubectl("get node cp1 -o yaml")
                .contains("flannel.alpha.coreos.com/node-public-ip: 192.0.2.11")
        );
    });
}

#[test]
fn the_pods_rules_stand_ahead_of_a_final_reject_and_behind_other_peoples_rules() {
    let rig = Rig::up(&["cp1"]);
    let script = include_str!("../../playbooks/templates/routes.sh");
    rig.on(
        "cp1",
        &format!("cat >/root/routes.sh <<'SCRIPT'\n{script}SCRIPT\necho pods 10.244.0.0/16 >/root/peers"),
    );
    let theirs = ["-A FORWARD -s 10.244.9.9/32 -j DROP", "-A FORWARD -j DROP"];
    let own = ["-A FORWARD -s 10.244.0.0/16 -j ACCEPT", "-A FORWARD -d 10.244.0.0/16 -j ACCEPT"];
    rig.on("cp1", &format!("iptables {}; iptables {}; sh /root/routes.sh apply", theirs[0], theirs[1]));
    let rules = || rig.on("cp1", "sh /root/routes.sh check; iptables -S FORWARD | grep ^-A");
    let wanted = [theirs[0], own[0], own[1], theirs[1]].join("\n");
    assert_eq!(rules(), wanted);

    rig.on("cp1", "iptables -D FORWARD 4; iptables -I FORWARD 2 -j DROP");

    rig.try_on("cp1", "sh /root/routes.sh check").exits(1);
    rig.on("cp1", "sh /root/routes.sh apply");
    assert_eq!(rules(), wanted);
}

#[test]
fn every_node_gets_a_route_to_a_worker_that_registers_after_its_join_has_ended() {
    let rig = Rig::up(&["cp1", "w1", "w2"]);
    rig.on("w2", "mkdir -p /run/stand-in; echo 12 >/run/stand-in/seconds-to-register");
    rig.set("network.plugin = 'bridge'\ncluster.rollout.timeout = '90s'");

    rig.kprov("apply").exits(0);

    let late = rig.kubectl("get node w2 -o jsonpath={.spec.podCIDR}");
    for host in ["cp1", "w1"] {
        assert!(rig.on(host, "ip route show proto 211").contains(&late), "{host} has no route to {late}");
    }
}
