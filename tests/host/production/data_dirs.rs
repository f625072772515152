use super::converge;
use crate::rig::Rig;
use crate::support::{Ran, run};

const MOVED: &str = "containerd.data_dir = '/data/containerd', kubelet.data_dir = '/data/kubelet'";

/// Runs the commands that a refusal names.
fn follow_hint(rig: &Rig, refused: Ran) {
    assert_ne!(refused.status, 0, "{}", refused.all());
    let steps = refused.stderr.split("keep it and run `").nth(1).unwrap().split('`').next().unwrap();
    let agree = r#"kprov() { case "$1 $2" in 'etcd backup') "$0" "$@" ;; *) "$0" "$@" --yes ;; esac; }"#;
    run(rig.outside("sh").args(["-c", &format!("{agree}\n{steps}"), &rig.program])).exits(0);
}

fn kubelet_flags(rig: &Rig, host: &str) -> String {
    rig.on(host, r"tr '\0' '\n' </proc/$(systemctl show -p MainPID --value kubelet)/cmdline")
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_workers_kubelet_takes_arguments_live_and_its_data_moves_by_the_steps_that_the_refusal_names() {
    let rig = Rig::built(&["cp1", "w1", "w2"], "");
    rig.mark();

    converge(&rig, r#"hosts.w1.kubelet.args = { v = 2, vmodule = ['a=1', '"b" $HOME %h \'] }"#);
    assert!(kubelet_flags(&rig, "w1").ends_with("--v=2\n--vmodule=a=1\n--vmodule=\"b\" $HOME %h \\"));
    converge(&rig, "");
    assert!(!kubelet_flags(&rig, "w1").contains("vmodule"));

    rig.set(&format!("roles.worker = {{ {MOVED} }}"));
    follow_hint(
        &rig,
        rig.kprov("apply --yes").says("containerd's data cannot move").says("kubelet's data cannot move"),
    );

    follow_hint(&rig, rig.kprov("apply --yes"));

    assert!(kubelet_flags(&rig, "w1").ends_with("--root-dir=/data/kubelet"));
    rig.on("w1", "test -d /data/containerd/io.containerd.content.v1.content");
    rig.assert_marked();
    rig.kprov("plan --exit-code").exits(0);

    rig.on("w1", "rm /etc/containerd/config.toml /etc/systemd/system/kubelet.service.d/10-kubeadm.conf");
    converge(&rig, &format!("roles.worker = {{ {MOVED} }}"));

    // A wipe goes by the host's own folders, and takes from them only what Kubernetes put there.
    rig.on("w1", "mkdir -p /data/kubelet/pods/one; touch /data/kubelet/theirs /data/containerd/theirs");
    rig.set("");
    rig.kprov("remove w1 --yes").exits(0);
    assert_eq!(
        rig.on("w1", "find /data -mindepth 2 | sort"),
        "/data/containerd/theirs\n/data/kubelet/theirs"
    );
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn all_three_folders_of_a_lone_control_plane_move_by_the_steps_that_the_refusal_names() {
    let rig = Rig::built(&["cp1"], "");
    rig.mark();

    rig.set(&format!("cluster.etcd.data_dir = '/data/etcd'\nroles.control-plane = {{ {MOVED} }}"));
    follow_hint(&rig, rig.kprov("apply --yes").says("cannot change from /var/lib/etcd to /data/etcd"));

    rig.assert_marked();
    assert!(rig.arguments_of("cp1", "etcd").contains("--data-dir=/data/etcd\n"));
    assert!(kubelet_flags(&rig, "cp1").ends_with("--root-dir=/data/kubelet"));
    rig.on(
        "cp1",
        "test ! -e /var/lib/etcd/member; test -d /data/containerd/io.containerd.content.v1.content",
    );
    rig.kprov("plan --exit-code").exits(0);
    rig.back_up();
    rig.kprov("doctor").exits(0);
    rig.kprov("reset --all --yes").exits(0);
    assert_eq!(rig.on("cp1", "find /data -type f"), "");
}
