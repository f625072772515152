use std::sync::atomic::{AtomicBool, Ordering};

use crate::rig::Rig;

#[test]
fn an_undone_change_leaves_every_secret_readable() {
    let rig = Rig::built(&["cp1"], "");
    rig.set("cluster = { encrypt_secrets = true, scheduler.args.no-such-flag = 1, rollout.timeout = '30s' }");
    let is_done = AtomicBool::new(false);
    let write = || {
        let create =
            "kubectl --kubeconfig /etc/kubernetes/admin.conf create secret generic --from-literal a=b";
        let numbers = (0..).take_while(|_| !is_done.load(Ordering::Relaxed));
        numbers
            .filter(|number| rig.try_on("cp1", &format!("sleep 1; {create} s{number}")).status == 0)
            .count()
    };

    let (failed, written) = std::thread::scope(|scope| {
        let writer = scope.spawn(write);
        let failed = rig.kprov("apply --yes");
        is_done.store(true, Ordering::Relaxed);
        (failed, writer.join().unwrap())
    });

    failed.exits(1).says("the previous state is back");
    let readable = || rig.kubectl("get secrets -o name").lines().count();
    assert!(written > 0 && readable() >= written);
    let key = || rig.on("cp1", "grep secret: /etc/kubernetes/kprov/apiserver/encryption.yaml");
    let first_key = key();
    rig.set("cluster.encrypt_secrets = true");
    rig.kprov("apply --yes").exits(0);
    assert!(readable() >= written && key() == first_key);
}

#[test]
fn no_setting_points_a_live_etcd_at_an_empty_folder() {
    let rig = Rig::built(&["cp1"], "");
    let before = super::processes(&rig);
    let moved_volume = "{ name = 'etcd-data', hostPath.path = '/data/etcd' }";
    let edits = [
        "cluster.etcd.args.data-dir = '/data/etcd'".into(),
        "cluster.etcd.args.wal-dir = '/var/lib/etcd/wal'".into(),
        format!("all.patches = [{{ target = 'etcd', strategic.spec.volumes = [{moved_volume}] }}]"),
        "all.patches = [{ target = 'etcd', json = [{ op = 'add', path = '/spec/containers/0/command/-', value = '--data-dir=/x' }] }]".into(),
    ];

    for edit in edits {
        rig.set(&edit);
        let refused = rig.kprov("apply --yes").says("would start empty");
        assert_ne!(refused.status, 0);
    }

    assert_eq!(super::processes(&rig), before);
}

#[test]
fn a_change_after_which_the_api_shows_another_cluster_is_undone() {
    let rig = Rig::built(&["cp1"], "");
    rig.mark();
    // With every request allowed, the empty cluster that it finds there is as healthy as any.
    rig.set("cluster.api_server.args = { etcd-prefix = '/elsewhere', authorization-mode = 'AlwaysAllow' }");

    rig.kprov("apply --yes").exits(1).says("another cluster").says("the previous state is back");

    rig.assert_marked();
}
