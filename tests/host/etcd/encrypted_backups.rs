//! Backups that are encrypted, with the real `age` as their judge.

use super::{KEEP, WORD};
use crate::rig::Rig;
use crate::support::{Ran, run};

fn shell(rig: &Rig, script: &str) -> Ran {
    run(rig.outside("sh").args(["-ec", script]))
}

/// Writes an identity, and returns its recipient.
fn new_key(rig: &Rig, file: &str) -> String {
    shell(rig, &format!("age-keygen -o {file}; age-keygen -y {file}")).exits(0).stdout.trim().into()
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn age_decrypts_a_backup_and_only_the_right_identity_restores_it_on_a_rebuilt_host() {
    let rig = Rig::built(&["cp1"], "cluster.encrypt_secrets = true");
    let [first, second, _] = ["first.txt", "second.txt", "wrong.txt"].map(|file| new_key(&rig, file));
    rig.kubectl(KEEP);
    rig.on("cp1", "mkdir -p /var/lib/kprov/staging/.backup.killed/pki");

    let backup = format!("etcd backup --recipient {first} --recipient {second}");
    rig.kprov(&format!("{backup} --out b.age --identity first.txt")).exits(0).says("encrypted with age");
    rig.kprov(&format!("{backup} --out c.age --identity wrong.txt")).exits(1).says("wrote c.age, but");

    assert_eq!(rig.on("cp1", "ls -A /var/lib/kprov/staging | grep backup || true"), "");
    shell(&rig, "grep -l 'BEGIN RSA PRIVATE' b.age .tmp*").omits("b.age").says(".tmp*: No such file");
    let key = shell(&rig, "age -d -i second.txt b.age | tar -xO pki/ca.key").exits(0).stdout;
    assert_eq!(key.trim(), rig.on("cp1", "cat /etc/kubernetes/pki/ca.key"));

    let before = rig.tree("cp1");
    rig.kprov("etcd restore b.age --yes").exits(2).says("add --identity");
    rig.kprov("etcd restore b.age --yes --identity wrong.txt").exits(2).says("no identity in wrong.txt");
    assert_eq!(rig.tree("cp1"), before);

    rig.reinstall("cp1");
    rig.kprov("etcd restore b.age --yes --identity second.txt").exits(0);
    assert_eq!(rig.kubectl(WORD), "swordfish");
}
