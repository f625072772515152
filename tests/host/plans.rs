//! Plans as people read them. The snapshots of an upgrade and a CA rotation are taken where those clusters are built.

use std::fs;

use regex::Regex;

use crate::rig::Rig;
use crate::support::{in_project, version_of};

/// Without what differs from run to run. Certificates keep their identity, as numbers.
fn steady(plan: &str) -> String {
    let mut text = plan.to_owned();
    let fingerprints = Regex::new(r"SHA-256 ([0-9a-f]{16}),").unwrap();
    for number in 1.. {
        let Some(found) = fingerprints.captures(&text) else { break };
        text = text.replace(&found[1], &format!("#{number}"));
    }
    for (program, part) in [("containerd", "containerd2"), ("runc", "runc"), ("cni-plugins", "cni")] {
        text = text.replace(&format!("{program} {}", version_of(part)), &format!("{program} VERSION"));
    }
    let masks = [
        (r"\d{8}T\d{6}Z", "TIME"),
        (r"expires \d{4}-\d\d-\d\d", "expires DAY"),
        (r"reache[sd] its end", "has its end"),
    ];
    masks
        .iter()
        .fold(text, |text, (pattern, mask)| Regex::new(pattern).unwrap().replace_all(&text, *mask).into())
}

/// Compares a plan with `plans/NAME.txt`. With `KPROV_SNAPSHOTS=write`, it writes that file first.
#[track_caller]
pub fn assert_snapshot(name: &str, plan: &str) {
    let (path, plan) = (in_project(&format!("tests/host/plans/{name}.txt")), steady(plan));
    if std::env::var("KPROV_SNAPSHOTS").is_ok_and(|mode| mode == "write") {
        fs::write(&path, &plan).unwrap();
    }
    let saved = fs::read_to_string(&path).unwrap();
    assert!(plan == saved, "{name}:\n{}", similar::TextDiff::from_lines(&saved, &plan).unified_diff());
}

#[test]
fn a_first_build_of_three_hosts_fits_in_60_lines_and_verbose_and_json_have_every_file() {
    let hosts = ["cp1", "w1", "w2"];
    let rig = Rig::up(&hosts);
    // A new network namespace takes this from the machine.
    hosts.iter().for_each(|host| drop(rig.on(host, "echo 0 >/proc/sys/net/ipv4/ip_forward")));
    rig.set("network.plugin = 'bridge'\ncluster = { skip_phases = [], etcd.backup = {} }\nall.dns.search = ['lab.test']");

    let plan = rig.kprov("plan").exits(0).stdout;

    assert_snapshot("first-build", &plan);
    assert!(plan.lines().count() <= 60, "{plan}");
    for whole in ["--verbose", "--output json", "--output markdown --verbose"] {
        rig.kprov(&format!("plan {whole}")).exits(0).says("+kind: InitConfiguration").says("+192.0.2.13 w2");
    }
    rig.kprov("plan --output markdown").exits(0).says("Build: cluster test").omits("InitConfiguration");
    rig.kprov("plan --verbose --summary").exits(2);
}
