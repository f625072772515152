//! Pods, nodes and budgets in, a drain's findings out.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;
use crate::facts::fixture::Fixture;
use crate::text::joined;

fn merged(mut object: Value, more: Value) -> Value {
    json_patch::merge(&mut object, &more);
    object
}

pub fn node(name: &str, more: Value) -> Value {
    let status = json!({"allocatable": {"cpu": "2", "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]});
    merged(json!({"metadata": {"name": name, "labels": {"host": name}}, "status": status}), more)
}

/// A Ready pod of the StatefulSet that the start of its name gives.
pub fn pod(name: &str, node: &str, more: Value) -> Value {
    let app = name.split('-').next();
    let metadata = json!({
        "name": name, "namespace": "shop", "uid": name, "labels": {"app": app}, "creationTimestamp": "2027-01-01T00:00:00Z",
        "ownerReferences": [{"kind": "StatefulSet", "name": app, "controller": true}],
    });
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    merged(json!({"metadata": metadata, "spec": {"nodeName": node}, "status": status}), more)
}

pub fn budget(app: &str, [expected, healthy, desired]: [usize; 3]) -> Value {
    json!({
        "metadata": {"name": app, "namespace": "shop"}, "spec": {"selector": {"matchLabels": {"app": app}}},
        "status": {"expectedPods": expected, "currentHealthy": healthy, "desiredHealthy": desired, "disruptionsAllowed": healthy.saturating_sub(desired)},
    })
}

pub fn placement(nodes: &[Value], pods: &[Value], budgets: &[Value], volumes: &[Value]) -> Placement {
    fn typed<T: DeserializeOwned>(objects: &[Value]) -> Vec<T> {
        serde_json::from_value(json!(objects)).unwrap()
    }
    Placement::new(typed(nodes), typed(pods), typed(budgets), typed(volumes))
}

fn on_two_nodes(pods: &[Value], budgets: &[Value]) -> Placement {
    placement(&[node("w1", json!({})), node("w2", json!({}))], pods, budgets, &[])
}

fn of_w1(policy: &str) -> Eviction {
    Eviction::of(
        &Fixture::with(&["cp1", "w1", "w2"], &format!("all.drain = {{ {policy} }}")).survey(&[]),
        "w1",
    )
}

fn flags(eviction: &Eviction, placement: &Placement) -> String {
    joined(eviction.impact(placement).iter().flat_map(|concern| &concern.flags), "; ")
}

fn owned_by(kind: &str) -> Value {
    json!({"metadata": {"ownerReferences": [{"kind": kind, "name": "one", "controller": true}]}})
}

#[test]
fn the_impact_flags_what_a_drain_would_harm_and_nothing_else() {
    let spec = |spec| json!({"spec": spec});
    let shuns = json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "host"}]});
    for (more, flagged) in [
        (json!({}), ""),
        (owned_by("DaemonSet"), ""),
        (json!({"status": {"phase": "Succeeded"}, "metadata": {"ownerReferences": null}}), ""),
        (owned_by("ReplicaSet"), "a single replica"),
        (owned_by("Job"), "a running Job, which loses its progress (see drain.wait_for_jobs)"),
        (json!({"metadata": {"ownerReferences": null}}), "no controller makes it again"),
        (spec(json!({"volumes": [{"emptyDir": {}}]})), "its emptyDir data is lost"),
        (spec(json!({"nodeSelector": {"host": "w1"}})), "fits on no other node"),
        (spec(json!({"affinity": {"podAntiAffinity": shuns}})), "fits on no other node"),
        (spec(json!({"containers": [{"resources": {"requests": {"cpu": "2"}}}]})), ""),
        (
            spec(json!({"containers": [{"resources": {"requests": {"cpu": "2100m"}}}]})),
            "no other node has room for it",
        ),
    ] {
        let pods = [pod("web-0", "w1", more), pod("web-1", "w2", json!({}))];

        assert_eq!(flags(&of_w1(""), &on_two_nodes(&pods, &[])), flagged);
    }
}

#[test]
fn a_local_volume_and_a_taint_each_keep_a_pod_from_moving() {
    let term = json!({"matchExpressions": [{"key": "host", "operator": "In", "values": ["w1"]}]});
    let volume = json!({"metadata": {"name": "disk"}, "spec": {
        "claimRef": {"namespace": "shop", "name": "data"}, "local": {"path": "/srv"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }});
    let judged = |taints: Value, spec: Value| {
        let nodes = [node("w1", json!({})), node("w2", json!({"spec": {"taints": taints}}))];
        let pods = [pod("db-0", "w1", json!({"spec": spec})), pod("db-1", "w2", json!({}))];
        flags(&of_w1(""), &placement(&nodes, &pods, &[], std::slice::from_ref(&volume)))
    };
    let (claim, gpu) = (
        json!({"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}),
        json!([{"key": "gpu", "effect": "NoSchedule"}]),
    );

    assert_eq!(judged(json!([]), claim), "fits on no other node; has the local volume disk");
    assert_eq!(judged(gpu.clone(), json!({})), "fits on no other node");
    assert_eq!(judged(gpu, json!({"tolerations": [{"operator": "Exists"}]})), "");
}

#[test]
fn a_budget_holds_the_whole_drain_back_and_refuses_it_only_if_no_wait_could_help() {
    let (plain, pinned) = (json!({}), json!({"spec": {"nodeSelector": {"host": "w1"}}}));
    let verdict = |policy, more: &Value, budgets: &[Value]| {
        let pods =
            [pod("db-0", "w1", more.clone()), pod("db-1", "w1", more.clone()), pod("db-2", "w2", json!({}))];
        let holds = of_w1(policy).holds(&on_two_nodes(&pods, budgets));
        holds.first().map_or("drains", |hold| if hold.is_lasting { "refuses" } else { "waits" })
    };
    let (open, closed) = (budget("db", [3, 3, 2]), budget("db", [3, 3, 3]));
    let of_primary =
        merged(closed.clone(), json!({"spec": {"selector": {"matchLabels": {"role": "primary"}}}}));
    let of_operator = merged(closed.clone(), owned_by("Cluster"));
    let unready = json!({"status": {"conditions": []}});

    assert_eq!(verdict("", &plain, std::slice::from_ref(&open)), "drains");
    assert_eq!(verdict("", &plain, std::slice::from_ref(&closed)), "refuses");
    assert_eq!(verdict("skip = 'app=db'", &plain, &[closed]), "drains");
    assert_eq!(verdict("", &plain, &[budget("db", [3, 2, 2])]), "waits");
    assert_eq!(verdict("", &unready, &[budget("db", [3, 1, 1])]), "drains");
    assert_eq!(verdict("", &pinned, std::slice::from_ref(&open)), "waits");
    assert_eq!(verdict("", &plain, &[open.clone(), open]), "refuses");
    assert_eq!(verdict("", &plain, &[of_operator]), "waits");
    assert_eq!(verdict("", &owned_by("InstanceManager"), &[budget("db", [3, 3, 3])]), "drains");
    for (selector, namespace, expected) in [
        (json!({"matchLabels": null}), "shop", "refuses"),
        (
            json!({"matchLabels": null, "matchExpressions": [{"key": "app", "operator": "In", "values": ["db"]}]}),
            "shop",
            "refuses",
        ),
        (json!({"matchExpressions": [{"key": "app", "operator": "DoesNotExist"}]}), "shop", "drains"),
        (json!({"matchLabels": {"app": "web"}}), "shop", "drains"),
        (json!({}), "other", "drains"),
    ] {
        let more = json!({"metadata": {"namespace": namespace}, "spec": {"selector": selector}});
        assert_eq!(verdict("", &plain, &[merged(budget("db", [3, 3, 3]), more)]), expected);
    }
    assert_eq!(verdict("", &json!({"metadata": {"labels": {"role": "primary"}}}), &[of_primary]), "waits");
}

#[test]
fn emptydir_data_is_lost_only_with_consent_and_a_skipped_pod_keeps_it_unless_its_node_leaves() {
    let with_data = json!({"spec": {"volumes": [{"emptyDir": {}}]}});
    let cache = on_two_nodes(&[pod("cache-0", "w1", with_data.clone())], &[]);
    let job = on_two_nodes(&[pod("job-0", "w1", merged(with_data, owned_by("Job")))], &[]);

    assert_eq!(of_w1("").loss(&cache).unwrap().quoted(), "shop/cache-0\n");
    assert_eq!(of_w1("delete_local_data = true").loss(&cache), None);
    assert_eq!(of_w1("skip = 'app'").loss(&cache), None);
    assert!(of_w1("skip = 'app'").leaving().loss(&cache).is_some());
    assert!(of_w1("").loss(&job).is_some() && of_w1("wait_for_jobs = true").loss(&job).is_none());
}

#[test]
fn only_the_successors_of_pods_that_were_ready_are_waited_for() {
    let unready = json!({"status": {"conditions": []}});
    let before = [
        pod("web-0", "w1", json!({})),
        pod("web-1", "w2", unready.clone()),
        pod("bad-0", "w1", unready.clone()),
    ];
    let (eviction, later) = (of_w1(""), json!({"metadata": {"creationTimestamp": "2027-01-02T00:00:00Z"}}));
    let moved = eviction.moved(&on_two_nodes(&before, &[]), true);
    let awaited = |successors: &[(&str, bool)]| {
        let new = |(name, is_ready): &(&str, bool)| {
            pod(name, "w2", merged(later.clone(), if *is_ready { json!({}) } else { unready.clone() }))
        };
        let pods = Vec::from_iter(successors.iter().map(new).chain([before[1].clone()]));
        joined(eviction.starting(&moved, &on_two_nodes(&pods, &[])).into_iter().map(Pod::id), " ")
    };

    assert_eq!(awaited(&[("web-2", false), ("bad-1", false)]), "shop/web-2");
    assert_eq!(awaited(&[("web-2", true), ("web-3", false)]), "");
    assert_eq!(awaited(&[]), "");
}

#[test]
fn an_answer_that_is_no_list_is_not_taken_for_an_empty_node() {
    let read = |answer: &str| {
        let output = crate::shell::Output { stdout: crate::text::gzip(answer), ..Default::default() };
        crate::facts::placement::listed::<Pod>(output, "pods").map(|pods| pods.len())
    };

    for answer in ["", "{}", r#"{"kind": "Status", "code": 500}"#] {
        assert!(read(answer).is_err(), "{answer}");
    }
    assert_eq!(read(r#"{"items": []}"#), Ok(0));
}

/// For each handover, the pod that goes first, or `waits`.
fn handed_over(placement: &Placement) -> String {
    let eviction = of_w1("");
    let first = |script: Script| script.to_string().split('/').nth(6).unwrap().to_owned();
    let handovers = eviction.handovers(placement);
    joined(handovers.iter().map(|one| one.script(&eviction, placement).map_or("waits".into(), first)), " ")
}

#[test]
fn one_pod_goes_ahead_if_the_node_has_all_that_are_ready_and_nothing_else_would_keep_one_up() {
    let both = |more: Value| [pod("web-10", "w1", more.clone()), pod("web-9", "w1", more)];
    for (more, first) in [
        (json!({}), "web-9"),
        (owned_by("ReplicaSet"), "web-9"),
        (owned_by("Job"), ""),
        (owned_by("PostgresCluster"), ""),
        (json!({"spec": {"nodeSelector": {"host": "w1"}}}), ""),
        (json!({"spec": {"volumes": [{"emptyDir": {}}]}}), ""),
    ] {
        assert_eq!(handed_over(&on_two_nodes(&both(more), &[])), first);
    }
    assert_eq!(handed_over(&on_two_nodes(&both(json!({})), &[budget("web", [2, 2, 0])])), "");

    let claiming = both(json!({"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}}));
    let with = |w2: Value, mode: &str| {
        let volume =
            json!({"spec": {"claimRef": {"namespace": "shop", "name": "data"}, "accessModes": [mode]}});
        handed_over(&placement(&[node("w1", json!({})), node("w2", w2)], &claiming, &[], &[volume]))
    };
    let taints = json!([{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]);
    assert_eq!(with(json!({}), "ReadWriteOnce"), "");
    assert_eq!(with(json!({"spec": {"taints": taints}}), "ReadWriteMany"), "web-9");
    assert_eq!(with(json!({"spec": {"taints": taints, "unschedulable": true}}), "ReadWriteMany"), "");
}

#[test]
fn a_last_ready_pod_stays_for_a_replica_that_is_starting_but_not_for_a_standby_or_another_revision() {
    let beside = |node: &str, status: Value, more: Value| {
        let other =
            pod("web-1", node, merged(json!({"status": merged(json!({"conditions": []}), status)}), more));
        handed_over(&on_two_nodes(&[pod("web-0", "w1", json!({})), other], &[]))
    };
    let (pending, state) =
        (json!({"phase": "Pending"}), |state: &str| json!({"containerStatuses": [{"state": {state: {}}}]}));

    assert_eq!(beside("w2", pending.clone(), json!({})), "waits");
    assert_eq!(beside("w2", state("waiting"), json!({})), "waits");
    assert_eq!(beside("w2", state("running"), json!({})), "");
    assert_eq!(beside("", pending.clone(), json!({})), "");

    let of_revision = |hash: &str| {
        let owner = json!({"kind": "ReplicaSet", "name": format!("web-{hash}"), "controller": true});
        json!({"metadata": {"labels": {"pod-template-hash": hash}, "ownerReferences": [owner]}})
    };
    let starting = merged(of_revision("b"), json!({"status": {"phase": "Pending", "conditions": []}}));
    let pods = [pod("web-0", "w1", of_revision("a")), pod("web-1", "w2", starting)];
    assert_eq!(handed_over(&on_two_nodes(&pods, &[])), "");
}
