//! One build, cut off during an upload, then during init, then during the join.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use crate::lab::Lab;
use crate::support::eventually;

const LEFTOVERS: &str = "find /var/lib/kprov /usr/local/bin /etc/kubernetes -path '*/staging/*' -o -name 'failed-attempt*' -o -name '.*.kprov'";

fn build_despite(strike: impl Fn(&Lab, &mut Child, u8)) {
    let lab = Lab::bare(&["plain", "plain"]);
    let uploading = "find /var/lib/kprov/staging -name 'kubelet.[0-9]*' -size +1M";
    let running = "systemctl is-active kprov-kubeadm | grep -x active";

    for (node, event, proof) in [
        (1, r#""host":"cp1","task":"install-kubelet""#, uploading),
        (1, "running kubeadm init", running),
        (2, "running kubeadm join", running),
    ] {
        let mut apply = lab.command("apply --output json").stdout(Stdio::piped()).spawn().unwrap();
        let mut events = BufReader::new(apply.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert!(events.any(|line| line.contains(event)), "the run ended before {event}");
        eventually(event, || !lab.on(node, &format!("{proof} || true")).is_empty());
        strike(&lab, &mut apply, node);
        events.for_each(drop);
        assert!(!apply.wait().unwrap().success());
        [1, 2].into_iter().for_each(|node| drop(lab.on(node, "flock -w 70 /var/lib/kprov/lock true")));
    }

    lab.kprov("apply").exits(0).says("passed verification");
    lab.kprov("plan --exit-code").exits(0);
    assert_eq!([1, 2].map(|node| lab.on(node, LEFTOVERS)), ["", ""]);
}

#[test]
fn a_build_that_is_killed_during_upload_init_and_join_is_finished_by_a_rerun() {
    build_despite(|_, apply, _| apply.kill().unwrap());
}

#[test]
fn a_build_that_loses_its_connection_during_upload_init_and_join_is_finished_by_a_rerun() {
    // The oldest session is kprov's.
    build_despite(|lab, _, node| drop(lab.on(node, "pkill -KILL --oldest -f '^sshd-session: ops@'")));
}
