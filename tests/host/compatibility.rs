//! What each released kprov has built and stored, in the hands of this one.

use serde_json::json;

use crate::add_ons::{config_map, manifest};
use crate::bundles::{online, set};
use crate::support::part;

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
