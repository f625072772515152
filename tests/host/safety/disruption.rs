//! The API stays up: the gate before a restart, and signals in the middle of one.

use std::process::Command;

use crate::rig::Rig;
use crate::support::{Ran, eventually, run, turns};

const PLANES: [&str; 3] = ["cp1", "cp2", "cp3"];

fn api_server(rig: &Rig, host: &str) -> String {
    rig.on(host, "pgrep -x kube-apiserver || true")
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn no_command_or_timer_stops_the_last_api_server_and_slow_ones_restart_singly() {
    let timers = "cluster.certificates.renew = 'monthly'\ncluster.rollout.timeout";
    let rig = Rig::built(&PLANES, &format!("{timers} = '120s'"));
    rig.set(&format!("{timers} = '10s'"));
    rig.kprov("apply --yes --tags renewal-timer").exits(0);
    for host in &PLANES[1..] {
        rig.on(host, "mv /etc/kubernetes/manifests/kube-apiserver.yaml /root; while pgrep -r D,R,S -x kube-apiserver; do sleep 0.2; done");
    }
    let serving = api_server(&rig, "cp1");

    rig.set(&format!("{timers} = '10s'\ncluster.api_server.args.audit-log-maxage = '3'"));
    for command in ["apply --yes", "certs renew --yes", "run reboot --yes"] {
        rig.kprov(&format!("{command} --limit cp1"))
            .exits(1)
            .says("no other API server")
            .says("cp2's is down");
    }
    assert_ne!(rig.try_on("cp1", "systemctl start kprov-renew.service").status, 0);
    assert_eq!(api_server(&rig, "cp1"), serving);
    assert_eq!(rig.kubectl("get nodes -o jsonpath={..unschedulable}"), "");

    // The run repairs the others, and cp1 waits for that.
    rig.set(&format!("{timers} = '120s'\ncluster.api_server.args.audit-log-maxage = '3'"));
    rig.on("cp1", "systemctl reset-failed kprov-renew.service");
    rig.kprov("apply --yes").exits(0).says("cp1: done: restart what reads the new certificates");
    rig.on("cp1", "systemctl start kprov-renew.service");
    assert_eq!(rig.kubectl("-n kube-system get configmap kprov-restart --ignore-not-found"), "");

    // Until its restart, each is too slow for a readiness check.
    for host in PLANES {
        let slow = format!(
            r#"case "$*" in *readyz*) [ ! -e /proc/{} ] || exit 124 ;; esac"#,
            api_server(&rig, host)
        );
        rig.wrap(host, "kubectl", &format!("{slow}\nexec /usr/local/bin/kubectl \"$@\""));
    }
    let events = rig.kprov("certs renew --yes --output json").exits(0).json_lines();
    assert_eq!(turns(&events, &["restart"]).len(), 3);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn sigterm_or_sighup_during_a_restart_that_fails_still_brings_the_api_back() {
    let rig = Rig::built(&["cp1"], "");
    rig.set("cluster = { rollout.timeout = '10s', api_server.args.no-such-flag = '1' }");
    let has_flag = || {
        rig.try_on("cp1", "grep -q no-such-flag /etc/kubernetes/manifests/kube-apiserver.yaml").status == 0
    };
    let signalled = |signals: &[&str]| {
        let running = rig.spawn("apply --yes");
        eventually("the manifest has changed", has_flag);
        for signal in signals {
            run(Command::new("kill").args([signal, &*running.id().to_string()])).exits(0);
        }
        Ran::from(running.wait_with_output().unwrap())
    };

    signalled(&["-TERM", "-HUP", "-TERM"])
        .exits(1)
        .says("the previous state is back")
        .says("was interrupted");
    assert!(!has_flag());
    rig.kubectl("get --raw /readyz");

    // After a kill there is no manifest to go back to, and the rerun says so within the time limit.
    signalled(&["-KILL"]);
    rig.on("cp1", "flock -w 60 /var/lib/kprov/lock true; while pgrep -f 'kube-apiserver.*advertise-addres[s]'; do sleep 0.1; done");
    rig.kprov("apply --yes")
        .exits(1)
        .says("no-such-flag")
        .omits("come back as it was")
        .omits("previous state is back");
    rig.set("");
    rig.kprov("apply --yes").exits(0);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn the_host_that_the_endpoint_leads_to_is_not_removed_whether_that_is_an_address_or_a_name() {
    let rig = Rig::up(&PLANES[..2]);
    PLANES[..2].iter().for_each(|host| drop(rig.on(host, "echo 192.0.2.11 api.example.org >>/etc/hosts")));
    rig.set("cluster.endpoint = 'api.example.org:6443'");
    rig.kprov("apply").exits(0);

    rig.kprov("remove cp1 --yes").exits(1).says("api.example.org leads only to this host");
    rig.kprov("remove cp2 --yes").exits(0).says("ok      endpoint");
}
