//! Drains and waves under a workload whose pods the stand-in kubelets report as Ready.

use serde_json::{Value, json};

use crate::rig::Rig;
use crate::support::{eventually, turns};

const TURN: [&str; 6] = ["drain", "upgrade", "replace-kubelet", "kubelet", "uncordon", "settle"];

fn cluster(hosts: &[&str], settings: &str) -> Rig {
    let rig = Rig::with_network(hosts);
    hosts.iter().for_each(|host| drop(rig.on(host, "touch /run/stand-in/pods-are-ready")));
    rig.set(settings);
    rig.kprov("apply").exits(0);
    eventually("pods can be made", || rig.kubectl("get serviceaccounts").contains("default"));
    rig
}

fn create(rig: &Rig, kind: &str, name: &str, replicas: u8, mut pod: Value) {
    let labels = json!({"app": name});
    let spread = json!({"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": labels}});
    json_patch::merge(
        &mut pod,
        &json!({"containers": [{"name": name, "image": name}], "topologySpreadConstraints": [spread]}),
    );
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let (api, spec) = match kind {
        "Job" => ("batch/v1", json!({"template": template})),
        _ => (
            "apps/v1",
            json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}),
        ),
    };
    let object = json!({"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec});
    rig.kubectl(&format!("create -f - <<'END'\n{object}\nEND"));
    eventually("its pods run", || {
        let running =
            rig.kubectl(&format!("get pods -l app={name} --field-selector status.phase=Running -o name"));
        running.lines().count() == usize::from(replicas)
    });
}

fn on_node(name: &str) -> Value {
    json!({"nodeSelector": {"kubernetes.io/hostname": name}})
}

/// The pods' UIDs, and any mark of an eviction or a cordon.
fn state(rig: &Rig) -> String {
    rig.kubectl("get pods,nodes -o jsonpath='{range .items[*]}{.metadata.uid}{.metadata.deletionTimestamp}{.spec.unschedulable} {end}'")
}

fn uid(rig: &Rig, app: &str) -> String {
    rig.kubectl(&format!("get pods -l app={app} -o jsonpath={{..metadata.uid}}"))
}

#[test]
fn the_plan_shows_a_drains_whole_impact_and_the_drain_follows_its_policy() {
    let rig = cluster(&["cp1", "w1", "w2"], "");
    create(&rig, "Deployment", "web", 2, json!({}));
    create(&rig, "Deployment", "ceph", 1, on_node("w1"));
    create(
        &rig,
        "Deployment",
        "cache",
        1,
        json!({"nodeSelector": {"kubernetes.io/hostname": "w1"}, "volumes": [{"name": "data", "emptyDir": {}}]}),
    );
    create(&rig, "Job", "report", 1, json!({"nodeName": "w1", "restartPolicy": "OnFailure"}));
    rig.kubectl("create pdb strict --selector app=ceph --max-unavailable 0");
    eventually("the budget is counted", || {
        rig.kubectl("get pdb strict -o jsonpath={.status.currentHealthy}") == "1"
    });
    std::fs::write(
        rig.path("drain.toml"),
        "hosts = 'workers'\n[[tasks]]\nname = 'drain'\nresource.kind = 'drain'",
    )
    .unwrap();
    let before = state(&rig);

    rig.kprov("run drain.toml --dry-run")
        .exits(3)
        .says("Waves:\n  1. w1\n  2. w2")
        .says("moves: Deployment default/web")
        .says("! Job default/report: a running Job")
        .says(
            "! Deployment default/cache: a single replica; its emptyDir data is lost; fits on no other node",
        )
        .says("blocker: w1: drain: the PodDisruptionBudget default/strict allows no eviction of ceph-")
        .says("for 2 blockers");
    rig.kprov("run drain.toml --yes --delete-local-data").exits(1).says("default/strict").omits("draining");
    let policy = |more: &str| {
        rig.set(&format!("all.drain = {{ skip = 'app in (ceph),!other', delete_local_data = true, wait_for_jobs = true, grace_period = '77s', {more} }}"))
    };
    policy("timeout = '3s'");
    rig.kprov("run drain.toml --yes")
        .exits(1)
        .says("gave up after 3s, waiting for the Job of default/report-");
    assert_eq!(state(&rig), before);

    let (ceph, job) = (uid(&rig, "ceph"), rig.kubectl("get pods -l app=report -o name"));
    policy("timeout = '2m'");
    rig.on("w1", "echo 3 >/run/stand-in/seconds-to-stop");
    let run = rig.spawn("run drain.toml --yes --limit w1");
    eventually("w1 is cordoned", || state(&rig).contains("true"));
    rig.kubectl(&format!(r#"patch {job} --subresource status -p '{{"status": {{"phase": "Succeeded"}}}}'"#));
    eventually("pods get the policy's time to stop", || {
        rig.kubectl("get pods -o jsonpath={..deletionGracePeriodSeconds}").contains("77")
    });
    let ran = run.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&ran.stderr);
    assert!(ran.status.success() && said.contains(" to stop, for up to 2m"), "{said}");
    assert_eq!(uid(&rig, "ceph"), ceph);
    assert_eq!(rig.kubectl("get deployments -o jsonpath={..readyReplicas}"), "1 1 2");

    rig.set("");
    rig.kprov("remove w1 --yes --no-drain").exits(0).says("whatever their budgets say").omits("draining");
}

#[test]
fn a_drain_keeps_a_workloads_last_ready_pod_until_another_node_has_one() {
    let rig = cluster(&["cp1", "w1", "w2"], "");
    rig.kubectl("cordon w2");
    create(&rig, "Deployment", "web", 2, json!({}));
    // Only the scheduler knows that this one's successor finds no node.
    let near =
        json!({"labelSelector": {"matchLabels": {"app": "anchor"}}, "topologyKey": "kubernetes.io/hostname"});
    create(&rig, "Deployment", "anchor", 1, on_node("w1"));
    let affinity = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [near]}});
    create(&rig, "Deployment", "tied", 2, json!({"affinity": affinity}));
    rig.kubectl("uncordon w2");
    rig.on("w2", "echo web >/run/stand-in/pods-are-ready");
    std::fs::write(rig.path("drain.toml"), "[[tasks]]\nname = 'drain'\nresource.kind = 'drain'").unwrap();
    let set = |timeout: &str| {
        rig.set(&format!("cluster.rollout.timeout = '{timeout}'\nall.drain.skip = 'app=anchor'"))
    };
    let serving =
        || rig.kubectl("get pods -l app=web --field-selector status.phase=Running -o jsonpath={..nodeName}");

    set("5s");
    for _ in ["the first run", "a rerun"] {
        let ran = rig.kprov("run drain.toml --yes --limit w1").exits(1);

        assert_eq!((serving(), state(&rig).contains("true")), ("w1".into(), false));
        ran.says("waiting for Deployment default/").says("its last Ready pod still runs");
    }

    set("1m");
    rig.on("w2", ": >/run/stand-in/pods-are-ready");
    eventually("both have two Ready pods", || {
        rig.kubectl("get deployments web tied -o jsonpath={..readyReplicas}") == "2 2"
    });
    rig.kprov("run drain.toml --yes --limit w1")
        .exits(0)
        .says("default/tied to have a Ready pod on another node");
    assert_eq!(serving(), "w2 w2");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn brakes_and_a_failed_gate_stop_an_upgrade_between_nodes_and_reruns_drain_each_node_once() {
    let rig = cluster(&["cp1", "w1", "w2", "w3"], "cluster.kubernetes = '1.33.4'");
    create(&rig, "Deployment", "web", 3, json!({}));
    let gate =
        "[[tasks]]\nname = 'gate'\nresource = { kind = 'command', run = 'echo >>/gated; test -e /healthy' }";
    std::fs::write(rig.path("gate.toml"), gate).unwrap();
    let set = |pause: &str| {
        rig.set(&format!(
            "cluster.rollout = {{ workers = 2, order = ['canary'], pause = '{pause}' }}\nhosts.w3.groups = ['canary']\ngroups.canary.hooks.after_uncordon = ['gate.toml']"
        ))
    };
    let versions = || rig.status("version").replace("1.3", "").replace("3.4", "old").replace("4.3", "new");
    set("1h");

    rig.kprov("plan")
        .exits(0)
        .says("Upgrade: Kubernetes 1.33.4 to 1.34.3")
        .says("1. cp1\n  2. w3\n  3. w1, w2");
    rig.kprov("apply --yes --confirm-each").exits(2).says("needs a terminal");
    rig.kprov("apply --yes --stop-after 45s").exits(3).says("the run stopped between nodes");
    assert!(versions().ends_with("w1=old w2=old w3=old") && !state(&rig).contains("true"));

    set("0s");
    rig.kprov("apply --yes").exits(1).says("w3: after_uncordon/gate");
    assert_eq!((versions(), state(&rig).contains("true")), ("cp1=new w1=old w2=old w3=new".into(), false));
    rig.kprov("apply --yes").exits(1).says("w3: after_uncordon/gate").omits("draining");

    // From now on no successor starts.
    rig.on("w3", "touch /healthy");
    ["w1", "w2", "w3"].iter().for_each(|host| drop(rig.on(host, "echo web >/run/stand-in/pods-are-ready")));
    rig.set("cluster.rollout.timeout = '20s'\nhosts.w3.hooks.after_uncordon = ['gate.toml']");
    rig.kprov("apply --yes").exits(1).says("w1: settle: gave up after 20s, waiting for default/web-");
    assert_eq!(
        (versions(), rig.on("w3", "wc -l </gated")),
        ("cp1=new w1=new w2=old w3=new".into(), "3".into())
    );

    ["w1", "w2", "w3"].iter().for_each(|host| drop(rig.on(host, ": >/run/stand-in/pods-are-ready")));
    let events = rig.kprov("apply --yes --output json").exits(0).json_lines();
    assert_eq!(turns(&events, &TURN), ["w1", "w2"]);
    assert_eq!(turns(&events, &["drain"]), ["w2"]);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn two_minors_take_one_drain_of_each_worker_also_when_the_run_is_cut_off() {
    let rig = cluster(&["cp1", "w1", "w2"], "cluster.kubernetes = '1.32.3'");
    create(&rig, "Deployment", "web", 2, json!({}));
    rig.wrap("w1", "kubeadm", r#"[ "$1" != upgrade ] || /usr/local/bin/kubeadm version -o short >>/upgrades; exec /usr/local/bin/kubeadm "$@""#);
    let before = uid(&rig, "web");
    rig.kprov("upgrade-check --to 1.34").exits(0).says("can go to 1.34.3, with `apply --multi-minor`");
    rig.set("cluster.rollout.via = ['1.33.9']");
    rig.kprov("apply --yes --multi-minor").exits(1).says("v1.33.9/bin/linux/amd64/kubeadm is missing");
    rig.set("");
    rig.kprov("plan").exits(2).says("--multi-minor");
    rig.kprov("plan --multi-minor --limit cp1,w1").exits(2).says("w2 would fall too many minors behind");
    rig.kprov("plan --multi-minor --out plan.json")
        .exits(0)
        .says("1. 1.33.4: the control planes; the workers keep");

    let mut killed = rig.spawn("apply --multi-minor --plan plan.json");
    for host in ["w1", "w2"] {
        while rig.try_on(host, "test -e /var/lib/kprov/applied/kubeadm-upgrade").status != 0 {
            assert!(killed.try_wait().unwrap().is_none(), "{:?}", killed.wait_with_output());
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
    }
    killed.kill().unwrap();
    killed.wait().unwrap();
    ["cp1", "w1", "w2"].iter().for_each(|host| drop(rig.on(host, "flock /var/lib/kprov/lock true")));
    assert_eq!((rig.status("version"), uid(&rig, "web")), ("cp1=1.33.4 w1=1.32.3 w2=1.32.3".into(), before));

    let events = rig.kprov("apply --yes --multi-minor --output json").exits(0).json_lines();

    assert_eq!(turns(&events, &["drain"]), ["cp1", "w1", "w2"]);
    assert_eq!(rig.on("w1", "cat /upgrades"), "v1.33.4\nv1.34.3");
    rig.on("cp1", "cd /var/backups/kprov; ls before-upgrade-from-1.32.3.tar before-upgrade-from-1.33.4.tar");
    rig.kprov("plan --exit-code").exits(0);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn upgrade_check_names_each_user_of_a_removed_api_and_stored_settings_that_a_minor_drops() {
    let rig = Rig::up(&["cp1"]);
    // kubeadm 1.31 only looks whether there is a crictl.
    rig.wrap("cp1", "crictl", "echo crictl version v1.31.1");
    let old = |more: &str| format!("cluster.kubernetes = '1.31.4'\n{more}");
    rig.set(&old("cluster.api_server.args.feature-gates = 'ServerSideApply=true'"));
    rig.kprov("apply").exits(0);
    let flow = "flowcontrol.apiserver.k8s.io/v1beta3";
    let manifest = format!("apiVersion: {flow}\nkind: FlowSchema\nmetadata: {{name: old}}");
    std::fs::write(rig.path("old.yaml"), &manifest).unwrap();
    let release = json!({"name": "shop", "manifest": manifest});
    rig.on("cp1", &format!("gzip <<'END' | base64 -w 0 >/release\n{release}\nEND"));
    rig.kubectl("create secret generic shop --type helm.sh/release.v1 --from-file /release");
    rig.kubectl("label secret shop status=deployed");
    rig.kubectl(&format!("get --raw /apis/{flow}/flowschemas"));
    rig.set(&old("addons.legacy.manifest = 'old.yaml'"));
    let before = rig.tree("cp1");

    rig.kprov("upgrade-check --to 1.32")
        .exits(3)
        .says(&format!("a client has asked for flowschemas of {flow}"))
        .says("the Helm release default/shop has the FlowSchema old")
        .says("the add-on legacy has the FlowSchema old")
        .says("the ConfigMap kubeadm-config has the feature gate ServerSideApply")
        .says("1.32 reached its end of life on 2026-02-28")
        .says("has 4 blockers");
    assert_eq!(rig.tree("cp1"), before);
    rig.set("cluster.kubernetes = '1.32.3'");
    rig.kprov("plan").exits(3).says("go to 1.32.3").says("for 3 blockers");
    rig.kprov("apply --yes").exits(1).says("flowschemas").omits("done:");
    rig.set("cluster.kubernetes = '1.32.3'\nall.preflight.ignore = ['cpus', 'disk', 'removed-apis']");
    rig.kprov("plan").exits(3).says("for 1 blocker.");
}
