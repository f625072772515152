//! Three control planes on two cores are slow, so these allow more time than the default.

use crate::lab::{Lab, release};
use crate::support::{eventually, merged, tutorial};

pub const THREE: &str = "cluster.rollout.timeout = '10m'
    hosts.w1.roles = ['control-plane', 'worker']
    hosts.cp3 = { address = '192.0.2.13', roles = ['control-plane', 'worker'] }";
const KUBECTL: &str = "kubectl --kubeconfig /etc/kubernetes/admin.conf";

#[test]
fn three_control_planes_outlive_the_first_which_is_replaced_and_then_one_survivor_brings_the_cluster_back() {
    let lab = Lab::bare(&["plain"; 4]);
    lab.set(THREE);
    lab.kprov("apply").exits(0).says("etcd has 3 members");

    lab.power_off(1);
    eventually("the API answers", || {
        lab.on(2, &format!("{KUBECTL} create configmap kept || true")).contains("created")
    });
    lab.kprov("remove cp1 --yes").exits(0);
    lab.set(&format!("{THREE}\nhosts.cp4 = {{ address = '192.0.2.14', roles = ['control-plane'] }}"));
    lab.kprov("apply")
        .exits(0)
        .says("cp4: done: join the cluster as a control plane")
        .says("etcd has 3 members")
        .says("ok      service");

    lab.power_off(3);
    lab.power_off(4);
    eventually("the quorum is missed", || lab.kprov("status").stdout.contains("no quorum"));
    lab.kprov("etcd restore --from-member w1 --yes").exits(0).says("ok      service");
    assert_eq!(
        lab.on(2, &format!("{KUBECTL} get configmap/kept -o name; {KUBECTL} get nodes -o name")),
        "configmap/kept\nnode/w1"
    );
}

#[test]
fn the_tutorials_commands_build_change_and_upgrade_a_cluster() {
    let lab = Lab::bare(&["plain"; 3]);
    let archives = ["1.33.4", "1.34.3"].map(release);
    let slow = format!("cluster.rollout.timeout = '10m'\nall.images.archives = {archives:?}");
    let set = |settings: &str| {
        lab.set(&merged(&slow, settings));
        lab.unset("/hosts", "w1");
    };

    tutorial::follow(set, || lab.outside("sh"));
}
