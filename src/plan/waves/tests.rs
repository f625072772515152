//! Who goes beside whom, in examples and in simulated rollouts.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::facts::fixture::Fixture;
use crate::resource::eviction::tests::{budget, node, placement, pod};
use crate::text::joined;

const HOSTS: [&str; 6] = ["cp1", "cp2", "w1", "w2", "w3", "w4"];

fn waves(cluster: &Fixture, hosts: &[&str], pods: &[Value], budgets: &[Value]) -> String {
    let survey = cluster.survey(&HOSTS);
    let (waves, nodes) = (Waves::new(&survey), HOSTS.map(|name| node(name, json!({}))));
    let members =
        survey.machines().filter(|one| hosts.contains(&one.name())).map(|one| waves.member(one, true));
    let foreseen = waves.foresee(members.collect(), Some(&placement(&nodes, pods, budgets, &[])));
    joined(foreseen.iter().map(|wave| wave.join(" ")), " | ")
}

fn of_workers(settings: &str, own: [&str; 4]) -> String {
    let own = HOSTS[2..].iter().copied().zip(own).collect::<Vec<_>>();
    waves(&Fixture::with_own(&HOSTS, settings, &own), &HOSTS[2..], &[], &[])
}

#[test]
fn one_control_plane_goes_at_a_time_and_as_many_workers_as_the_rollout_allows() {
    assert_eq!(waves(&Fixture::of(&HOSTS), &HOSTS, &[], &[]), "cp1 w1 | cp2 w2 | w3 | w4");
    assert_eq!(of_workers("cluster.rollout.workers = 3", [""; 4]), "w1 w2 w3 | w4");
}

#[test]
fn a_worker_with_a_member_of_etcd_takes_the_control_planes_slot_too() {
    let cluster = Fixture::with_etcd_on(&HOSTS, &["cp1", "cp2", "w1"]);

    assert_eq!(waves(&cluster, &["cp1", "w1", "w2"], &[], &[]), "cp1 w2 | w1");
}

#[test]
fn no_worker_goes_before_or_beside_one_that_an_earlier_run_left_in_its_turn() {
    for note in [paths::TURN, paths::SETTLING] {
        let mut cluster = Fixture::with(&HOSTS, "cluster.rollout.workers = 4");
        cluster.put("w3", note, "");

        assert_eq!(waves(&cluster, &HOSTS[2..], &[], &[]), "w3 | w1 w2 w4");
    }
}

#[test]
fn groups_go_in_their_order_within_their_own_limits_and_zones_go_apart() {
    let (db, canary) = ("groups = ['db']", "groups = ['canary']");
    let [a, b] = ["a", "b"].map(|zone| format!("labels.'{ZONE}' = '{zone}'"));
    let ordered = "cluster.rollout = { workers = 4, order = ['canary', 'db'] }\ngroups = { canary = {}, db.max_unavailable = 1 }";

    assert_eq!(of_workers(ordered, ["", db, db, canary]), "w4 | w2 | w3 | w1");
    assert_eq!(of_workers("groups.db.max_unavailable = '100%'", ["", db, db, ""]), "w1 w2 w3 | w4");
    assert_eq!(
        of_workers("groups.db.max_unavailable = 3\ncluster.rollout.workers = 2", [db; 4]),
        "w1 w2 | w3 w4"
    );
    assert_eq!(of_workers("cluster.rollout.workers = 4", [&a, &b, &a, &b]), "w1 w3 | w2 w4");
}

#[test]
fn two_nodes_do_not_go_together_with_a_workloads_last_replicas_or_more_than_its_budget() {
    let cluster = Fixture::with(&HOSTS, "cluster.rollout.workers = 4");
    let web = |nodes: &[&str]| {
        Vec::from_iter(nodes.iter().map(|node| pod(&format!("web-{node}"), node, json!({}))))
    };
    let singles = [pod("one-0", "w1", json!({})), pod("other-0", "w2", json!({}))];
    let judged = |pods: &[Value], budgets: &[Value]| waves(&cluster, &HOSTS[2..], pods, budgets);

    assert_eq!(judged(&singles, &[]), "w1 w2 w3 w4");
    assert_eq!(judged(&web(&["w1", "w2"]), &[]), "w1 w3 w4 | w2");
    assert_eq!(judged(&web(&["w1", "w2", "w3"]), &[]), "w1 w2 w4 | w3");
    assert_eq!(judged(&web(&["w1", "w2", "w3"]), &[budget("web", [3, 3, 2])]), "w1 w4 | w2 | w3");
}

#[derive(Clone, Debug)]
struct Replica {
    app: usize,
    /// `None` while no node takes it.
    node: Option<usize>,
    is_ready: bool,
    /// The node whose drain made it.
    moved_from: Option<usize>,
}

/// A cluster in which the scheduler, the kubelets and the drains take their steps in any order.
struct Simulation {
    names: Vec<String>,
    replicas: Vec<Replica>,
    /// Each app's `maxUnavailable`, if it has a budget.
    budgets: Vec<Option<usize>>,
    cordoned: Vec<usize>,
}

impl Simulation {
    fn ready(&self, app: usize) -> impl Iterator<Item = &Replica> {
        self.replicas.iter().filter(move |one| one.app == app && one.is_ready)
    }

    fn counts(&self, app: usize) -> Option<[usize; 3]> {
        let expected = self.replicas.iter().filter(|one| one.app == app).count();
        Some([expected, self.ready(app).count(), expected.saturating_sub(self.budgets[app]?)])
    }

    fn placement(&self) -> Placement {
        let nodes = self.names.iter().enumerate().map(|(index, name)| {
            node(name, json!({"spec": {"unschedulable": self.cordoned.contains(&index)}}))
        });
        let pods = self.replicas.iter().enumerate().map(|(index, one)| {
            let more = if one.is_ready {
                json!({})
            } else {
                json!({"status": {"phase": "Pending", "conditions": []}})
            };
            pod(&format!("a{}-{index}", one.app), one.node.map_or("", |node| &self.names[node]), more)
        });
        let budgets =
            (0..self.budgets.len()).filter_map(|app| Some(budget(&format!("a{app}"), self.counts(app)?)));
        placement(&Vec::from_iter(nodes), &Vec::from_iter(pods), &Vec::from_iter(budgets), &[])
    }

    /// Evicts, schedules or starts the replica. Says whether it could.
    fn advance(&mut self, index: usize, dice: usize) -> bool {
        let open = Vec::from_iter((0..self.names.len()).filter(|node| !self.cordoned.contains(node)));
        let is_held =
            self.counts(self.replicas[index].app).is_some_and(|[_, healthy, desired]| healthy <= desired);
        let replica = &mut self.replicas[index];
        match replica.node {
            None if !open.is_empty() => replica.node = Some(open[dice % open.len()]),
            Some(node) if self.cordoned.contains(&node) && !(is_held && replica.is_ready) => {
                *replica = Replica { app: replica.app, node: None, is_ready: false, moved_from: Some(node) };
            }
            Some(_) if !replica.is_ready => replica.is_ready = true,
            _ => return false,
        }
        true
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(27), ..Default::default() })]

    #[test]
    fn no_rollout_breaks_a_limit_takes_the_last_replicas_with_two_nodes_or_gets_stuck(
        workers in vec((0..3usize, 0..3usize), 2..8),
        (at_once, limit, is_ordered) in (1..6usize, 1..4usize, any::<bool>()),
        apps in vec((vec(0..8usize, 1..5), proptest::option::of(1..3usize)), 0..5),
        dice in vec(0..1000usize, 64),
    ) {
        let names = Vec::from_iter((0..workers.len()).map(|index| format!("w{index}")));
        let own = Vec::from_iter(workers.iter().map(|(zone, group)| format!("labels.'{ZONE}' = 'z{}', groups = ['g{group}']", zone % 2)));
        let order = if is_ordered { "['g2', 'g0']" } else { "[]" };
        let settings = format!("cluster.rollout = {{ workers = {at_once}, order = {order} }}\ngroups = {{ g0.max_unavailable = {limit}, g1 = {{}}, g2 = {{}} }}");
        let hosts = Vec::from_iter(["cp1"].into_iter().chain(names.iter().map(String::as_str)));
        let cluster = Fixture::with_own(&hosts, &settings, &Vec::from_iter(hosts[1..].iter().copied().zip(own.iter().map(String::as_str))));
        let survey = cluster.survey(&hosts);
        let waves = Waves::new(&survey);
        let members = Vec::from_iter(survey.machines().skip(1).map(|machine| waves.member(machine, true)));
        let replicas = apps.iter().enumerate().flat_map(|(app, (nodes, _))| {
            nodes.iter().map(move |node| (app, *node))
        });
        let replicas = replicas.map(|(app, node)| Replica { app, node: Some(node % names.len()), is_ready: true, moved_from: None }).collect();
        let mut site = Simulation { names: names.clone(), replicas, budgets: apps.iter().map(|app| app.1).collect(), cordoned: Vec::new() };
        let (mut down, mut active, mut left) = (Down::default(), Vec::<(usize, Vec<usize>)>::new(), Vec::from_iter(0..names.len()));
        let mut dice = dice.into_iter().cycle().zip(0..).map(|(die, round)| die + round / 64);

        while !left.is_empty() || !active.is_empty() {
            let (now, mut has_moved) = (site.placement(), false);
            let first = left.iter().chain(active.iter().map(|(node, _)| node)).map(|node| members[*node].rank).min();
            if let Some(place) = left.iter().position(|node| Some(members[*node].rank) == first && waves.admits(&members[*node], &down, Some(&now))) {
                let node = left.remove(place);
                let apps_here = Vec::from_iter((0..apps.len()).filter(|app| site.ready(*app).any(|one| one.node == Some(node))));
                for app in apps_here.iter().filter(|app| active.iter().any(|(_, hit)| hit.contains(app))) {
                    let is_safe = |one: &Replica| one.node.is_some_and(|own| own != node && !site.cordoned.contains(&own));
                    prop_assert!(site.ready(*app).any(is_safe), "w{node} takes the last replicas of a{app}");
                }
                let group = |node: usize| [1, 2, 0][workers[node].1];
                prop_assert!(!is_ordered || left.iter().all(|later| group(*later) >= group(node)));
                prop_assert!(active.iter().all(|(other, _)| workers[*other].0 % 2 == workers[node].0 % 2));
                down.add(members[node].clone(), Some(&now));
                site.cordoned.push(node);
                active.push((node, apps_here));
                prop_assert!(active.len() <= at_once && active.iter().filter(|(node, _)| workers[*node].1 == 0).count() <= limit);
                has_moved = true;
            }
            let (start, count) = (dice.next().unwrap(), site.replicas.len());
            has_moved |= (0..count).any(|step| site.advance((start + step) % count, dice.next().unwrap()));
            // A node is upgraded and uncordoned once it is empty, and done once its moved pods are Ready.
            let is_empty = |node: &usize| site.replicas.iter().all(|one| one.node != Some(*node));
            if let Some(place) = site.cordoned.iter().position(is_empty).filter(|_| !has_moved || start % 3 == 0) {
                site.cordoned.remove(place);
                has_moved = true;
            }
            let is_settled = |node: usize| !site.cordoned.contains(&node) && site.replicas.iter().all(|one| one.is_ready || one.moved_from != Some(node));
            if let Some(place) = active.iter().position(|(node, _)| is_settled(*node)) {
                down.remove(&names[active.remove(place).0]);
                has_moved = true;
            }
            prop_assert!(has_moved, "stuck with {:?} cordoned and {:?}", site.cordoned, site.replicas);
        }
    }
}
