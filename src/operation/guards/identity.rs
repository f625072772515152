//! A machine is changed only after it has shown that it is the node that the inventory names.

use crate::diagnostic::Findings;
use crate::document;
use crate::facts::{Machine, Survey, paths};
use crate::preflight::refusal;

/// The name in the kubelet's certificate, or else the one that it joined with.
fn node_name(machine: Machine) -> Option<String> {
    let certified =
        machine.facts.certificates.iter().find_map(|one| one.common_name.strip_prefix("system:node:"));
    certified.map(String::from).or_else(|| {
        let joined_with = document::from_yaml(&machine.facts.seen.text(paths::KUBEADM_CONFIG), "").ok()?;
        joined_with["nodeRegistration"]["name"].as_str().map(String::from)
    })
}

/// A host that runs only etcd is no node, but kprov names it in its peer certificate. An adopted one may have any name.
fn member_name(machine: Machine) -> Option<String> {
    let name = &machine.facts.certificates.iter().find(|one| one.name() == "etcd/peer.crt")?.common_name;
    let is_adopted = machine.facts.awaits_adoption() || machine.facts.seen.has(paths::ADOPTED);
    (!is_adopted || machine.inventory.hosts.contains_key(name)).then(|| name.clone())
}

pub fn check(survey: &Survey, findings: &mut Findings) {
    for machine in survey.machines().filter(|machine| machine.facts.belongs_to_a_cluster()) {
        let is_own = |address| machine.facts.interface_at(address).is_some();
        let mut nodes = survey.nodes();
        let registered =
            || nodes.find(|node| node.addresses().into_iter().any(is_own)).map(|node| node.name().to_owned());
        let (message, hint) = match node_name(machine).or_else(|| member_name(machine)).or_else(registered) {
            Some(name) if name.eq_ignore_ascii_case(machine.name()) => continue,
            Some(name) => (
                format!("the machine that answers for {} is the node {name}", machine.name()),
                format!(
                    "correct the host's `address` or `ssh.host`, or list it as {name}; the node's name cannot change"
                ),
            ),
            None if is_own(machine.address()) => continue,
            None => (
                format!(
                    "cannot tell which node this machine is, and it does not have the address {}",
                    machine.address()
                ),
                "correct the host's `address` or `ssh.host`".into(),
            ),
        };
        findings.error(refusal(machine, message, hint));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::fixture::Fixture;

    #[test]
    fn hosts_that_are_listed_at_each_others_address_are_both_refused() {
        let mut cluster = Fixture::of(&["cp1", "w1", "w2"]);
        assert_eq!(cluster.judged_by(check), "");

        let [w1, w2] = ["w1", "w2"].map(|name| cluster.facts[name].clone());
        cluster.facts.extend([("w1".into(), w2), ("w2".into(), w1)]);

        let said = cluster.judged_by(check);
        assert!(said.contains("for w1 is the node w2") && said.contains("for w2 is the node w1"), "{said}");
    }

    #[test]
    fn a_node_that_has_lost_its_name_is_known_by_its_address_or_refused() {
        let mut cluster = Fixture::of(&["cp1", "w1"]);
        cluster.put("w1", paths::KUBEADM_CONFIG, "");
        let mut judged_at = |address: &str| {
            cluster.facts.get_mut("w1").unwrap().addresses = vec![("eth0".into(), address.parse().unwrap())];
            cluster.judged_by(check)
        };

        assert_eq!(judged_at("192.0.2.2/24"), "");
        assert!(judged_at("192.0.2.1/24").contains("is the node cp1"));
        assert!(judged_at("192.0.2.9/24").contains("cannot tell"));
    }
}
