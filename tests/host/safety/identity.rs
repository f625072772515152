use super::swapped;
use crate::rig::Rig;

#[test]
fn no_command_changes_a_machine_that_is_another_node_than_the_inventory_says() {
    let rig = Rig::built(&["cp1", "w1", "w2"], "");
    let hosts = ["cp1", "w1", "w2"];
    let state =
        || (hosts.map(|host| rig.on(host, "cat /var/lib/kprov/lock")), rig.kubectl("get nodes -o name"));
    let before = state();

    rig.set(&swapped(("cp1", 11), ("w1", 12)));
    rig.kprov("reset --limit w1 --yes").exits(2).says("is the node cp1");
    rig.set(&swapped(("w1", 12), ("w2", 13)));
    for command in
        ["remove w1 --yes", "certs renew --yes", "run reboot --yes", "apply --yes", "reset --all --yes"]
    {
        rig.kprov(command).exits(2).says("is the node w2");
    }

    assert_eq!(state(), before);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn no_second_cluster_is_planned_beside_a_listed_node_of_the_first() {
    let rig = Rig::up(&["cp1", "cp2", "w1"]);
    rig.unset("/hosts", "cp2");
    rig.kprov("apply").exits(0);
    rig.set("");
    rig.unset("/hosts", "cp1");

    rig.kprov("plan --limit cp2")
        .exits(1)
        .says("w1: preflight: the host belongs to a cluster")
        .omits("kubeadm init");
}

#[test]
fn the_only_control_plane_is_wiped_only_with_the_whole_cluster_whose_plan_says_what_goes() {
    let rig = Rig::built(&["cp1", "w1"], "");
    rig.mark();

    rig.kprov("reset --limit cp1 --yes").exits(1).says("last copy").says("reset --all");
    rig.kprov("reset --all").exits(2).says("last copy");

    rig.assert_marked();
}
