//! One build, killed and then cut off during each of an upload, init and the join.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use crate::lab::Lab;
use crate::support::eventually;

const LEFTOVERS: &str = "find /var/lib/kprov /usr/local/bin /etc/kubernetes -path '*/staging/*' -o -name 'failed-attempt*' -o -name '.*.kprov*'";

fn kill(_: &Lab, apply: &mut Child, _: u8) {
    apply.kill().unwrap();
}

fn cut(lab: &Lab, _: &mut Child, node: u8) {
    // The oldest session is kprov's.
    lab.on(node, "pkill -KILL --oldest -f '^sshd-session: ops@'");
}

#[test]
fn a_build_that_is_killed_and_cut_off_during_upload_init_and_join_is_finished_by_a_rerun() {
    let lab = Lab::bare(&["plain", "plain"]);
    let uploading = "find /usr/local/bin /var/lib/kprov/staging -name '*.[0-9]*' -size +1M";
    let running = "systemctl is-active kprov-kubeadm | grep -x active";

    for (node, event, proof) in [
        (1, r#""event":"started","host":"cp1","task":"install-"#, uploading),
        (1, "running kubeadm init", running),
        (2, "running kubeadm join", running),
    ] {
        for strike in [kill, cut] {
            let mut apply = lab.command("apply --output json").stdout(Stdio::piped()).spawn().unwrap();
            let mut events = BufReader::new(apply.stdout.take().unwrap()).lines().map(Result::unwrap);
            assert!(events.any(|line| line.contains(event)), "the run ended before {event}");
            eventually(event, || !lab.on(node, &format!("{proof} || true")).is_empty());
            // Held, so that the next run too finds kubeadm at work.
            lab.on(node, "systemctl kill --signal STOP kprov-kubeadm || true");
            strike(&lab, &mut apply, node);
            events.for_each(drop);
            assert!(!apply.wait().unwrap().success());
            [1, 2].into_iter().for_each(|node| drop(lab.on(node, "flock -w 70 /var/lib/kprov/lock true")));
        }
        lab.on(node, "systemctl kill --signal CONT kprov-kubeadm || true");
    }

    lab.kprov("apply").exits(0).says("passed verification");
    lab.kprov("plan --exit-code").exits(0);
    assert_eq!([1, 2].map(|node| lab.on(node, LEFTOVERS)), ["", ""]);
}
