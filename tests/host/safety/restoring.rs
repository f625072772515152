use std::fs;

use super::{ca, processes};
use crate::add_ons::{config_map, manifest};
use crate::rig::Rig;
use crate::support::eventually;

const RESTORE: &str = "etcd restore backup.tar --yes";

fn backed_up(rig: Rig, settings: &str) -> Rig {
    rig.set(settings);
    rig.kprov("apply").exits(0);
    rig.mark();
    rig.kprov("etcd backup --out backup.tar").exits(0);
    rig
}

/// Writes a copy of the backup in which 512 bytes of one file are zero.
fn damage(rig: &Rig, name: &str) {
    let mut bytes = fs::read(rig.path("backup.tar")).unwrap();
    let mut archive = tar::Archive::new(&bytes[..]);
    let mut entries = archive.entries().unwrap().map(Result::unwrap);
    let start =
        entries.find(|entry| entry.path().unwrap().to_str() == Some(name)).unwrap().raw_file_position();
    bytes[start as usize..][..512].fill(0);
    fs::write(rig.path("damaged.tar"), bytes).unwrap();
}

#[test]
fn a_restore_that_lacks_anything_is_refused_while_the_cluster_still_runs() {
    let rig = backed_up(Rig::up(&["cp1"]), "cluster.encrypt_secrets = true");
    let before = processes(&rig);

    for name in ["pki/ca.key", "pki/sa.key", "pki/etcd/ca.key", "pki/front-proxy-ca.crt", "encryption.yaml"] {
        damage(&rig, name);
        rig.kprov("etcd restore damaged.tar --yes").exits(2).says(name);
    }
    let add_on = manifest(&rig, "app", &[config_map("app", serde_json::json!({"key": "${KEY}"}))]);
    rig.set(&format!("cluster.encrypt_secrets = true\n{add_on}secrets.KEY.env = 'UNSET_KEY'"));
    rig.kprov(RESTORE).exits(2).says("UNSET_KEY");
    rig.set("cluster.encrypt_secrets = true");
    rig.on("cp1", "mkdir -p /var/backups; mount -t tmpfs -o size=1m tmpfs /var/backups");
    rig.kprov(RESTORE).exits(1).says("/var/backups").says("MiB");

    assert_eq!(processes(&rig), before);
    rig.kprov("plan --exit-code").exits(0);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_backup_of_a_cluster_with_another_ca_is_restored_only_when_asked() {
    let rig = backed_up(Rig::up(&["cp1"]), "");
    let first_ca = ca(&rig);
    rig.reinstall("cp1");
    rig.kprov("apply").exits(0);

    rig.kprov(RESTORE).exits(1).says("another CA").says("made on 20").says("--allow-other-ca");
    rig.kprov(&format!("{RESTORE} --allow-other-ca")).exits(0);

    rig.assert_marked();
    assert_eq!(ca(&rig), first_ca);
}

#[test]
fn restore_and_reset_find_etcds_data_in_a_folder_of_the_operators_choice() {
    let elsewhere =
        "all.patches = [{ target = 'kubeadm-cluster', merge.etcd.local.dataDir = '/var/lib/elsewhere' }]";
    let rig = backed_up(Rig::up(&["cp1"]), elsewhere);
    rig.reinstall("cp1");
    rig.on("cp1", "rm -r /var/lib/elsewhere");

    rig.kprov(RESTORE).exits(0);

    rig.assert_marked();
    rig.kprov("reset --all --yes").exits(0);
    rig.on("cp1", "test ! -e /var/lib/elsewhere/member");
}

#[test]
fn a_restore_that_was_cut_off_is_named_by_other_commands_and_finished_by_a_rerun() {
    let rig = backed_up(Rig::up(&["cp1"]), "");
    rig.wrap("cp1", "kubeadm", r#"/usr/local/bin/kubeadm "$@" && [ "$1" != reset ]"#);
    rig.kprov(RESTORE).exits(1).says("Next: kprov etcd restore inventory.toml backup.tar");
    rig.on("cp1", "rm /usr/local/sbin/kubeadm");

    for command in ["apply --yes", "plan", "certs renew --yes", "etcd backup"] {
        rig.kprov(command).exits(1).says("kprov etcd restore inventory.toml").omits("kubeadm init");
    }
    rig.kprov("status").says("kprov etcd restore inventory.toml");
    rig.kprov(RESTORE).exits(0);

    rig.assert_marked();
    rig.kprov("plan --exit-code").exits(0);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_restore_installs_etcds_tools_where_the_image_has_none_that_restores() {
    let rig = Rig::up(&["cp1"]);
    crate::images::write_with(&rig.path("images.tar"), false);
    let rig = backed_up(rig, "");
    rig.kubectl("delete configmap mark");

    rig.kprov(RESTORE).exits(0).says("install etcd 3.5.16");

    eventually("the mark is back", || rig.kubectl("get configmaps").contains("mark"));
}
