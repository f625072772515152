//! Facts in, changes out: what takes a host out of etcd and the cluster, and in which order.

use std::rc::Rc;

use serde_json::json;

use super::{Leaver, RemoveNode};
use crate::facts::etcd::tests::etcd;
use crate::facts::fixture::Fixture;
use crate::facts::view::{RECORDS, REMOVED};
use crate::facts::{Observation, unfinished};
use crate::resource::Resource;
use crate::resource::decision_fixture::{decides, look, milestones, verdict, warnings};

fn cluster(settings: &str, edit: impl Fn(&mut Fixture)) -> Fixture {
    let mut cluster = Fixture::with(&["cp1", "cp2", "cp3", "w1"], settings);
    edit(&mut cluster);
    cluster
}

fn removal(name: &str, cluster: &Fixture, api_answers: bool) -> String {
    let survey = cluster.survey(&[]);
    let leaver = Leaver::find(&survey, &etcd(&[1, 2, 3], &[1, 2, 3]), name).unwrap();
    let (lead, seen) = look(&survey, "cp1");
    let seen = if api_answers { seen } else { Observation::default() };
    let (record, mark) = (unfinished::removal_path(name), format!("{REMOVED}{name}"));
    let marks = [
        (&*record, "record"),
        (&*mark, "mark"),
        (r#"WithId("3")"#, "member 3"),
        ("kube delete node", "Node"),
    ];
    verdict(RemoveNode(lead, Rc::new(leaver)).need(&seen), |change| {
        let phrases = ["cluster.endpoint", "is not wiped", "neither drained nor wiped"];
        [milestones(change, &marks), vec![warnings(change, &phrases)]].concat()
    })
}

fn without_node(name: &str) -> impl Fn(&mut Fixture) {
    move |cluster| cluster.nodes.retain(|(node, _)| node != name)
}

fn marked(name: &str) -> impl Fn(&mut Fixture) {
    let data = json!({format!("{REMOVED}{name}"): "true"});
    move |cluster| {
        cluster.objects.push(json!({"kind": "ConfigMap", "metadata": {"name": RECORDS}, "data": data}))
    }
}

const OF_WORKER: &str = "record on cp1; record on cp2; record on cp3; mark; Node";
const OF_PLANE: &str = "record on cp1; record on cp2; mark; member 3; Node";

#[test]
fn a_leaver_is_recorded_and_marked_first_and_its_member_goes_before_its_node() {
    let whole = cluster("", |_| ());
    decides([
        (removal("w1", &whole, true), OF_WORKER),
        (removal("cp3", &whole, true), OF_PLANE),
        (removal("cp3", &whole, false), "later"),
    ]);
}

#[test]
fn a_removal_is_done_only_once_the_mark_is_there_and_the_node_and_the_member_are_gone() {
    let both = |name| {
        cluster("", |cluster| {
            without_node(name)(cluster);
            marked(name)(cluster);
        })
    };
    decides([
        (removal("w1", &both("w1"), true), "nothing"),
        (removal("w1", &cluster("", without_node("w1")), true), OF_WORKER),
        (removal("w1", &cluster("", marked("w1")), true), OF_WORKER),
        (removal("cp3", &both("cp3"), true), OF_PLANE),
    ]);
}

#[test]
fn a_leaver_that_is_not_reached_or_is_the_endpoint_is_warned_of() {
    let lost = || cluster("", |cluster| drop(cluster.facts.remove("w1")));
    let mut gone = lost();
    without_node("w1")(&mut gone);
    let endpoint = cluster("cluster.endpoint = '192.0.2.3'", |_| ());
    decides([
        (removal("w1", &lost(), true), &format!("{OF_WORKER}; warns: is not wiped")),
        (removal("w1", &gone, true), &format!("{OF_WORKER}; warns: neither drained nor wiped")),
        (removal("cp3", &endpoint, true), &format!("{OF_PLANE}; warns: cluster.endpoint")),
    ]);
}
