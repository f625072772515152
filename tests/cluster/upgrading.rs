//! Upgrades under the test workload: across several minors, within one, and against a budget.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::lab::{Lab, at_release, release};
use crate::workload::{Loss, Workload};

const JOB: &str = r#"create -f - <<'END'
{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "nightly"}, "spec": {"backoffLimit": 0, "template": {"spec": {
  "restartPolicy": "Never", "nodeName": "w2", "volumes": [{"name": "run", "hostPath": {"path": "/run"}}],
  "containers": [{"name": "job", "image": "lab.test/base:lab", "volumeMounts": [{"name": "run", "mountPath": "/host"}],
    "command": ["sh", "-c", "until [ -e /host/finish ]; do sleep 1; done"]}]}}}}
END"#;

const W2: &str = "hosts.w2 = { address = '192.0.2.13', roles = ['worker'] }";

/// Returns what the run said. With `until`, it is killed at the first line that starts so.
fn follow(lab: &Lab, words: &str, until: Option<&str>) -> String {
    let mut run = lab.command(words).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = String::new();
    for line in BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap) {
        println!("{line}");
        said += &format!("{line}\n");
        if line.contains("waiting for the Job of default/nightly") {
            lab.on(3, "touch /run/finish");
        } else if until.is_some_and(|start| line.starts_with(start)) {
            run.kill().unwrap();
        }
    }
    assert_eq!(run.wait().unwrap().code(), until.is_none().then_some(0));
    [1, 2, 3].iter().for_each(|node| drop(lab.on(*node, "flock /var/lib/kprov/lock true")));
    said
}

fn kubelets(lab: &Lab) -> String {
    lab.kubectl(
        "get nodes -o jsonpath='{.items[*].status.nodeInfo.kubeletVersion}{.items[*].spec.unschedulable}'",
    )
}

/// Builds the first of the versions, and goes to the last in one command that is killed halfway.
pub fn cross_minors(lab: &Lab, versions: &[&str], settings: &str) {
    let (first, last) = (versions[0], versions[versions.len() - 1]);
    let archives: Vec<_> = versions[1..].iter().map(|version| release(version)).collect();
    lab.set(&format!("{}\n{W2}\n{settings}", at_release(first)));
    lab.kprov("apply").exits(0);
    let workload = Workload::start(lab, &[2, 3]);
    lab.kubectl(JOB);
    // The workload's own Job never ends.
    let policy = "all.drain = { delete_local_data = true, wait_for_jobs = true, skip = 'app=report' }";
    lab.set(&format!(
        "cluster.kubernetes = '{last}'\nall.images.archives = {archives:?}\n{policy}\n{W2}\n{settings}"
    ));
    lab.kprov("plan --multi-minor --summary").exits(0).says("has the local volume shop-db");

    let halfway = format!("w1: done: go to {}", versions[1]);
    let said = follow(lab, "apply --yes --multi-minor", Some(&halfway))
        + &follow(lab, "apply --yes --multi-minor", None);

    assert_eq!(kubelets(lab), format!("v{last} v{last} v{last}"));
    assert_eq!(["w1", "w2"].map(|host| said.matches(&format!("{host}: draining")).count()), [1, 1]);
    assert_eq!(lab.kubectl("get job nightly -o jsonpath={.status.succeeded}/{.status.failed}"), "1/");
    let moved = ["agent", "cache", "client", "db", "web"].map(Loss::Pods);
    workload.losses().are_within(&[&moved[..], &[Loss::ApiCalls]].concat());
    lab.kprov("plan --exit-code").exits(0);
}

#[test]
fn a_budget_stops_a_drain_and_a_patch_with_none_restarts_no_container() {
    let lab = Lab::bare(&["plain"; 3]);
    lab.set(&format!("{}\n{W2}", at_release("1.34.0")));
    lab.kprov("apply").exits(0);
    let workload = Workload::start(&lab, &[2, 3]);
    lab.kubectl("-n shop create pdb db --selector app=db --max-unavailable 0");
    let patch = format!("{}\n{W2}", at_release("1.34.3"));
    lab.set(&patch);
    crate::support::eventually("the budget is counted", || {
        lab.kubectl("-n shop get pdb db -o jsonpath={.status.currentHealthy}") == "1"
    });

    let refused = lab.kprov("apply --yes --delete-local-data").exits(1);
    refused.says("the PodDisruptionBudget shop/db allows no eviction of db-0").omits("done:");
    lab.set(&format!("{patch}\nall.drain.patch_upgrades = false"));
    lab.kprov("apply --yes").exits(0).omits("draining");

    assert_eq!(kubelets(&lab), "v1.34.3 v1.34.3 v1.34.3");
    workload.losses().are_within(&[Loss::ApiCalls]);
}

#[test]
fn two_minors_take_one_drain_of_each_worker() {
    cross_minors(&Lab::bare(&["plain"; 3]), &["1.32.3", "1.33.4", "1.34.0"], "");
}
