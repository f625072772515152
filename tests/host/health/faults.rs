use crate::rig::Rig;
use crate::support::faults::{Patient, await_health, faults, with_deadline};
use crate::support::{Ran, eventually, run};

impl Patient for Rig {
    fn on_host(&self, host: &str, script: &str) {
        self.on(host, script);
    }

    fn run_kprov(&self, words: &str) -> Ran {
        self.kprov(words)
    }

    fn shell(&self, script: &str) -> Ran {
        run(self.outside("sh").args(["-c", script]).env("KPROV", &self.program))
    }
}

fn try_all(rig: &Rig, cluster: &str) {
    rig.kprov("doctor").exits(0).says("is healthy");
    for fault in faults(cluster) {
        fault.try_on(rig);
        rig.assert_marked();
    }
    rig.kprov("plan --exit-code").exits(0);
}

fn marked(names: &[&str], settings: &str) -> Rig {
    let rig = Rig::built(names, &format!("network.plugin = 'bridge'\n{settings}"));
    rig.mark();
    rig.back_up();
    rig
}

#[test]
fn doctor_names_and_fixes_a_sample_of_the_faults() {
    try_all(&marked(&["cp1", "w1"], ""), "sample");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn doctor_names_and_fixes_each_fault_of_a_service_or_static_pod() {
    try_all(&marked(&["cp1", "w1"], ""), "services");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn doctor_names_and_fixes_each_fault_of_a_certificate_key_or_kubeconfig() {
    try_all(&marked(&["cp1", "w1"], ""), "files");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn doctor_names_and_fixes_each_fault_of_the_network_the_disks_or_a_lone_etcd() {
    let rig = marked(&["cp1", "w1"], "cluster.etcd.args.quota-backend-bytes = 33554432");
    // It leaves a backup on the host.
    rig.kprov("etcd defrag --yes").exits(0).omits("NOSPACE");

    try_all(&rig, "data");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn doctor_names_and_fixes_each_fault_of_one_among_three_control_planes() {
    let rig = marked(&["cp1", "cp2", "cp3"], "");

    try_all(&rig, "three");
}

fn lose_the_data_of_a_dedicated_member(set_up: fn(&Rig, &str)) {
    let rig = Rig::up(&["cp1", "etcd1", "etcd2", "etcd3"]);
    set_up(&rig, "[network]\nplugin = 'bridge'");
    rig.kprov("apply").exits(0);
    rig.mark();
    rig.on("etcd2", "mv /var/lib/etcd/member /root; pkill -9 -x etcd");

    rig.kprov("doctor").exits(3).says("etcd2: etcd's data is gone");
    rig.kprov("apply --yes").exits(0).says("etcd2: done: add etcd's member again");

    await_health(&rig);
    assert_eq!(rig.etcd(), "cp1=- etcd1=up etcd2=up etcd3=up");
    rig.assert_marked();
    rig.kprov("plan --exit-code").exits(0);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_pod_of_etcd_on_a_host_of_its_own_joins_again_after_losing_its_data() {
    lose_the_data_of_a_dedicated_member(Rig::set);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_service_of_etcd_joins_again_after_losing_its_data() {
    lose_the_data_of_a_dedicated_member(crate::adopting::set_host_etcd);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn an_empty_etcd_of_a_member_that_lost_its_data_is_no_quorum_and_nothing_to_restore_from() {
    let rig = marked(&["cp1", "cp2", "cp3"], "");
    rig.on("cp2", "systemctl stop kubelet; pkill -9 -x etcd; rm -r /var/lib/etcd/member");
    // The first member's manifest lists only itself, so it starts a cluster of its own.
    rig.on("cp1", "rm -r /var/lib/etcd/member; pkill -9 -x etcd");
    eventually("cp1 leads an empty cluster", || rig.kprov("doctor").all().contains("a cluster of its own"));

    for empty in ["cp1", "cp2"] {
        rig.kprov(&format!("etcd restore --from-member {empty} --yes"))
            .exits(1)
            .says("nothing to restore from");
    }
    rig.kprov("etcd restore --from-member cp3 --yes").exits(0);

    await_health(&rig);
    rig.assert_marked();
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_kubeconfig_is_issued_again_although_the_kubelet_keeps_creating_it_empty() {
    let rig = marked(&["cp1"], "");
    rig.on("cp1", ": >/etc/kubernetes/scheduler.conf");
    rig.wrap("cp1", "kubeadm", r#"touch /etc/kubernetes/scheduler.conf; exec /usr/local/bin/kubeadm "$@""#);

    rig.kprov("apply --yes").exits(0).says("done: issue scheduler.conf");

    assert_eq!(rig.on("cp1", "stat -c %a /etc/kubernetes/scheduler.conf"), "600");
    await_health(&rig);
}

/// etcd runs on the last host.
fn restore_a_full_database(hosts: &[&str], set_up: fn(&Rig, &str)) {
    let rig = Rig::up(hosts);
    set_up(&rig, "[cluster.etcd.args]\nquota-backend-bytes = 33554432");
    rig.kprov("apply").exits(0);
    rig.mark();
    rig.on(hosts[hosts.len() - 1], &with_deadline("fill_etcd"));
    rig.kprov("doctor").exits(3).says("NOSPACE");
    rig.kprov("etcd backup --out full.tar").exits(0);

    rig.kprov("etcd restore full.tar --yes").exits(0);

    rig.assert_marked();
    rig.kubectl("create configmap written-afterwards");
    await_health(&rig);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_backup_with_a_nospace_alarm_restores_to_a_pod_that_takes_writes() {
    restore_a_full_database(&["cp1"], Rig::set);
    restore_a_full_database(&["cp1", "etcd1"], Rig::set);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_backup_with_a_nospace_alarm_restores_to_a_service_that_takes_writes() {
    restore_a_full_database(&["cp1"], crate::adopting::set_host_etcd);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_defrag_that_failed_after_its_compaction_clears_the_nospace_alarm_when_it_is_run_again() {
    let rig = marked(&["cp1"], "cluster.etcd.args.quota-backend-bytes = 33554432");
    rig.on("cp1", &with_deadline("fill_etcd"));
    rig.wrap(
        "cp1",
        "kubectl",
        r#"case $* in *defragment*) exit 1 ;; esac; exec /usr/local/bin/kubectl "$@""#,
    );
    rig.kprov("etcd defrag --yes").exits(1).says("done: drop etcd's history");
    let keeps_alarm = r#"case $* in *maintenance/alarm*) exit ;; esac; exec /usr/local/bin/kubectl "$@""#;
    rig.wrap("cp1", "kubectl", keeps_alarm);
    rig.kprov("etcd defrag --yes").exits(1).says("the alarm is back");
    rig.on("cp1", "rm /usr/local/sbin/kubectl");

    rig.kprov("etcd defrag --yes").exits(0);

    rig.kubectl("create configmap written-afterwards");
    rig.assert_marked();
}
