use super::ca;
use crate::add_ons::manifest;
use crate::rig::Rig;

#[test]
fn a_cluster_whose_add_on_never_installed_is_upgraded_only_when_asked_and_never_built_again() {
    let rig = Rig::up(&["cp1"]);
    let refused =
        serde_json::json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "No_Name"}});
    let failing = manifest(&rig, "failing", &[refused]);
    rig.set(&format!("cluster.kubernetes = '1.33.4'\n{failing}"));
    rig.kprov("apply").exits(1);
    rig.mark();
    let first_ca = ca(&rig);
    rig.set(&failing);

    rig.kprov("apply").exits(2).says("--yes");
    rig.kprov("apply --yes").exits(1).says("done: go to 1.34.3");
    rig.kprov("apply").exits(1).omits("kubeadm init");

    rig.assert_marked();
    assert_eq!((ca(&rig), rig.status("state")), (first_ca, "cp1=NotReady".into()));
}

#[test]
fn an_init_that_failed_after_the_api_came_up_is_finished_with_the_same_data_and_ca() {
    let rig = Rig::up(&["cp1"]);
    rig.wrap("cp1", "kubeadm", r#"/usr/local/bin/kubeadm "$@" && [ "$1 $2" != "init --config" ]"#);
    rig.kprov("apply").exits(1);
    rig.mark();
    let first_ca = ca(&rig);
    rig.on("cp1", "rm /usr/local/sbin/kubeadm");

    rig.kprov("apply").exits(0);

    rig.assert_marked();
    assert_eq!(ca(&rig), first_ca);
}

#[test]
fn a_run_that_has_lost_its_lock_stops() {
    let rig = Rig::up(&["cp1"]);
    // A holder of the lock may end by itself once its parent is killed.
    let end_the_lock = r#"for process in /proc/[0-9]*; do
            [ "$(readlink $process/fd/9)" != /var/lib/kprov/lock ] || kill -9 ${process#/proc/} || true
        done; sleep 1"#;
    let task = |name: &str, code: &str| serde_json::json!({"name": name, "resource": {"kind": "command", "run": code}});
    let book = serde_json::json!({"tasks": [task("first", end_the_lock), task("second", "touch /unlocked")]});
    std::fs::write(rig.path("book.toml"), toml::to_string(&book).unwrap()).unwrap();

    rig.kprov("run book.toml --yes").exits(1).says("lost its lock");

    rig.on("cp1", "test ! -e /unlocked");
}
