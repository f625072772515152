use crate::rig::Rig;

/// Gives the rig's one etcd another tag on each host.
fn tag(rig: &Rig, hosts: &[&str], tag: &str) {
    for host in hosts {
        rig.on(host, &format!("ctr -n k8s.io images tag rig.test/etcd:3.5.16-0 rig.test/etcd:{tag}"));
    }
}

#[test]
fn etcd_never_goes_down_a_version_or_up_by_a_step_that_upstream_calls_unsafe() {
    let rig = Rig::built(&["cp1"], "");

    for (tag, reason) in [("3.5.15-0", "downgrade"), ("3.7.0-0", "one minor")] {
        rig.set(&format!("cluster.etcd.image_tag = '{tag}'"));
        rig.kprov("plan").exits(2).says(reason);
    }
    rig.set("cluster.etcd.image_tag = '3.6.5-0'");
    rig.kprov("plan").exits(0).says("run etcd 3.5.32 first");
    rig.kprov("plan --skip-tags patch-etcd").exits(1).says("3.5.26");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn the_tutorials_upgrade_takes_kubeadms_own_etcd_through_the_patch_that_3_6_needs() {
    let hosts = ["cp1", "cp2", "cp3"];
    let rig = Rig::up(&hosts);
    let unpinned = |version: &str| {
        rig.set(&format!("cluster.kubernetes = '{version}'"));
        rig.unset("/cluster/etcd", "image_tag");
    };
    unpinned("1.33.4");
    rig.kprov("apply --tags programs,containerd,import-images,modules").exits(0);
    ["3.5.21-0", "3.5.32-0", "3.6.5-0"].iter().for_each(|version| tag(&rig, &hosts, version));
    rig.kprov("apply").exits(0);
    rig.mark();
    unpinned("1.34.3");

    let plan = rig
        .kprov("plan")
        .exits(0)
        .says("-    image: rig.test/etcd:3.5.21-0")
        .says("+    image: rig.test/etcd:3.5.32-0")
        .stdout;
    let place = |text: &str| plan.find(text).unwrap();
    assert!(
        place("[backup]") < place("run etcd 3.5.32 first")
            && place("run etcd 3.5.32 first") < place("go to 1.34.3")
    );

    // The test hosts have no etcd 3.6, so only that step is made.
    let events = rig.kprov("apply --yes --tags patch-etcd --output json").exits(0).json_lines();
    assert_eq!(crate::support::turns(&events, &["patch-etcd"]), hosts);
    rig.assert_marked();
    rig.kprov("plan").exits(0).says("go to 1.34.3").omits("run etcd");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_backup_comes_before_any_member_of_etcd_gets_another_version() {
    let rig = Rig::built(&["cp1", "etcd1"], "");
    tag(&rig, &["cp1", "etcd1"], "3.5.32-0");
    rig.set("cluster.etcd.image_tag = '3.5.32-0'");
    rig.kprov("plan --limit etcd1").exits(2).says("backup");

    let events = rig.kprov("apply --yes --output json").exits(0).json_lines();

    let is = |event: &str, task: &str| {
        events.iter().position(|one| one["event"] == event && one["task"] == task).unwrap()
    };
    assert!(is("changed", "backup") < is("started", "etcd"));
    rig.on("cp1", "tar -tf /var/backups/kprov/before-etcd-upgrade-from-3.5.16.tar etcd.db");
    rig.on("etcd1", "grep etcd:3.5.32-0 /etc/kubernetes/manifests/etcd.yaml");
}
