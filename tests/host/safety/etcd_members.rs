use crate::rig::Rig;

#[test]
fn removing_a_reinstalled_hosts_old_name_spares_the_member_at_its_address() {
    let rig = Rig::built(&["cp1", "cp2", "cp3"], "");
    rig.reinstall("cp3");
    rig.set("hosts.cp4 = { address = '192.0.2.13', roles = ['control-plane'] }");
    rig.unset("/hosts", "cp3");
    rig.kprov("apply --yes").exits(0);

    rig.kprov("remove cp3 --unlisted --yes").exits(0);

    assert_eq!(rig.etcd(), "cp1=up cp2=up cp4=up");
    assert_eq!(rig.kubectl("get nodes -o name"), "node/cp1\nnode/cp2\nnode/cp4");
}

#[test]
fn a_member_is_neither_wiped_nor_restarted_while_etcd_cannot_be_asked() {
    let rig = Rig::built(&["cp1", "cp2"], "");
    let before = super::processes(&rig);
    for host in ["cp1", "cp2"] {
        rig.on(host, "cd /etc/kubernetes/pki/etcd; cp ../apiserver.crt healthcheck-client.crt; cp ../apiserver.key healthcheck-client.key");
    }

    rig.kprov("remove cp2 --yes").exits(1).says("cannot tell");
    rig.kprov("reset --limit cp2 --yes").exits(1).says("cannot tell");
    rig.set("cluster.etcd.args.snapshot-count = 5000");
    rig.kprov("apply --yes").exits(1).says("cannot tell");

    rig.on("cp2", "pgrep -x etcd; test -d /var/lib/etcd/member");
    assert_eq!(super::processes(&rig), before);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn an_upgrade_of_two_members_is_refused_before_any_drain() {
    let rig = Rig::built(&["cp1", "cp2"], "cluster.kubernetes = '1.33.4'");
    rig.set("");

    rig.kprov("apply --yes").exits(1).says("add a third member").omits("done:");

    assert_eq!(rig.kubectl("get nodes -o name --field-selector spec.unschedulable=true"), "");
}
