use crate::rig::Rig;

#[test]
fn the_data_of_somebody_elses_etcd_stops_the_run_and_stays() {
    let rig = Rig::up(&["cp1"]);
    rig.on("cp1", "mkdir -p /var/lib/etcd/member; echo orders >/var/lib/etcd/member/db");

    rig.kprov("apply").exits(1).says("/var/lib/etcd holds the data of another etcd");

    assert_eq!(rig.on("cp1", "cat /var/lib/etcd/member/db"), "orders");
}

#[test]
fn every_hosts_faults_are_reported_before_any_host_changes() {
    let rig = Rig::up(&["cp1", "w1", "w2", "w3"]);
    rig.on("w1", &format!("echo {} >/etc/machine-id", rig.on("cp1", "cat /etc/machine-id")));
    rig.on(
        "w2",
        "/usr/sbin/sshd -p 10250 -o PidFile=none; until ss -ltn | grep -q 10250; do sleep 0.1; done",
    );
    rig.wrap("w3", "date", "echo $(($(/usr/bin/date +%s) + 3600))");
    rig.wrap("w3", "uname", "echo Linux riscv64");
    let before = rig.tree("cp1");

    rig.kprov("apply")
        .exits(1)
        .says("w1: preflight: the machine id is the same as cp1's")
        .says("w2: preflight: port 10250 is already in use")
        .says("w3: preflight: the clock differs from cp1's")
        .says("w3: preflight: the architecture riscv64 is not supported");

    assert_eq!(rig.tree("cp1"), before);
}

#[test]
fn a_host_of_another_cluster_is_refused_also_with_yes() {
    let rig = Rig::up(&["cp1", "w1", "w2"]);
    rig.on("w1", "mkdir /etc/kubernetes; touch /etc/kubernetes/kubelet.conf");
    rig.on("w2", "mkdir /etc/kubernetes /var/lib/kprov; touch /etc/kubernetes/kubelet.conf; echo prod >/var/lib/kprov/cluster");

    rig.kprov("apply --yes")
        .exits(1)
        .says("w1: preflight: the host already belongs to a cluster that kprov did not build")
        .says("the cluster `prod`");
}

#[test]
fn control_planes_with_different_cas_are_named() {
    let rig = Rig::up(&["cp1", "cp2"]);
    let pose = "mkdir -p /etc/kubernetes/pki /var/lib/kprov; echo test >/var/lib/kprov/cluster; hostname >/etc/kubernetes/pki/ca.crt";
    rig.on("cp1", pose);
    rig.on("cp2", pose);

    rig.kprov("apply --yes").exits(1).says("cp2: preflight: the host has another CA than cp1");
}

#[test]
fn state_of_a_newer_format_is_refused() {
    let rig = Rig::up(&["cp1"]);
    rig.on("cp1", "mkdir /var/lib/kprov; echo 3 >/var/lib/kprov/format");

    rig.kprov("apply").exits(1).says("format 3, which is newer than this kprov");
}

#[test]
fn an_unreachable_control_plane_is_not_taken_for_a_blank_one() {
    let rig = Rig::up(&["cp1", "cp2"]);
    rig.set("hosts.cp2.ssh.port = 23");

    rig.kprov("apply --limit cp1").exits(1).says("cp2: connect: cannot connect");

    rig.on("cp1", "test ! -e /var/lib/kprov");
}

#[test]
fn plain_iptables_rules_that_shut_the_cluster_out_are_named() {
    let rig = Rig::up(&["cp1", "w1"]);
    rig.on("w1", "iptables -A INPUT -p tcp --dport 22 -j ACCEPT; iptables -A INPUT -j DROP");

    rig.kprov("plan")
        .says("w1: preflight: iptables shuts the cluster out of port 10250")
        .says("-A INPUT -j DROP");

    rig.on("w1", "iptables -I INPUT -s 192.0.2.11 -j ACCEPT");
    rig.kprov("plan").exits(0).omits("shuts the cluster out");
}
