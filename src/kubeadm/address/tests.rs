use super::files::renumbered;
use super::*;
use crate::facts::fixture::Fixture;

/// The Node of each of the `moved` hosts is at another address than the host.
fn cluster(names: &[&str], settings: &str, moved: &[usize]) -> Fixture {
    let mut cluster = Fixture::with(names, settings);
    moved.iter().for_each(|index| cluster.nodes[*index].1 += 100);
    for (name, last) in names.iter().zip(1..) {
        let facts = cluster.facts.get_mut(*name).unwrap();
        facts.addresses = vec![("eth0".into(), format!("192.0.2.{last}/24").parse().unwrap())];
        facts.pki.shared_keys.extend([(CLUSTER_CA, vec![1]), (ETCD_CA, vec![2])]);
    }
    cluster
}

fn said(cluster: &Fixture) -> String {
    cluster.judged_by(|survey, findings| {
        check(survey, &Vec::from_iter(survey.inventory.hosts.values()), false, findings)
    })
}

#[test]
fn only_whole_addresses_are_replaced_each_within_its_family() {
    let addresses = |text: &str| Vec::from_iter(text.split(' ').map(|word| word.parse().unwrap()));
    let text = "https://10.0.0.1:6443 110.0.0.1 10.0.0.11 --ip=10.0.0.1,fd00::1 [fd00::1]:2380 fd00::11";

    assert_eq!(
        renumbered(text, &addresses("10.0.0.1 fd00::1"), &addresses("10.9.9.9 fd09::9")).unwrap(),
        "https://10.9.9.9:6443 110.0.0.1 10.0.0.11 --ip=10.9.9.9,fd09::9 [fd09::9]:2380 fd00::11"
    );
}

#[test]
fn members_of_etcd_move_only_while_the_others_have_a_quorum() {
    let three = ["cp1", "cp2", "cp3", "w1"];

    assert_eq!(said(&cluster(&three, "", &[1, 3])), "");
    assert_eq!(said(&cluster(&["cp1", "w1"], "", &[0, 1])), "");
    assert!(said(&cluster(&three, "", &[0, 1])).contains("have no quorum"));
    assert!(said(&cluster(&three[..2], "", &[0])).contains("have no quorum"));
}

#[test]
fn a_move_is_refused_to_an_address_that_is_missing_or_taken_and_away_from_the_endpoint() {
    let mut lacking = cluster(&["cp1", "w1"], "", &[1]);
    lacking.facts.get_mut("w1").unwrap().addresses.clear();
    assert!(said(&lacking).contains("the machine does not have it"));

    let mut taken = cluster(&["cp1", "w1"], "", &[1]);
    taken.nodes.push(("w9".into(), 2));
    assert!(said(&taken).contains("the node w9 has it"));

    let pinned = cluster(&["cp1"], "cluster.endpoint = '192.0.2.101:6443'", &[0]);
    assert!(said(&pinned).contains("cluster.endpoint is the old one"));

    let mut keyless = cluster(&["cp1"], "", &[0]);
    keyless.facts.get_mut("cp1").unwrap().pki.shared_keys.clear();
    assert!(said(&keyless).contains("cannot issue its certificates"));
}
