use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::rig::Rig;
use crate::support::{Ran, eventually, part, turns};

const ADD_ON: &str = "addons.demo.manifest = 'demo.yaml'";

fn with_add_on(names: &[&str]) -> Rig {
    let rig = Rig::up(names);
    let manifest = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: demo, namespace: default}\n";
    std::fs::write(rig.path("demo.yaml"), manifest).unwrap();
    rig.set(ADD_ON);
    rig
}

fn promtool_accepts(metrics: &str) {
    let mut check = Command::new(part("promtool"));
    check.args(["check", "metrics"]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = check.spawn().unwrap();
    child.stdin.take().unwrap().write_all(metrics.as_bytes()).unwrap();
    Ran::from(child.wait_with_output().unwrap()).exits(0);
}

/// What follows `start` on its line, up to the full stop.
fn rest_of(ran: &Ran, start: &str) -> String {
    ran.stdout.lines().find_map(|line| line.strip_prefix(start)?.strip_suffix('.')).unwrap().into()
}

#[test]
fn a_healthy_cluster_is_reported_as_such_in_every_format_and_left_untouched() {
    let rig = with_add_on(&["cp1", "w1"]);
    let planned = rest_of(&rig.kprov("plan --summary").exits(0).omits("+++").omits("@@"), "Plan: ");
    assert_eq!(rest_of(&rig.kprov("apply").exits(0), "Done: "), format!("{planned}, nothing restarted"));
    rig.back_up();
    let trees = || ["cp1", "w1"].map(|host| rig.tree(host));
    let before = trees();

    rig.kprov("doctor").exits(0).says("is healthy").says("etcd has 1 member and can lose 0");
    rig.kprov("status --exit-code").exits(0);
    let metrics = rig.kprov("doctor --output prometheus").exits(0).says("kprov_healthy{cluster=\"test\"} 1");
    promtool_accepts(
        &metrics.says("kprov_etcd_quota_bytes{cluster=\"test\",host=\"cp1\"} 2147483648").stdout,
    );

    assert_eq!(trees(), before);
    let commands = [
        "doctor",
        "status",
        "plan",
        "verify",
        "certs check",
        "apply",
        "etcd backup",
        "kubeconfig",
        "check",
        "show",
    ];
    let runs = commands.map(|command| rig.kprov(&format!("{command} --output json")));
    for ran in runs.into_iter().chain([rig.kprov("exec --output json -- true")]) {
        let documents = serde_json::Deserializer::from_str(&ran.stdout).into_iter::<Value>();
        let last = documents.last().unwrap().unwrap();
        assert_eq!([&last["ok"], &last["errors"], &last["warnings"]], [&json!(true), &json!([]), &json!([])]);
    }

    rig.set(&format!("{ADD_ON}\ncluster.scheduler.args.v = 1"));
    rig.kprov("plan --output markdown").exits(0).says("<details>").says("```diff").says("+    - --v=1");
    let planned = rest_of(&rig.kprov("plan"), "Plan: ");
    assert_eq!(rest_of(&rig.kprov("apply --yes").exits(0), "Done: "), planned);
}

#[test]
fn what_cannot_be_seen_or_reached_is_never_reported_as_matching() {
    let rig = with_add_on(&["cp1", "w1", "w2", "w3"]);
    rig.kprov("apply").exits(0);

    let patch =
        "{ target = 'kubeadm-join', merge = { nodeRegistration = { imagePullPolicy = 'IfNotPresent' } } }";
    rig.set(&format!("{ADD_ON}\nhosts.w1.patches = [{patch}]"));
    rig.kprov("plan --exit-code").exits(3).says("drift: w1:").says("--rejoin w1").omits("matches");
    assert_eq!(rig.kprov("plan --output json").json()["warnings"][0]["host"], "w1");
    rig.kprov("apply --yes").exits(0).says("differs from the inventory in 1 way").omits("matches");
    rig.set(ADD_ON);
    rig.unset("/hosts", "w3");
    rig.kprov("plan --exit-code").exits(3).says("w3 is in the cluster but not in the inventory");
    rig.set("hosts.cp1.address = '192.0.2.12'\nhosts.w1.address = '192.0.2.11'");
    let swapped = rig.kprov("doctor").exits(3).omits("is missing");
    assert!(
        swapped.stdout.starts_with("error: cp1: the machine that answers for cp1 is the node w1"),
        "{}",
        swapped.stdout
    );
    rig.set(ADD_ON);

    rig.kubectl("cordon w1");
    rig.on("w1", "systemctl stop containerd");
    rig.on(
        "cp1",
        "systemd-run --unit other flock /var/lib/kprov/lock sleep 600; echo ops@desk >/var/lib/kprov/lock",
    );
    let status = rig.kprov("status --exit-code").exits(3).says("An operation is running: ops@desk");
    let row = status.stdout.lines().find(|line| line.starts_with("w1")).unwrap();
    assert!(row.contains("NotReady,cordoned") && row.ends_with("containerd"), "{row}");
    rig.kprov("doctor").exits(3).says("another run holds this host: ops@desk");
    rig.on("cp1", "systemctl stop other");
    rig.on("w1", "systemctl start containerd");

    ["w2", "w3"].into_iter().for_each(|host| rig.kill(host));
    let plan = rig.kprov("plan --output json").exits(1).json();
    assert_eq!((&plan["ok"], &plan["errors"][1]["host"]), (&json!(false), &json!("w3")));
    let plan = rig.kprov("plan").exits(1).says("w3: connect: the same as on w2").omits("No changes");
    assert_eq!(plan.stderr.matches("refused").count(), 1, "{}", plan.stderr);
    rig.kprov("plan --output markdown").exits(1).says("**Error:** w2").says("incomplete");

    rig.on("cp1", "systemctl stop kubelet; pkill -9 kube-apiserver");
    let plan = rig.kprov("plan --exit-code --limit cp1,w1").exits(1).says("the API does not answer");
    plan.says("reason: the kubelet is not running").omits("add-on demo").omits("to register");
    promtool_accepts(
        &rig.kprov("doctor --output prometheus").exits(3).says("kprov_api_up{cluster=\"test\"} 0").stdout,
    );

    rig.kill("cp1");
    promtool_accepts(
        &rig.kprov("doctor --limit cp1 --output prometheus")
            .exits(1)
            .says("kprov_up{cluster=\"test\"} 0")
            .stdout,
    );
    rig.kprov("plan --output markdown").exits(1).says("### kprov plan failed");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_repair_of_one_among_three_members_ends_in_success_and_a_defrag_takes_the_leader_last() {
    let rig = Rig::built(&["cp1", "cp2", "cp3"], "");
    rig.mark();

    rig.on("cp3", "mv /var/lib/etcd/member /root; pkill -9 -x etcd");
    eventually("two members have a leader", || rig.status("etcd").matches("leader").count() == 1);
    rig.kprov("etcd defrag --yes").exits(1).says("all must be healthy");
    rig.kprov("plan --exit-code").exits(3).says("reason: etcd's data is gone from /var/lib/etcd");
    rig.kprov("apply --yes").exits(0).says("passed verification");
    rig.on("cp3", "rm /etc/kubernetes/manifests/etcd.yaml; while pgrep -x etcd; do sleep 0.1; done");
    rig.kprov("apply --yes").exits(0).says("passed verification");

    let leader =
        rig.status("etcd").split(' ').find_map(|cell| cell.strip_suffix("=leader")).unwrap().to_owned();
    let order = turns(&rig.kprov("etcd defrag --yes --output json").exits(0).json_lines(), &["defrag"]);
    assert_eq!((order.len(), order.last()), (3, Some(&leader)));
    rig.assert_marked();
}
