//! Members of etcd on workers, and on only some control planes.

use crate::adopting::set_host_etcd as set;
use crate::rig::Rig;

fn roles(cp1: &str, w1: &str, w2: &str) -> String {
    format!(
        "[hosts]
        cp1.roles = ['control-plane', {cp1}]
        w1.roles = ['worker', {w1}]
        w2.roles = ['worker', {w2}]"
    )
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn hosts_gain_and_lose_their_member_by_an_edit_and_a_backup_restores_to_a_worker() {
    const ETCD: &str = "'etcd'";
    let rig = Rig::up(&["cp1", "w1", "w2"]);
    set(&rig, &roles("", "", ""));
    rig.kprov("apply").exits(0);
    rig.mark();

    set(&rig, &roles("", ETCD, ETCD));
    rig.kprov("apply --yes").exits(2).says("its data is not there").says("give cp1 the role `etcd` too");
    set(&rig, &roles(ETCD, ETCD, ETCD));
    rig.kprov("apply").exits(2).says("join etcd").omits("is missing");
    rig.kprov("apply --yes").exits(0);
    assert_eq!(rig.etcd(), "cp1=up w1=up w2=up");

    set(&rig, &roles("", ETCD, ""));
    rig.wrap("w2", "systemctl", r#"[ "$*" != "-q disable --now etcd" ] || exit 1; [ "$*" != "-q is-active etcd" ] || exit 0; exec /usr/bin/systemctl "$@""#);
    rig.kprov("apply --yes").exits(1).says("w2: leave-etcd");
    rig.on("w2", "rm /usr/local/sbin/systemctl");
    rig.kprov("apply --yes").exits(0);
    assert_eq!(rig.etcd(), "cp1=- w1=up w2=-");
    rig.on("w2", "test ! -e /var/lib/etcd/member; test ! -e /etc/kubernetes/pki/etcd; ! pgrep -x etcd");
    assert!(rig.arguments_of("cp1", "kube-apiserver").contains("--etcd-servers=https://192.0.2.12:2379\n"));
    rig.assert_marked();
    rig.kprov("plan --exit-code").exits(0);
    rig.kprov("certs renew --yes").exits(0);
    rig.kprov("remove w1 --yes").exits(1).says("without a quorum");

    rig.kprov("etcd backup --out backup.tar").exits(0);
    rig.kubectl("delete configmap mark");
    rig.kprov("etcd restore backup.tar --yes").exits(0);
    rig.assert_marked();
    assert_eq!(rig.etcd(), "cp1=- w1=up w2=-");
    rig.kprov("plan --exit-code").exits(0);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_cluster_with_members_on_its_workers_is_upgraded_one_member_at_a_time_and_outlives_one() {
    let rig = Rig::up(&["cp1", "w1", "w2"]);
    let layout = roles("'etcd'", "'etcd'", "'etcd'");
    set(&rig, &format!("{layout}\n[cluster]\nkubernetes = '1.33.4'"));
    rig.kprov("apply").exits(0);
    rig.mark();

    set(&rig, &format!("{layout}\n[cluster.rollout]\nworkers = '2'"));
    let events = rig.kprov("apply --yes --output json").exits(0).json_lines();
    assert_eq!(crate::support::turns(&events, &["drain", "upgrade", "uncordon"]).len(), 3);
    assert_eq!(rig.status("version"), "cp1=1.34.3 w1=1.34.3 w2=1.34.3");

    rig.kill("w2");
    rig.kprov("remove w2 --yes").exits(0).says("out of etcd");
    rig.assert_marked();
    assert_eq!(rig.etcd(), "cp1=up w1=up w2=-");
}
