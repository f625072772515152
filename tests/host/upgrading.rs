use std::io::{BufRead, BufReader};
use std::time::Duration;

use crate::adopting::add_ons::{APPLY, PRETENCE};
use crate::hooks::noting;
use crate::plans::assert_snapshot;
use crate::rig::Rig;
use crate::support::{eventually, turns, version_of};

const OLD: &str = "cluster.kubernetes = '1.33.4'";
const LOG_CALLS: &str = r#"echo "$*" >>/run/kubeadm-calls; exec /usr/local/bin/kubeadm "$@""#;

#[test]
#[ignore = "`tests/run slow` runs it"]
fn an_upgrade_rolls_host_by_host_with_its_skips_and_todays_patches() {
    let label = |pod| format!("{{ target = '{pod}', merge.metadata.labels.patched = 'yes' }}");
    let old_containerd = format!("all.containerd.version = '{}'", version_of("containerd1"));
    let hosts = ["cp1", "cp2", "cp3", "w1"];
    let rig = Rig::built(
        &hosts,
        &format!(
            "{OLD}\n{old_containerd}\nall.patches = [{}, {}]",
            label("kube-apiserver"),
            label("kube-scheduler")
        ),
    );
    hosts.iter().for_each(|host| rig.wrap(host, "kubeadm", LOG_CALLS));
    rig.set(&format!("all.patches = [{}]", label("kube-apiserver")));

    rig.kprov("plan").exits(0).says("Drains cp1, cp2, cp3, w1.").omits("cut off");
    let events = rig.kprov("apply --yes --output json").exits(0).json_lines();

    let order = turns(
        &events,
        &["drain", "upgrade", "replace-containerd", "containerd", "replace-kubelet", "kubelet", "uncordon"],
    );
    assert_eq!((order.len(), &*order[0], &*order[3]), (4, "cp1", "w1"));
    assert_eq!(rig.status("version"), "cp1=1.34.3 cp2=1.34.3 cp3=1.34.3 w1=1.34.3");
    for host in &hosts[..3] {
        let call = rig.on(host, "grep -E '^upgrade (apply|node)' /run/kubeadm-calls");
        assert!(call.contains("--skip-phases=addon") && call.contains("--patches="), "{call}");
        assert_eq!(rig.on(host, "cd /etc/kubernetes/manifests; grep -l patched *"), "kube-apiserver.yaml");
        assert!(rig.on(host, "ctr version").contains(&version_of("containerd2")));
    }
    assert!(!rig.kubectl("get daemonsets,configmaps -A").contains("kube-proxy"));
    rig.on("cp1", "tar -tf /var/backups/kprov/before-upgrade-from-1.33.4.tar etcd.db");
    rig.kprov("plan --exit-code").exits(0);
    rig.assert_healthy_and_untouched("cp1");

    rig.set(OLD);
    rig.kprov("plan").exits(2).says("cannot be downgraded");
    rig.set("cluster.kubernetes = '1.36.0'\ncluster.etcd.image_tag = '3.6.14'");
    rig.kprov("plan").exits(2).says("apply the newest 1.35 on every host");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn nodes_that_lost_the_annotation_of_their_cri_socket_are_upgraded() {
    let rig = Rig::built(&["cp1", "w1"], OLD);
    rig.kubectl("annotate nodes --all kubeadm.alpha.kubernetes.io/cri-socket-");
    rig.set("");

    rig.kprov("apply --yes").exits(0).says("passed verification");

    assert_eq!(rig.status("version"), "cp1=1.34.3 w1=1.34.3");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn coredns_is_upgraded_although_the_api_servers_pod_of_a_deleted_node_is_still_listed() {
    let no_collector = "cluster.controller_manager.args.controllers = '*,-pod-garbage-collector-controller'";
    let rig = Rig::built(&["cp1"], &format!("{OLD}\n{no_collector}"));
    rig.on("cp1", &format!("touch {PRETENCE}"));
    let apply = |settings: &str| {
        rig.set(&format!("{settings}\n{no_collector}\ncluster.skip_phases = ['addon/kube-proxy']"));
        rig.kprov(APPLY).exits(0);
        rig.kubectl("-n kube-system get deployment coredns -o jsonpath={..image}")
    };
    assert_eq!(apply(OLD), "rig.test/coredns:v1.12.0");
    eventually("pods can be made", || rig.kubectl("-n kube-system get serviceaccounts").contains("default"));
    rig.kubectl(
        r#"-n kube-system run kube-apiserver-gone --image rig.test/kube-apiserver:v1.33.4 \
            --labels component=kube-apiserver,tier=control-plane --overrides '{"spec": {"nodeName": "gone"}}'"#,
    );
    let running = r#"--subresource status -p '{"status": {"phase": "Running"}}'"#;
    rig.kubectl(&format!("-n kube-system patch pod kube-apiserver-gone {running}"));

    assert_eq!(apply(""), "rig.test/coredns:v1.12.1");
    assert!(rig.kubectl("-n kube-system get pods -o name").contains("kube-apiserver-cp1"));
}

/// A cluster at the old version, whose CoreDNS and kube-proxy are rolled out, and whose inventory has the new one.
fn with_both_add_ons(hosts: &[&str]) -> Rig {
    let rig = Rig::with_network(hosts);
    hosts.iter().for_each(|host| drop(rig.on(host, &format!("touch {PRETENCE}"))));
    rig.set(OLD);
    rig.kprov("apply").exits(0);
    rig.set(&format!("{OLD}\ncluster.skip_phases = []"));
    rig.kprov(APPLY).exits(0);
    for workload in ["daemonset/kube-proxy", "deployment/coredns"] {
        rig.kubectl(&format!("-n kube-system rollout status --timeout 60s {workload}"));
    }
    rig.set("cluster.skip_phases = []");
    rig
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn kube_proxy_rolls_out_before_coredns_and_both_before_the_kubelet_restarts_in_a_rerun_too() {
    let rig = with_both_add_ons(&["cp1"]);
    let image = |workload| rig.kubectl(&format!("-n kube-system get {workload} -o jsonpath={{..image}}"));
    let kill_at = |line: &str, never_starts: &str| {
        rig.on("cp1", &format!("echo {never_starts} >{PRETENCE}"));
        let mut run = rig.spawn(APPLY);
        let mut lines = BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap);
        assert!(lines.any(|said| said.contains(line)), "the run was never {line}");
        // Long enough for a wait that holds nothing back to end.
        std::thread::sleep(Duration::from_secs(15));
        run.kill().unwrap();
        run.wait().unwrap();
        rig.on("cp1", "flock /var/lib/kprov/lock true");
        assert_eq!(rig.status("version"), "cp1=1.33.4");
    };

    kill_at("waiting for kube-proxy", "rig.test/kube-proxy:v1.34.3");
    assert_eq!(image("deployment/coredns"), "rig.test/coredns:v1.12.0");
    kill_at("waiting for coredns", "rig.test/coredns:v1.12.1");
    rig.on("cp1", &format!(": >{PRETENCE}"));
    rig.kprov(APPLY).exits(0);

    assert_eq!(rig.status("version"), "cp1=1.34.3");
    assert_eq!(
        ["daemonset/kube-proxy", "deployment/coredns"].map(image),
        ["rig.test/kube-proxy:v1.34.3", "rig.test/coredns:v1.12.1"]
    );
    rig.kprov("plan --exit-code --skip-tags time").exits(0);
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn coredns_with_no_node_but_the_cordoned_one_stops_no_upgrade() {
    let rig = with_both_add_ons(&["cp1", "w1"]);
    rig.kubectl("cordon w1");
    rig.set("cluster.skip_phases = []\nall.drain.skip = 'k8s-app=kube-dns'");

    rig.kprov(APPLY).exits(0).says("cp1: waiting for coredns");

    assert_eq!(rig.status("version"), "cp1=1.34.3 w1=1.34.3");
}

const GUARDED_POD: &str = r#"kubectl --kubeconfig /etc/kubernetes/admin.conf create -f - <<END
{"apiVersion": "v1", "kind": "ReplicationController", "metadata": {"name": "db"}, "spec": {"template": {
  "metadata": {"labels": {"app": "db"}}, "spec": {"nodeName": "w2", "containers": [{"name": "db", "image": "none"}]}}}}
END"#;

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_trial_a_blocked_drain_and_a_killed_run_each_leave_an_upgrade_that_a_rerun_finishes() {
    let rig = Rig::built(&["cp1", "w1", "w2", "w3"], OLD);
    rig.on("cp1", GUARDED_POD);
    rig.kubectl("create poddisruptionbudget db --selector app=db --min-available 1");
    eventually("the pod exists", || !rig.kubectl("get pods -o name").is_empty());
    let pod = rig.kubectl("get pods -o name");
    rig.kubectl(&format!(r#"patch {pod} --subresource status -p '{{"status": {{"phase": "Running"}}}}'"#));
    let cordoned = || rig.kubectl("get nodes -o name --field-selector spec.unschedulable=true");

    let probe = "head -n 1 /var/lib/kprov/installed/kubelet /var/lib/kprov/pending/turn -q";
    rig.set(&noting(&rig, &["before_upgrade", "after_upgrade"], probe));
    rig.kprov("apply --yes --limit w1").exits(2).says("control planes are upgraded first");
    rig.kprov("apply --yes --limit control-plane,w1")
        .exits(0)
        .says("w1: done: wait for the node to be healthy");
    assert_eq!(rig.on("w1", "cat /hooked"), "before_upgrade 1.33.4 uncordon\nafter_upgrade 1.34.3 uncordon");

    rig.kprov("apply --yes")
        .exits(1)
        .says("w2: drain: the PodDisruptionBudget default/db allows no eviction")
        .says(pod.trim_start_matches("pod/"));
    assert_eq!(
        (rig.status("version"), cordoned()),
        ("cp1=1.34.3 w1=1.34.3 w2=1.33.4 w3=1.33.4".into(), String::new())
    );

    rig.set("");
    rig.kubectl("delete poddisruptionbudget,replicationcontroller db");
    let hang = r#"[ "$*" != "restart kubelet" ] || [ ! -e /var/lib/kprov/pending/kubelet ] || { touch /run/hung; sleep 600; exit 1; }
        exec /usr/bin/systemctl "$@""#;
    rig.wrap("w2", "systemctl", hang);
    let mut killed = rig.spawn("apply --yes");
    eventually("w2 has its new kubelet on disk", || rig.try_on("w2", "test -e /run/hung").status == 0);
    killed.kill().unwrap();
    killed.wait().unwrap();
    rig.on("w2", "rm /usr/local/sbin/systemctl; grep -x 1.34.3 /var/lib/kprov/installed/kubelet; flock /var/lib/kprov/lock true");
    assert_eq!(cordoned(), "node/w2");

    let events = rig.kprov("apply --yes --output json").exits(0).json_lines();

    assert_eq!(turns(&events, &["drain", "upgrade", "containerd", "kubelet", "uncordon"]), ["w2", "w3"]);
    assert_eq!(
        (rig.status("version"), cordoned()),
        ("cp1=1.34.3 w1=1.34.3 w2=1.34.3 w3=1.34.3".into(), String::new())
    );
}

#[test]
fn neither_kubeadms_refusal_nor_a_budget_that_allows_nothing_costs_a_pod() {
    let rig = Rig::built(&["cp1", "w1"], OLD);
    rig.set("");
    assert_snapshot("upgrade", &rig.kprov("plan").exits(0).stdout);
    eventually("pods can be made", || rig.kubectl("get serviceaccounts").contains("default"));
    for pod in ["held", "free"] {
        rig.kubectl(&format!(r#"run {pod} --image none --overrides '{{"spec": {{"nodeName": "w1"}}}}'"#));
    }
    let running = r#"{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}"#;
    rig.kubectl(&format!("patch pod held --subresource status -p '{running}'"));
    let state = || {
        rig.kubectl("get pods,nodes -o jsonpath='{range .items[*]}{.metadata.name}{.metadata.deletionTimestamp}{.spec.unschedulable} {end}'")
    };

    // With no check ignored, kubeadm refuses a cluster whose CoreDNS it does not know.
    rig.wrap(
        "cp1",
        "kubeadm",
        r#"[ "$1" != upgrade ] || set -- "$1" "$2" "$3"; exec /usr/local/bin/kubeadm "$@""#,
    );
    let refused = rig.kprov("apply --yes --delete-unmanaged-pods").exits(1);
    let refused =
        refused.says("CoreDNSUnsupportedPlugins").says("preflight.kubeadm_ignore").omits("draining");
    refused
        .says("Failed after: ")
        .omits("Done")
        .says("Next: kprov apply inventory.toml --delete-unmanaged-pods\n");
    assert_eq!(state(), "free held cp1 w1");

    rig.set(OLD);
    rig.kubectl("create pdb strict --selector run=held --min-available 1");
    eventually("the budget is counted", || {
        rig.kubectl("get pdb strict -o jsonpath={.status.currentHealthy}") == "1"
    });
    let blocked = rig.kprov("remove w1 --yes --delete-unmanaged-pods").exits(1);
    blocked.says("the PodDisruptionBudget default/strict allows no eviction of held");
    assert_eq!(state(), "free held cp1 w1");

    rig.kubectl("delete pdb strict");
    rig.kprov("remove w1 --yes --delete-unmanaged-pods").exits(0);
}
