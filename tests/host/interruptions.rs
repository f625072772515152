use std::process::Command;

use crate::rig::Rig;
use crate::support::{Ran, eventually, run};

/// Makes `kubeadm init` wait for the file /run/go, and counts its starts in /run/inits.
fn hold_init_back(rig: &Rig) {
    let slow = r#"[ "$1 $2" != "init --config" ] || { echo init >>/run/inits; until [ -e /run/go ]; do sleep 0.1; done; }
        exec /usr/local/bin/kubeadm "$@""#;
    rig.kprov("apply --tags install-kubeadm").exits(0);
    rig.wrap("cp1", "kubeadm", slow);
}

fn await_init(rig: &Rig) {
    eventually("init has begun", || rig.try_on("cp1", "test -e /run/inits").status == 0);
}

#[test]
fn a_second_run_is_told_who_holds_the_hosts_and_a_killed_runs_init_is_taken_over() {
    let rig = Rig::up(&["cp1"]);
    hold_init_back(&rig);
    let mut first = rig.spawn("apply");
    await_init(&rig);

    rig.kprov("apply")
        .exits(1)
        .says("another run holds this host")
        .says(&format!("process {}, since 20", first.id()));
    first.kill().unwrap();
    first.wait().unwrap();
    rig.on("cp1", "flock -w 60 /var/lib/kprov/lock true");

    rig.kprov("plan").exits(0).says("wait for the kubeadm init of an earlier run");
    let next = rig.spawn("apply");
    eventually("the next run holds the host", || {
        rig.on("cp1", "cat /var/lib/kprov/lock").contains(&format!("process {},", next.id()))
    });
    rig.on("cp1", "touch /run/go");
    Ran::from(next.wait_with_output().unwrap()).exits(0).says("passed verification");
    assert_eq!(rig.on("cp1", "cat /run/inits"), "init");
}

#[test]
fn an_init_that_ends_while_the_next_run_gathers_facts_is_not_taken_for_a_failed_one() {
    let rig = Rig::up(&["cp1"]);
    hold_init_back(&rig);
    let mut first = rig.spawn("apply");
    await_init(&rig);
    first.kill().unwrap();
    first.wait().unwrap();
    rig.on("cp1", "flock -w 60 /var/lib/kprov/lock true");
    // init ends between the reading of its status and the question whether it runs.
    let late = r#"if [ "$*" = "-q is-active kprov-kubeadm" ] && [ ! -e /run/go ]; then
            touch /run/go
            while /usr/bin/systemctl "$@"; do sleep 0.1; done
        fi
        exec /usr/bin/systemctl "$@""#;
    rig.wrap("cp1", "systemctl", late);

    rig.kprov("apply").exits(0).says("passed verification");

    assert_eq!(rig.on("cp1", "cat /run/inits; find /var/lib/kprov -name 'failed-attempt-*'"), "init");
}

#[test]
fn ctrl_c_ends_the_run_with_a_summary_and_frees_the_hosts() {
    let rig = Rig::up(&["cp1"]);
    hold_init_back(&rig);
    let running = rig.spawn("apply");
    await_init(&rig);

    run(Command::new("kill").args(["-INT", &running.id().to_string()])).exits(0);

    Ran::from(running.wait_with_output().unwrap())
        .exits(1)
        .says("the run was interrupted")
        .says("Stopped after: ")
        .omits("Done")
        .says("Next: kprov apply inventory.toml");
    rig.on("cp1", "flock -n /var/lib/kprov/lock true");
}
