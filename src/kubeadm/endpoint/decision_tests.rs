//! Facts in, changes out: what each stage of the endpoint's move rewrites and restarts.

use serde_json::{Value, json};

use super::cluster::{Clients, Finish};
use super::node::{Kubeconfigs, Try};
use crate::facts::Observation;
use crate::facts::endpoint::EndpointMove;
use crate::facts::fixture::Fixture;
use crate::resource::decision_fixture::{decides, effects, listed, look, milestones, verdict, warnings};
use crate::resource::{Resource, loopback};
use crate::shell::Output;

const OLD: &str = "https://old.example:6443";
const NEW: &str = "https://new.example:6443";
const OWN: &str = "https://192.0.2.1:6443";
const LOOPBACK: &str = "https://127.0.0.1:6443";
const BALANCED: &str = "cluster.node_balancer = true";

fn cluster(settings: &str) -> Fixture {
    Fixture::with(&["cp1", "w1"], &format!("cluster.endpoint = 'new.example'\n{settings}"))
}

fn kubeconfig(server: &str) -> String {
    format!("clusters:\n- cluster:\n    server: {server}\n")
}

fn moved(settings: &str, host: &str, name: &str, server: &str) -> String {
    let mut cluster = cluster(settings);
    cluster.put(host, &format!("/etc/kubernetes/{name}.conf"), &kubeconfig(server));
    let survey = cluster.survey(&[]);
    let (machine, seen) = look(&survey, host);
    verdict(Kubeconfigs(machine).need(&seen), |change| {
        let written = change.lasting_edits().flat_map(|edit| &edit.after);
        let written = Vec::from_iter(written.map(|file| String::from_utf8_lossy(&file.bytes).into_owned()));
        let ways = [(NEW, "endpoint"), (OWN, "own server"), (&loopback::server(machine), "balancer")];
        let way = ways.iter().filter(|(server, _)| written == [kubeconfig(server)]);
        vec![listed("to the", way.map(|(_, way)| way)), listed("restarts", &change.restarts)]
    })
}

#[test]
fn a_workers_kubelet_restarts_once_for_its_new_way() {
    decides([
        (moved("", "w1", "kubelet", OLD), "to the endpoint; restarts kubelet"),
        (moved("", "w1", "kubelet", NEW), "nothing"),
        (moved("", "w1", "kubelet", LOOPBACK), "to the endpoint; restarts kubelet"),
        (moved(BALANCED, "w1", "kubelet", OLD), "to the balancer; restarts kubelet"),
        (moved(BALANCED, "w1", "kubelet", LOOPBACK), "nothing"),
    ]);
}

#[test]
fn a_control_planes_components_keep_to_its_own_api_server() {
    decides([
        (moved("", "cp1", "admin", OLD), "to the endpoint"),
        (moved("", "cp1", "super-admin", OWN), "to the endpoint"),
        (moved("", "cp1", "admin", LOOPBACK), "nothing"),
        (moved("", "cp1", "kubelet", OLD), "to the endpoint; restarts kubelet"),
        (moved("", "cp1", "kubelet", OWN), "nothing"),
        (moved("", "cp1", "scheduler", OWN), "nothing"),
        (moved("", "cp1", "scheduler", OLD), "to the own server; restarts kube-scheduler, kubelet"),
        (
            moved("", "cp1", "controller-manager", OLD),
            "to the own server; restarts kube-controller-manager, kubelet",
        ),
    ]);
}

#[test]
fn an_endpoint_that_does_not_answer_is_refused_in_the_plan_unless_the_move_has_begun() {
    let tried = |has_begun, status| {
        let (cluster, moving) = (cluster(""), EndpointMove { from: "old.example:6443".into(), has_begun });
        let survey = cluster.survey(&[]);
        let (machine, mut seen) = look(&survey, "w1");
        let attempt = Try(machine, &moving);
        let asked = attempt.probe().commands.into_iter();
        seen.outputs.extend(asked.map(|(name, _)| (name, Output { status, ..Output::default() })));
        verdict(attempt.plan(&seen), |change| milestones(change, &[(NEW, "waits")]))
    };
    decides([
        (tried(false, 0), "waits"),
        (tried(false, 1), &format!("refused: the node does not reach this cluster's API at {NEW}")),
        (tried(true, 1), "waits"),
    ]);
}

fn map(name: &str, data: Value) -> Value {
    json!({"kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

/// `proxy` has the server in kube-proxy's kubeconfig, and the one that its pods last restarted for.
fn clients(proxy: Option<[&str; 2]>, in_cluster_info: &str) -> String {
    let mut cluster = cluster("");
    if let Some([configured, loaded]) = proxy {
        let template = json!({"metadata": {"annotations": {"kprov/api-server": loaded}}});
        cluster.objects = vec![
            map("kube-proxy", json!({"kubeconfig.conf": kubeconfig(configured)})),
            json!({"kind": "DaemonSet", "metadata": {"name": "kube-proxy"}, "spec": {"template": template}}),
        ];
    }
    let survey = cluster.survey(&[]);
    let (lead, seen) = look(&survey, "cp1");
    let seen = seen.with_output("cluster-info", &kubeconfig(in_cluster_info));
    verdict(Clients(lead).need(&seen), |change| {
        let marks = [
            ("kubeconfig.conf", "kube-proxy"),
            ("rollout status", "waits"),
            ("cluster-info", "cluster-info"),
        ];
        [milestones(change, &marks), effects(change)].concat()
    })
}

#[test]
fn kube_proxy_restarts_once_and_a_rerun_still_waits_for_its_pods() {
    decides([
        (clients(Some([OLD, OLD]), OLD), "kube-proxy; waits; cluster-info; restarts DaemonSet/kube-proxy"),
        (clients(Some([NEW, OLD]), NEW), "waits; restarts DaemonSet/kube-proxy"),
        (clients(Some([NEW, NEW]), NEW), "waits"),
        (clients(None, OLD), "cluster-info"),
        (clients(None, NEW), "nothing"),
    ]);
}

#[test]
fn the_end_of_a_move_names_the_objects_of_others_that_have_the_old_host() {
    let finished = |from: &str, object: Option<Value>| {
        let (mut cluster, moving) = (cluster(""), EndpointMove { from: from.into(), has_begun: true });
        cluster.objects.extend(object.clone());
        let survey = cluster.survey(&[]);
        let (lead, seen) = look(&survey, "cp1");
        let seen = if object.is_some() { seen } else { Observation::default() };
        verdict(Finish(lead, &moving).need(&seen), |change| {
            vec![warnings(change, &["user-data", "ConfigMap/cilium"])]
        })
    };
    let naming = |name, host| Some(map(name, json!({"server": host})));
    decides([
        (finished("old.example:6443", naming("cilium", OLD)), "warns: user-data, ConfigMap/cilium"),
        (finished("old.example:6443", naming("cilium", "bold.example")), "warns: user-data"),
        (finished("old.example:6443", naming("kubeadm-config", OLD)), "warns: user-data"),
        (finished("new.example:8443", naming("cilium", NEW)), ""),
        (finished("old.example:6443", None), "later"),
    ]);
}
