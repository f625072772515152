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

#[test]
#[ignore = "`tests/run slow` runs it"]
fn the_timer_encrypts_and_copies_leaves_nothing_plain_and_doctor_names_the_step_that_failed() {
    const RUN: &str = "systemctl start kprov-backup.service";
    const KEPT: &str =
        "ls -A /var/backups/kprov /var/lib/kprov/staging | sed -n '/^\\./p; s/^scheduled-[^.]*//p'";
    let rig = Rig::built(&["cp1"], "cluster = { kubernetes = '1.33.4', etcd.backup.keep = 2 }");
    rig.kubectl(KEEP);
    rig.on("cp1", &format!("{RUN}; cd /var/backups/kprov; mv scheduled-* scheduled-20200101T000000Z.tar"));
    rig.on("cp1", "mkdir -p '/srv/off site' /var/lib/apt/lists/partial; echo 'deb [trusted=yes] file:/parts/age-packages ./' >/etc/apt/sources.list");
    let recipient = new_key(&rig, "key.txt");
    rig.set(&format!(
        r#"cluster.etcd.backup = {{ keep = 2, recipients = ['{recipient}'], copy_command = "cp \"$1\" '/srv/off site/'" }}"#
    ));
    rig.kprov("apply --yes").exits(0).says("install the packages age");

    // The upgrade's own backup is encrypted, and with it the plain one from before.
    let safety = "/var/backups/kprov/before-upgrade-from-1.33.4.tar.age";
    rig.kprov(&format!("etcd backup --fetch {safety} --out safety.age")).exits(0);
    shell(&rig, "age -d -i key.txt safety.age | tar -t etcd.db").exits(0);
    rig.on("cp1", &format!("rm {safety}"));

    rig.wrap("cp1", "age", "echo 'age: error: out of luck' >&2; exit 1");
    assert_ne!(rig.try_on("cp1", RUN).status, 0);
    rig.kprov("doctor").exits(3).says("could not be encrypted").says("out of luck");
    assert_eq!(rig.on("cp1", KEPT), ".tar.age");

    rig.on("cp1", "rm /usr/local/sbin/age; mv '/srv/off site' /srv/away");
    assert_ne!(rig.try_on("cp1", RUN).status, 0);
    rig.on("cp1", "systemctl reset-failed kprov-backup.service");
    rig.kprov("doctor").exits(3).says("was not copied off the host");
    assert_eq!(rig.on("cp1", KEPT), ".tar.age\n.tar.age");

    rig.on("cp1", &format!("mv /srv/away '/srv/off site'; {RUN}"));
    rig.kprov("doctor").exits(0).omits("keep no backup");
    assert_eq!(rig.on("cp1", KEPT), ".tar.age\n.tar.age");
    let newest =
        rig.on("cp1", "cd '/srv/off site'; cmp * /var/backups/kprov/$(ls); echo /var/backups/kprov/$(ls)");
    rig.kprov(&format!("etcd backup --fetch {newest} --out b.age")).exits(0).says("has not been checked");
    shell(&rig, "age -d -i key.txt b.age | tar -t etcd.db").exits(0);

    rig.on("cp1", "rm /etc/kubernetes/pki/sa.key");
    rig.kprov("doctor").exits(3).says("age -d -i KEY_FILE").omits("tar -x --keep");
    rig.kprov("etcd restore b.age --yes --identity key.txt").exits(0);
    assert_eq!(rig.on("cp1", "ls -A /var/backups/kprov | grep -v '\\.age$' || true"), "");
    let replaced = rig.on("cp1", "echo /var/backups/kprov/replaced-*");
    rig.kprov(&format!("etcd backup --fetch {replaced} --out replaced.age")).exits(0);
    shell(&rig, "age -d -i key.txt replaced.age | tar -tz").exits(0).says("member/snap/db");
    assert_eq!(rig.kubectl(WORD), "swordfish");
}
