//! `adopt --take-over` on a real API server. No pod runs: the stand-in kubelet only reports them Ready.
//!
//! `$KPROV_KUBESPRAY_ADD_ONS` names a folder with what kubespray's own templates give, and upstream's releases.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::kubespray;
use crate::rig::Rig;
use crate::support::{Ran, eventually, in_project, merged, part, run, take_offer};

/// With a tag left out, `apply` does not verify, which would need a DNS that answers.
pub const APPLY: &str = "apply --yes --skip-tags time";
pub const PRETENCE: &str = "/run/stand-in/pods-are-ready";

fn send(rig: &Rig, file: &Path, name: &str) {
    let mut command = rig.hosts("run");
    command.args(["cp1", "sh", "-c", &format!("cat >/root/{name}")]);
    run(command.stdin(fs::File::open(file).unwrap())).exits(0);
}

fn await_rollouts(rig: &Rig) {
    rig.kubectl("-n kube-system rollout status --timeout 3m deployments,daemonsets");
}

pub fn edit(rig: &Rig, settings: &str) {
    let inventory = fs::read_to_string(rig.path("inventory.toml")).unwrap();
    fs::write(rig.path("inventory.toml"), merged(&inventory, settings)).unwrap();
}

/// An adopted cluster with these objects, whose inventory takes releases from `releases` too.
fn adopted_with(objects: &Path, releases: &Path) -> Rig {
    let rig = kubespray(&["cp1"]);
    rig.kprov("adopt --yes").exits(0);
    fs::create_dir(rig.path("sources")).unwrap();
    run(rig.outside("cp").arg("-rs").args([part("launchers/."), releases.join(".")]).arg("sources")).exits(0);
    take_offer(&rig.path(""), "all.sources.folder = 'sources'\ncluster.rollout.timeout = '60s'");
    rig.on(
        "cp1",
        &format!("touch {PRETENCE}; mkdir -p /etc/cni/net.d; echo {{}} >/etc/cni/net.d/10-rig.conflist"),
    );
    send(&rig, objects, "objects.yaml");
    eventually("the definitions have their objects", || {
        rig.try_on("cp1", "kubectl --kubeconfig /etc/kubernetes/admin.conf apply -f /root/objects.yaml")
            .status
            == 0
    });
    await_rollouts(&rig);
    rig
}

/// With no terminal it stops at the plan. The inventory that it offered is the one to go on with.
pub fn offer(rig: &Rig, parts: &str) -> Ran {
    fs::remove_file(rig.path("inventory.live.toml")).unwrap();
    let ran = rig.kprov(&format!("adopt --take-over {parts}")).exits(2).says("run again with --yes");
    println!("{}", ran.stderr);
    take_offer(&rig.path(""), "");
    ran
}

fn spec(rig: &Rig, object: &str) -> Value {
    serde_json::from_str::<Value>(&rig.kubectl(&format!("-n kube-system get {object} -o json"))).unwrap()["spec"].take()
}

fn pods(rig: &Rig, app: &str) -> String {
    let uids = rig.kubectl(&format!(
        "-n kube-system get pods -l k8s-app={app} -o jsonpath='{{.items[*].metadata.uid}}'"
    ));
    assert_ne!(uids, "");
    uids
}

fn take_over_and_upgrade_calico_and_the_cache(rig: &Rig) {
    let state = || {
        [("calico-node", "calico-node"), ("nodelocaldns", "node-local-dns")]
            .map(|(name, app)| json!([spec(rig, &format!("daemonset/{name}")), pods(rig, app)]))
    };
    let before = state();
    edit(rig, "network.plugin = 'calico'");
    rig.kprov("plan").exits(2).says("running pods would lose their network");
    edit(rig, "network.plugin = 'none'");

    offer(rig, "network,node-local-dns").says("take over the add-on calico").omits("helm");
    rig.kprov(APPLY).exits(0);

    rig.kprov("plan --exit-code").exits(0);
    assert_eq!(state(), before);

    edit(rig, "network.version = '3.31.7'\naddons.node-local-dns.version = '1.26.4'");
    rig.kprov(APPLY).exits(0);

    rig.kprov("plan --exit-code").exits(0);
    for (old, new) in before.iter().zip(state()) {
        assert_eq!(
            old[0].to_string().replace(":v3.30.6", ":v3.31.7").replace(":1.25.0", ":1.26.4"),
            new[0].to_string()
        );
        assert_ne!(old[0], new[0]);
    }
    rig.unset("/addons/calico", "in_place");
    rig.kprov("plan").exits(2).says("a second installation would fight with it");
    edit(rig, "addons.calico.in_place = true");
}

fn take_over_coredns(rig: &Rig) {
    let corefile = || rig.kubectl("-n kube-system get configmap coredns -o jsonpath={.data.Corefile}");
    let (before, deployment, service) =
        (corefile(), spec(rig, "deployment/coredns"), spec(rig, "service/coredns"));
    rig.kubectl("create service clusterip squatter --clusterip 10.233.0.10 --tcp 80");
    rig.kprov("adopt --take-over coredns").exits(2).says("default/squatter");
    rig.kubectl("delete service squatter");

    offer(rig, "coredns").says("take over CoreDNS").says("+upstreams = [\"192.0.2.53\"]").says("-image_tag");

    rig.on("cp1", &format!("echo rig.test/coredns:v1.12.1 >{PRETENCE}"));
    rig.kprov(APPLY).exits(1).says("the previous state is back");
    assert_eq!(spec(rig, "deployment/coredns"), deployment);
    rig.on("cp1", &format!(": >{PRETENCE}"));

    rig.kprov(APPLY).exits(0);

    rig.kprov("plan --exit-code").exits(0);
    assert_eq!(
        spec(rig, "deployment/coredns")["template"]["spec"]["containers"][0]["image"],
        "rig.test/coredns:v1.12.1"
    );
    assert_eq!((corefile(), spec(rig, "service/coredns")), (before, service));
    let stored =
        rig.kubectl("-n kube-system get configmap kubeadm-config -o jsonpath={.data.ClusterConfiguration}");
    assert!(!stored.contains("v1.8.4") && !stored.contains("dns:\n  disabled"), "{stored}");
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn calico_and_the_dns_cache_are_taken_over_with_no_pod_replaced_and_coredns_keeps_its_corefile() {
    let releases = tempfile::tempdir().unwrap();
    for version in ["3.30.6", "3.31.7"] {
        let folder = releases
            .path()
            .join(format!("raw.githubusercontent.com/projectcalico/calico/v{version}/manifests"));
        let object = |api: &str, kind: &str, name: &str| json!({"apiVersion": api, "kind": kind, "metadata": {"name": name, "labels": {"of": version}}});
        let objects = [
            object("rbac.authorization.k8s.io/v1", "ClusterRole", "calico-node"),
            object("v1", "ConfigMap", "calico-config"),
        ];
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("calico.yaml"), format!("{}\n---\n{}", objects[0], objects[1])).unwrap();
    }
    let rig = adopted_with(&in_project("tests/support/kubespray_add_ons.yaml"), releases.path());
    // No DNS answers here, and this way the test pod learns that at once.
    rig.on("cp1", "echo 'hosts: files' >/etc/nsswitch.conf");
    rig.kprov("verify").exits(1).says("kprov does not manage it").says("resolved and reached by name: ");
    rig.kubectl("-n kube-system scale deployment coredns --replicas 0");
    rig.kprov("doctor").exits(3).says("the cluster DNS's").says("is scaled to no pod");
    rig.kubectl("-n kube-system scale deployment coredns --replicas 1");
    await_rollouts(&rig);

    take_over_and_upgrade_calico_and_the_cache(&rig);
    take_over_coredns(&rig);

    assert_eq!(rig.kubectl("get clusterrole kprov:calico-node -o jsonpath={.metadata.labels.of}"), "3.31.7");
    assert_eq!(rig.kubectl("-n kube-system get configmap calico-config --ignore-not-found"), "");
}

fn kubesprays_own(name: &str) -> PathBuf {
    PathBuf::from(std::env::var("KPROV_KUBESPRAY_ADD_ONS").unwrap()).join(name)
}

#[test]
#[ignore = "it needs $KPROV_KUBESPRAY_ADD_ONS"]
fn kubesprays_own_calico_and_dns_are_taken_over_and_upgraded() {
    let rig = adopted_with(&kubesprays_own("calico-and-dns.yaml"), &kubesprays_own("releases"));
    let pools = || {
        rig.kubectl(
            "get ippools.crd.projectcalico.org -o jsonpath='{.items[*].metadata.uid} {.items[*].spec.cidr}'",
        )
    };
    let rights =
        || rig.kubectl("get clusterroles calico-node calico-cni-plugin -o jsonpath='{.items[*].rules}'");
    let (before, had) = (pools(), rights());

    take_over_and_upgrade_calico_and_the_cache(&rig);
    take_over_coredns(&rig);

    assert!(before.ends_with("10.233.64.0/18") && pools() == before);
    assert_eq!(rights(), had);
    let may =
        "auth can-i list tiers.crd.projectcalico.org --as system:serviceaccount:kube-system:calico-node";
    assert_eq!(rig.kubectl(may), "yes");
}

#[test]
#[ignore = "it needs $KPROV_KUBESPRAY_ADD_ONS"]
fn kubesprays_own_cilium_is_taken_over_and_upgraded_with_its_address_pool() {
    let rig = adopted_with(&in_project("tests/support/kubespray_add_ons.yaml"), &kubesprays_own("releases"));
    rig.kubectl("-n kube-system delete daemonset calico-node");
    // cilium-cli has Helm 3 built in, and leaves no Helm on the host.
    send(&rig, &part("launchers/get.helm.sh/helm-v3.15.1-linux-amd64.tar.gz"), "helm.tgz");
    send(&rig, &kubesprays_own("releases/helm.cilium.io/cilium-1.18.6.tgz"), "cilium.tgz");
    send(&rig, &kubesprays_own("cilium-values.yaml"), "values.yaml");
    let install =
        "--kubeconfig /etc/kubernetes/admin.conf -n kube-system install cilium cilium.tgz -f values.yaml";
    rig.on("cp1", &format!("cd /root; tar -xzf helm.tgz; linux-amd64/helm {install}"));
    await_rollouts(&rig);
    // Helm 3 leaves a key with no value out, and Helm 4 stores it empty.
    let settings = || {
        let data = rig.kubectl("-n kube-system get configmap cilium-config -o jsonpath={.data}");
        data.split(',').filter(|entry| !entry.ends_with(r#":"""#)).collect::<Vec<_>>().join(",")
    };
    let before = (settings(), pods(&rig, "cilium"));
    edit(&rig, "all.helm.version = '4.2.0'");

    offer(&rig, "network").says("take over the add-on cilium");
    rig.kubectl(r#"-n kube-system patch configmap cilium-config -p '{"data": {"debug": "true"}}'"#);
    rig.kprov(APPLY).exits(1).says(r#"debug from "true" to "false""#);
    rig.kubectl(r#"-n kube-system patch configmap cilium-config -p '{"data": {"debug": "false"}}'"#);
    rig.kprov(APPLY).exits(0);

    rig.kprov("plan --exit-code").exits(0);
    assert_eq!((settings(), pods(&rig, "cilium")), before);

    edit(&rig, "network.values.ipam.mode = 'kubernetes'");
    rig.kprov(APPLY).exits(1).says(r#"ipam from "cluster-pool" to "kubernetes""#);
    rig.unset("/network", "values");
    edit(&rig, "network.version = '1.20.1'");
    rig.kprov("plan").exits(2).says("one minor at a time");
    edit(&rig, "network.version = '1.19.6'");
    rig.kprov(APPLY).exits(0);

    rig.kprov("plan --exit-code").exits(0);
    assert!(spec(&rig, "daemonset/cilium").to_string().contains("cilium:v1.19.6"));
    assert!(settings().contains(r#""cluster-pool-ipv4-cidr":"10.233.64.0/18""#));
}
