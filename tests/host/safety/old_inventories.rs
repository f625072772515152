//! A host list that is old or short, and a key that an old inventory lacks.

use crate::rig::Rig;

#[test]
fn an_old_inventory_brings_no_removed_host_back_and_decrypts_no_secret() {
    let rig = Rig::built(&["cp1", "w1"], "cluster.encrypt_secrets = true");
    rig.kprov("remove w1 --yes").exits(0);
    rig.unset("/hosts", "w1");
    rig.kprov("apply --yes").exits(0);
    rig.set("");

    rig.kprov("apply --yes").exits(0).says("no changes").says("--rejoin w1").says("Secrets stay encrypted");

    rig.on("w1", "test ! -e /etc/kubernetes");
    rig.set("cluster.encrypt_secrets = false");
    rig.kprov("plan").exits(0).says("write every Secret again, in the clear");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn control_planes_that_the_inventory_lacks_keep_their_place_in_the_failover() {
    let settings = "cluster = { kubernetes = '1.33.4', node_balancer = true }";
    let rig = Rig::built(&["cp1", "cp2", "cp3", "w1"], settings);
    let ways = || {
        rig.on("w1", "cat /etc/hosts /etc/kubernetes/kprov/haproxy.cfg") + &rig.on("cp1", "cat /etc/hosts")
    };
    let before = ways();
    let shorten = |settings: &str| {
        rig.set(settings);
        ["cp2", "cp3"].into_iter().for_each(|host| rig.unset("/hosts", host));
    };
    shorten(settings);

    rig.kprov("apply").exits(0).says("cp2 is in the cluster but not in the inventory").omits("not healthy");

    assert_eq!(ways(), before);
    rig.kprov("doctor").exits(3).says("it is healthy, so list its host").omits("error:");
    shorten("cluster.node_balancer = true");
    rig.kprov("apply --yes").exits(2).says("the inventory lacks cp2, cp3");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn no_cluster_is_created_behind_an_endpoint_or_a_virtual_ip_that_answers() {
    let rig = Rig::up(&["cp1", "cp2"]);
    rig.unset("/hosts", "cp2");
    rig.kprov("apply").exits(0);
    let before = rig.tree("cp2");

    for settings in ["cluster.endpoint = '192.0.2.11:6443'", "cluster.virtual_ip.address = '192.0.2.11'"] {
        rig.set(settings);
        rig.unset("/hosts", "cp1");
        rig.kprov("apply").exits(1).says("a cluster answers at https://192.0.2.11:6443 already");
    }

    assert_eq!(rig.tree("cp2"), before);
}
