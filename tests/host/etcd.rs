mod encrypted_backups;

use std::os::unix::fs::MetadataExt;

use crate::rig::Rig;

const WORD: &str = "get secret kept -o jsonpath={.data.word} | base64 -d";
const KEEP: &str = "create secret generic kept --from-literal word=swordfish";

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_backup_brings_the_cluster_back_on_a_rebuilt_host_at_its_own_version() {
    let rig = Rig::built(
        &["cp1", "w1"],
        "cluster = { kubernetes = '1.33.4', encrypt_secrets = true, etcd.backup.keep = 2 }",
    );
    rig.kubectl(KEEP);
    rig.on("cp1", "for round in 1 2 3; do systemctl start kprov-backup.service; sleep 1; done; systemctl is-active kprov-backup.timer");
    assert_eq!(rig.on("cp1", "stat -c %a /var/backups/kprov/*"), "600\n600");

    rig.kprov("etcd backup --out backup.tar").exits(0);
    assert_eq!(rig.path("backup.tar").metadata().unwrap().mode() & 0o777, 0o600);
    let whole = std::fs::read(rig.path("backup.tar")).unwrap();
    std::fs::write(rig.path("cut.tar"), &whole[..whole.len() / 2]).unwrap();
    rig.reinstall("cp1");

    rig.set("");
    rig.kprov("etcd restore backup.tar --yes").exits(2).says("encrypt_secrets");
    rig.set("cluster.encrypt_secrets = true");
    rig.kprov("etcd restore cut.tar --yes").exits(2).says("not a whole backup");
    rig.kprov("etcd restore backup.tar --yes").exits(0).says("comes back at 1.33.4").omits("w1: done: join");

    assert_eq!(rig.kubectl(WORD), "swordfish");
    assert_eq!(rig.status("version"), "cp1=1.33.4 w1=1.33.4");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn with_two_of_three_members_gone_the_survivors_data_brings_the_cluster_back() {
    let rig = Rig::built(&["cp2", "cp3", "cp1"], "");
    rig.kubectl(KEEP);
    rig.kprov("etcd restore --from-member cp1 --yes").exits(1).says("etcd has a quorum");
    rig.kill("cp2");
    rig.kill("cp3");
    crate::support::eventually("the quorum is missed", || {
        rig.status("etcd") == "cp2=down cp3=down cp1=no quorum"
    });

    rig.kprov("etcd restore --from-member cp1 --yes").exits(0);

    assert_eq!(rig.kubectl(WORD), "swordfish");
    assert_eq!(rig.status("state"), "cp2=removed cp3=removed cp1=NotReady");
    rig.on("cp1", "test -s /var/backups/kprov/replaced-*/member/snap/db");
    rig.kprov("plan --exit-code").exits(0);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn etcd_runs_on_hosts_of_its_own_through_a_change_a_restore_and_the_loss_of_one() {
    let rig = Rig::built(&["cp1", "etcd1", "etcd2", "etcd3"], "");
    rig.kubectl(KEEP);
    assert_eq!(rig.etcd(), "cp1=- etcd1=up etcd2=up etcd3=up");
    assert_eq!(rig.kubectl("get nodes -o name"), "node/cp1");

    rig.set("cluster.etcd.args.snapshot-count = 5000");
    rig.kprov("apply --yes").exits(0).says("3 restarts");
    assert!(rig.arguments_of("etcd3", "etcd").contains("--snapshot-count=5000"));

    rig.kprov("etcd backup --out backup.tar").exits(0);
    rig.kubectl("delete secret kept");
    rig.kprov("etcd restore backup.tar --yes").exits(0);
    rig.kprov("plan --exit-code").exits(0);

    rig.kill("etcd1");
    rig.kprov("remove etcd1 --yes").exits(0);
    assert_eq!(rig.kubectl(WORD), "swordfish");
    assert_eq!(rig.etcd(), "cp1=- etcd1=- etcd2=up etcd3=up");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn an_existing_etcd_is_used_and_its_key_is_never_shown() {
    let rig = Rig::up(&["cp1", "w1"]);
    let start = "cd /root; openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=etcd -addext subjectAltName=IP:192.0.2.12 -keyout key -out crt
        systemd-run --unit theirs /parts/runtime/usr/bin/etcd --data-dir /root/data --cert-file /root/crt --key-file /root/key \
            --trusted-ca-file /root/crt --listen-client-urls https://192.0.2.12:2379 --advertise-client-urls https://192.0.2.12:2379";
    rig.on("w1", start);
    for name in ["crt", "key"] {
        std::fs::write(rig.path(name), rig.on("w1", &format!("cat /root/{name}"))).unwrap();
    }
    rig.set("cluster.etcd.external = { endpoints = ['https://192.0.2.12:2379'], ca = 'crt', cert = 'crt', key = 'key' }");

    let key = rig.on("w1", "sed -n 5p /root/key");
    rig.kprov("plan --output json").exits(0).omits("PRIVATE KEY").omits(&key);
    rig.kprov("apply --limit cp1").exits(0).omits(&key);

    rig.on("cp1", "test ! -e /etc/kubernetes/manifests/etcd.yaml");
    rig.kprov("plan --exit-code --limit cp1").exits(0);
    rig.kprov("etcd backup --out backup.tar").exits(0);
}
