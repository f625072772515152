//! Whatever CIDRs `check` accepts, the real kubeadm accepts.

use std::process::Command;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::project::Project;
use crate::support::{part, run};

const VERSIONS: [&str; 5] = ["1.29.4", "1.31.4", "1.32.3", "1.33.4", "1.34.3"];

fn assert_kubeadm_accepts(project: &Project, version: &str) {
    project.render("cp1").exits(0);
    let mut kubeadm = Command::new(part(&format!("kubernetes/{version}/bin/kubeadm")));
    kubeadm
        .args(["config", "validate", "--config"])
        .arg(project.path("cp1/etc/kubernetes/kprov/kubeadm.yaml"));
    let ran = run(&mut kubeadm);
    assert_eq!(ran.status, 0, "{}{}", project.read("inventory.toml"), ran.stderr);
}

/// One IP family of a cluster, by its prefix lengths.
#[derive(Clone, Debug)]
struct Family {
    ipv6: bool,
    pods: i32,
    services: i32,
    node: Option<i32>,
}

/// Most are near the limits, on either side.
fn family(ipv6: bool) -> impl Strategy<Value = Family> {
    let (pods, bits) = if ipv6 { (40..120, 128) } else { (6..29, 32) };
    (pods, 3..22, proptest::option::weighted(0.85, -1..18)).prop_map(move |(pods, services, node)| Family {
        ipv6,
        pods,
        services: bits - services,
        node: node.map(|more: i32| (pods + more).min(bits - 1)),
    })
}

/// The nodes' share arrives by one of four ways.
fn inventory(version: &str, families: &[Family], way: u8) -> String {
    let list = |of: &dyn Fn(&Family) -> String| families.iter().map(of).collect::<Vec<_>>();
    let pods = list(&|one| format!("{}/{}", if one.ipv6 { "fd00::" } else { "16.0.0.0" }, one.pods));
    let services = list(&|one| format!("{}/{}", if one.ipv6 { "fd01::" } else { "32.0.0.0" }, one.services));
    let address = if families[0].ipv6 { "2001:db8::1" } else { "192.0.2.1" };
    let mut text = format!(
        "cluster.name = 'test'\ncluster.kubernetes = '{version}'\nnetwork.service_subnets = {services:?}\n\
         hosts.cp1 = {{ address = '{address}', roles = ['control-plane'] }}\n"
    );
    text += &match way {
        3 => format!(
            "network.pod_subnets = {:?}\nall.patches = [{{ target = 'kubeadm-cluster', merge.networking.podSubnet = '{}' }}]\n",
            list(&|one| if one.ipv6 { "fd00::/56" } else { "16.0.0.0/16" }.into()),
            pods.join(",")
        ),
        _ => format!("network.pod_subnets = {pods:?}\n"),
    };
    for (index, one) in families.iter().enumerate() {
        let key = match (way, one.ipv6) {
            (0, false) => "network.node_prefix",
            (0, true) => "network.node_prefix_ipv6",
            (1, _) if index == 0 => "cluster.controller_manager.args.node-cidr-mask-size",
            (_, false) => "cluster.controller_manager.args.node-cidr-mask-size-ipv4",
            (_, true) => "cluster.controller_manager.args.node-cidr-mask-size-ipv6",
        };
        text.extend(one.node.map(|bits| format!("{key} = {bits}\n")));
    }
    text
}

#[test]
fn kubeadm_accepts_the_cidrs_that_check_accepts_in_every_family_and_version() {
    let orders = prop::sample::select(vec![vec![0], vec![1], vec![0, 1], vec![1, 0]]);
    let cases = (prop::sample::select(&VERSIONS[..]), family(false), family(true), orders, 0..6_u8);
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() });
    let mut verdicts = [0, 0];

    for _ in 0..120 {
        let (version, ipv4, ipv6, order, way) = cases.new_tree(&mut runner).unwrap().current();
        let families: Vec<Family> =
            order.iter().map(|index: &usize| [&ipv4, &ipv6][*index].clone()).collect();
        let project = Project::exactly(inventory(version, &families, way.saturating_sub(2)));
        let is_accepted = project.kprov("check").status == 0;
        verdicts[usize::from(is_accepted)] += 1;
        if is_accepted {
            assert_kubeadm_accepts(&project, version);
        }
    }

    assert!(verdicts.iter().all(|count| *count >= 25), "{verdicts:?}");
}

#[test]
fn a_pod_cidr_may_be_smaller_or_far_larger_than_a_standard_nodes_share() {
    for (ipv6, pods, node) in [(false, 26, 28), (false, 7, 22), (true, 100, 112), (true, 40, 56)] {
        let family = Family { ipv6, pods, services: if ipv6 { 112 } else { 16 }, node: Some(node) };

        assert_kubeadm_accepts(&Project::exactly(inventory("1.34.3", &[family], 0)), "1.34.3");
    }
}

#[test]
fn a_size_that_the_controller_manager_refuses_is_refused_at_its_flag() {
    for settings in [
        "cluster.controller_manager.args.node-cidr-mask-size-ipv6 = 64",
        "cluster.controller_manager.args.node-cidr-mask-size-ipv4 = 26\nnetwork.node_prefix = 26",
        "cluster.controller_manager.args.node-cidr-mask-size = 15",
    ] {
        let project = Project::with(settings);

        project.kprov("check").exits(2).says(&project.place_of("node-cidr-mask-size"));
    }
}

#[test]
fn an_address_that_kubeadm_refuses_for_an_api_server_is_refused() {
    for address in ["169.254.0.7", "0.0.0.0", "224.0.0.9"] {
        Project::with(&format!("hosts.cp1.address = '{address}'"))
            .kprov("check")
            .exits(2)
            .says("kubeadm refuses");
    }
}
