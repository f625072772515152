//! The life of the backups that hosts keep.

use crate::rig::Rig;

const LIST: &str = "cd /var/backups/kprov; ls -d";

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_control_plane_that_leaves_hands_its_backups_to_one_that_stays_and_keeps_no_key() {
    let rig = Rig::built(&["cp1", "cp2"], "");
    rig.kprov("doctor").exits(3).says("the cluster has no backup");
    rig.kprov("etcd defrag --yes").exits(0);
    rig.kprov("doctor").exits(0);
    let sum = rig.on("cp1", "sha256sum </var/backups/kprov/before-defrag.tar");

    rig.kprov("remove cp1 --yes").exits(0).says("move to /var/backups/kprov/from-cp1 on cp2");

    assert_eq!(rig.on("cp2", "sha256sum </var/backups/kprov/from-cp1/before-defrag.tar"), sum);
    assert_eq!(
        rig.on("cp1", "grep -rsl 'PRIVATE KEY' /var/backups /var/lib/kprov /etc/kubernetes || true"),
        ""
    );
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn no_backup_is_begun_without_room_and_only_the_newest_of_each_kind_stay() {
    let rig = Rig::built(&["cp1"], "");
    rig.on("cp1", "mkdir -p /var/backups; mount -t tmpfs -o size=200m tmpfs /var/backups");
    rig.kprov("etcd defrag --yes").exits(1).says("MiB free on the disk of /var/backups/kprov");
    assert_eq!(rig.on("cp1", "find /var/backups -type f; umount /var/backups"), "");
    let old = r#"mkdir -p /var/backups/kprov; cd /var/backups/kprov; touch -d 2001-01-01 my-own.tar
        for day in 1 2 3 4 5 6 7; do mkdir replaced-$day; touch -d 2020-01-0$day before-$day.tar ca-rotation-$day.json replaced-$day; done"#;
    rig.on("cp1", old);

    rig.kprov("etcd defrag --yes").exits(0);

    assert_eq!(
        rig.on("cp1", &format!("{LIST} before-* my-* | xargs")),
        "before-4.tar before-5.tar before-6.tar before-7.tar before-defrag.tar my-own.tar"
    );
    assert_eq!(rig.on("cp1", &format!("{LIST} ca-* replaced-* | tr -cd 0-9")), "3456734567");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn doctor_says_when_the_backup_that_it_offers_holds_a_retired_key() {
    let rig = Rig::built(&["cp1"], "");
    rig.kprov("keys rotate service-account --now --yes").exits(0);
    rig.kprov("doctor").exits(3).says("no backup of the last 7 days with its present keys");

    rig.on("cp1", "rm -r /var/lib/etcd/member; pkill -9 -x etcd");

    rig.kprov("doctor")
        .exits(3)
        .says("before-service-account-key-rotation.tar")
        .says("has been retired since");
}
