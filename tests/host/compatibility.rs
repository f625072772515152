//! What each released kprov has built and stored, in the hands of this one.

use serde_json::json;

use crate::add_ons::{config_map, manifest};
use crate::bundles::{online, set};
use crate::rig::Rig;
use crate::support::{KPROV, part, run};

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_released_kprovs_cluster_saved_plan_bundle_and_backup_are_managed_read_and_restored() {
    for commit in include_str!("../parts/released-commits").lines() {
        let (mut rig, depot, settings) = online(&["cp1", "w1", "w2"]);
        let (released, current) = (part("released").join(commit).display().to_string(), rig.program.clone());
        let add_on = manifest(&rig, "app", &[config_map("app", json!({"colour": "red"}))]);
        let settings = |more: &str| format!("{settings}cluster.encrypt_secrets = true\n{more}\n{add_on}");
        let timers = "cluster.etcd.backup = {}\ncluster.certificates.renew = 'monthly'";

        rig.program = released.clone();
        set(&rig, &settings(timers));
        rig.kprov("bundle --out site.tar").exits(0);
        drop(depot);
        rig.kprov("apply --bundle site.tar --limit cp1,w1").exits(0);
        rig.kubectl("create secret generic kept --from-literal word=swordfish");
        rig.kprov("etcd backup --out backup.tar").exits(0);
        rig.program = current.clone();
        let first_plan = rig.kprov("plan --bundle site.tar --limit cp1,w1 --output json").exits(0).json();
        for change in first_plan["changes"].as_array().unwrap() {
            assert!(change["restarts"] == json!([]) && change["drains"] == false, "{change}");
        }

        rig.program = released;
        set(&rig, &settings("cluster.scheduler.args.v = 2\nall.sources.bundle = 'site.tar'"));
        manifest(&rig, "app", &[config_map("app", json!({"colour": "blue"}))]);
        rig.kprov("plan --out saved").exits(0).says("w2: join the cluster");
        rig.program = current;
        rig.kprov("apply --plan saved").exits(2).says("an older kprov saved the plan");
        rig.kprov("plan --out saved").exits(0);
        rig.kprov("apply --plan saved").exits(0).says("passed verification");
        rig.kprov("plan --exit-code").exits(0);

        rig.kubectl("delete secret kept");
        rig.kprov("etcd restore backup.tar --yes").exits(0);
        assert_eq!(rig.kubectl("get secret kept -o jsonpath={.data.word} | base64 -d"), "swordfish");
        rig.kprov("remove w1 --yes").exits(0);
    }
}

const LATEST: &str = "f4665d6";

/// A cluster that the latest release has built, and that is still in its hands.
fn built_by_release(settings: &str) -> Rig {
    let mut rig = Rig::up(&["cp1", "w1"]);
    rig.program = part("released").join(LATEST).display().to_string();
    rig.set(settings);
    rig.kprov("apply").exits(0);
    rig.kubectl("create secret generic kept --from-literal word=swordfish");
    rig
}

/// Runs the commands with today's kprov, after which the release keeps its hands off.
fn finish(mut rig: Rig, commands: &[&str]) -> Rig {
    let released = std::mem::replace(&mut rig.program, KPROV.into());
    for command in commands.iter().chain(&["apply --yes"]) {
        rig.kprov(command).exits(0);
    }
    rig.kprov("plan --exit-code").exits(0).omits("is not finished").omits("rotation");
    assert_eq!(rig.kubectl("get secret kept -o jsonpath={.data.word} | base64 -d"), "swordfish");
    rig.program = released;
    rig.kprov("apply --yes").exits(1).says("has format 2");
    rig
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn rotations_that_the_latest_release_began_are_finished() {
    let rig = built_by_release("cluster.encrypt_secrets = true");
    rig.kprov("keys rotate encryption --yes").exits(0);
    rig.kprov("keys rotate service-account --yes").exits(3);
    rig.kprov("certs rotate-ca --yes --to trust").exits(0);

    let rig =
        finish(rig, &["certs rotate-ca --yes --to distrust", "keys rotate service-account --yes --now"]);

    let file = rig.on("cp1", "cat /etc/kubernetes/kprov/apiserver/encryption.yaml");
    assert!(file.contains("kprov1") && file.contains("kprov2") && !file.contains("kprov.invalid"));
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn an_upgrade_that_the_latest_release_left_with_a_drained_node_is_finished() {
    let rig = built_by_release("cluster.kubernetes = '1.33.4'");
    rig.wrap("w1", "kubeadm", r#"[ "$1" != upgrade ] && exec /usr/local/bin/kubeadm "$@""#);
    rig.set("");
    rig.kprov("apply --yes").exits(1);
    assert_eq!(rig.kubectl("get node w1 -o jsonpath={.spec.unschedulable}"), "true");
    rig.on("w1", "rm /usr/local/sbin/kubeadm");

    let rig = finish(rig, &[]);

    let node = rig.kubectl("get node w1 -o jsonpath={.status.nodeInfo.kubeletVersion}{.spec.unschedulable}");
    assert_eq!(node, "v1.34.3");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_restore_of_an_encrypted_backup_that_the_latest_release_left_half_done_is_finished() {
    let rig = built_by_release("cluster.encrypt_secrets = true");
    let recipient =
        run(rig.outside("sh").args(["-ec", "age-keygen -o key; age-keygen -y key"])).exits(0).stdout;
    rig.kprov(&format!("etcd backup --out backup.tar.age --recipient {}", recipient.trim())).exits(0);
    rig.kubectl("delete secret kept");
    let restore = "etcd restore backup.tar.age --identity key --yes";
    rig.wrap("cp1", "kubeadm", r#"[ "$1 $2" != "init --config" ] && exec /usr/local/bin/kubeadm "$@""#);
    rig.kprov(restore).exits(1);
    rig.on("cp1", "test -e /var/lib/kprov/unfinished/restore; rm /usr/local/sbin/kubeadm");

    finish(rig, &[restore]);
}
