//! `--dry-run`, and a run that is held to the plan which it saved.

use std::collections::BTreeSet;

use crate::rig::Rig;
use crate::support::Ran;

/// Tries the command dry, and then runs it from its saved plan. Every host that is named must stay as it was at first.
pub fn reviewed(rig: &Rig, hosts: &[&str], words: &str) -> Ran {
    let trees = || Vec::from_iter(hosts.iter().map(|host| rig.tree(host)));
    let before = trees();
    let plan = rig.kprov(&format!("{words} --dry-run --output json --out saved.plan")).exits(0);
    rig.kprov(&format!("{words} --dry-run --output markdown")).exits(0).says("### kprov plan");
    assert!(trees() == before, "{words} --dry-run changed a file");

    let ran = rig.kprov(&format!("{words} --plan saved.plan --output json"));
    let [planned, changed] = [plan.planned(), ran.changed()].map(BTreeSet::from_iter);
    let is_sure = |change: &&serde_json::Value| change["awaiting"].is_null();
    let listed = plan.json()["changes"].as_array().unwrap().clone();
    assert!(!changed.is_empty(), "{}", ran.all());
    for task in listed.iter().filter(is_sure).map(|change| change["task"].as_str().unwrap()) {
        assert!(changed.iter().any(|done| done.ends_with(&format!(" {task}"))), "{words} left out {task}");
    }
    let unlisted = Vec::from_iter(changed.difference(&planned));
    assert!(unlisted.is_empty(), "{words} did not list {unlisted:?}");
    ran
}

const HOSTS: [&str; 2] = ["cp1", "w1"];

#[test]
fn a_dry_run_changes_nothing_and_lists_what_the_run_from_its_saved_plan_does() {
    let rig = Rig::built(&HOSTS, "");
    rig.set("all.kubelet.max_pods = 60");
    reviewed(&rig, &HOSTS, "apply").exits(0);
    rig.kprov("apply --dry-run").exits(0).says("No changes: cluster test matches the inventory");
    std::fs::write(
        rig.path("site.toml"),
        "[[tasks]]\nname = 'note'\nresource = { kind = 'file', path = '/etc/note', content = 'a' }",
    )
    .unwrap();
    reviewed(&rig, &HOSTS, "run site.toml").exits(0);
    reviewed(&rig, &HOSTS, "etcd defrag").exits(0);

    let before = HOSTS.map(|host| rig.tree(host));
    rig.kprov("exec --dry-run --sudo -- touch /etc/ran").exits(0).says("run 'touch /etc/ran' as root");
    rig.set("all.kubelet.max_pods = 60\ngroups.spot = {}\nall.sources.mirror = 'https://mirror.test'");
    rig.unset("/all/sources", "folder");
    rig.unset("/all/images", "archives");
    let tokens = || rig.kubectl("-n kube-system get secrets -o name");
    let known = tokens();
    rig.kprov("user-data --group spot --dry-run")
        .exits(0)
        .says("make a bootstrap token")
        .omits("#cloud-config");
    // The join's own token may expire meanwhile.
    assert_eq!(tokens().lines().find(|token| !known.contains(token)), None);
    rig.set("all.kubelet.max_pods = 60");
    rig.kprov("remove w1 --dry-run --out other.plan").exits(0).says("wipe Kubernetes");
    rig.kprov("reset --all --plan other.plan").exits(2).says("no longer those of the saved plan");
    assert!(HOSTS.map(|host| rig.tree(host)) == before);

    reviewed(&rig, &HOSTS, "remove w1").exits(0);
    reviewed(&rig, &HOSTS[..1], "reset --all").exits(0);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn renewals_rotations_and_a_restore_are_reviewed_too() {
    let rig = Rig::built(&HOSTS, "cluster.encrypt_secrets = true");
    rig.kprov("etcd backup --out first.tar").exits(0);
    rig.mark();
    rig.kprov("etcd backup --out second.tar").exits(0);
    rig.kprov("etcd restore second.tar --dry-run --out second.plan").exits(0);
    rig.kprov("etcd restore first.tar --plan second.plan").exits(2).says("no longer those of the saved plan");
    reviewed(&rig, &HOSTS, "etcd restore second.tar").exits(0);
    reviewed(&rig, &HOSTS, "certs renew").exits(0);
    reviewed(&rig, &HOSTS, "keys rotate encryption").exits(0);
    reviewed(&rig, &HOSTS, "keys rotate service-account").exits(3);
    reviewed(&rig, &HOSTS, "certs rotate-ca").exits(0);

    rig.kprov("certs rotate-ca --to reissue --dry-run --out one.plan").exits(0);
    rig.kprov("certs rotate-ca --to distrust --plan one.plan").exits(2).says("go on to the stage distrust");
    rig.kprov("certs rotate-ca --to distrust --dry-run --out both.plan")
        .exits(0)
        .says("go on to the stage reissue");
    rig.kprov("certs rotate-ca --to distrust --plan both.plan").exits(0).says("trusts only its new CAs");
    rig.assert_marked();
}
