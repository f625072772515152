//! A firewall of plain iptables rules that shuts the cluster out. kprov opens only firewalld and ufw.

use super::fail;
use crate::diagnostic::Findings;
use crate::facts::Machine;
use crate::inventory::host::Check;
use crate::text::joined;

/// Whether a rule may let another host's new TCP connection in. One that cannot be judged may.
fn may_admit(rule: &str, port: u16) -> bool {
    let words: Vec<&str> = rule.split(' ').collect();
    let value = |names: &[&str]| words.windows(2).find(|pair| names.contains(&pair[0])).map(|pair| pair[1]);
    let covers = |range: &str| {
        let (low, high) = range.split_once(':').unwrap_or((range, range));
        (low.parse().unwrap_or(0)..=high.parse().unwrap_or(u16::MAX)).contains(&port)
    };
    let fits = value(&["-i"]) != Some("lo")
        && value(&["-p"]).is_none_or(|protocol| ["tcp", "6", "all"].contains(&protocol))
        && value(&["--state", "--ctstate"]).is_none_or(|states| states.contains("NEW"))
        && value(&["--dport", "--dports"]).is_none_or(|ranges| ranges.split(',').any(covers));
    let lets_in = value(&["-j", "-g"]).is_some_and(|target| !["DROP", "REJECT", "LOG"].contains(&target));
    lets_in && (fits || words.contains(&"!"))
}

/// What refuses the port, in a chain that is given as its policy and then its rules.
fn obstacle(chain: &[&str], port: u16) -> Option<String> {
    let (policy, rules) = chain.split_first()?;
    for rule in rules {
        if rule.starts_with("-j REJECT") || rule.starts_with("-j DROP") {
            return Some(format!("the rule `-A INPUT {rule}`"));
        } else if may_admit(rule, port) {
            return None;
        }
    }
    policy.starts_with("DROP").then(|| "the policy DROP of the chain INPUT".into())
}

pub fn check(machine: Machine, findings: &mut Findings) {
    let facts = machine.facts;
    if facts.is_node() || facts.has.firewalld || facts.has.ufw || !machine.host.firewall.manage {
        return;
    }
    let of_family = facts.input_chain.iter().filter(|(ipv6, _)| *ipv6 == machine.address().is_ipv6());
    let chain: Vec<&str> = of_family.map(|(_, rule)| rule.as_str()).collect();
    let needed = [
        (machine.host.is_control_plane(), machine.inventory.cluster.api_port()),
        (machine.holds_etcd() && machine.inventory.etcd_members().count() > 1, 2380),
        (!machine.host.is_dedicated_etcd(), 10250),
    ];
    let ports = needed.into_iter().filter_map(|(is_needed, port)| is_needed.then_some(port));
    let closed: Vec<(u16, String)> = ports.filter_map(|port| Some((port, obstacle(&chain, port)?))).collect();
    if let Some((_, cause)) = closed.first() {
        let ports = joined(closed.iter().map(|(port, _)| port), ", ");
        let message = format!("iptables shuts the cluster out of port {ports}, by {cause}");
        let remedy =
            "accept the other hosts and the pod CIDRs ahead of it, also in the rules that are loaded at boot";
        fail(machine, Check::Firewall, message, remedy, findings);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_closed_only_if_no_rule_before_the_last_word_could_admit_it() {
        let usual =
            ["-m state --state RELATED,ESTABLISHED -j ACCEPT", "-p icmp -j ACCEPT", "-i lo -j ACCEPT"];
        let is_closed =
            |policy, rules: &[&str]| obstacle(&[&[policy], &usual[..], rules].concat(), 10250).is_some();
        let (ssh, reject) =
            ("-p tcp -m tcp --dport 22 -j ACCEPT", "-j REJECT --reject-with icmp-host-prohibited");

        assert!(is_closed("ACCEPT", &[ssh, reject]) && is_closed("DROP", &[ssh, "-j LOG"]));
        assert!(is_closed("ACCEPT", &[reject, "-p tcp -m tcp --dport 10250 -j ACCEPT"]));
        assert!(!is_closed("ACCEPT", &[ssh, "-s 203.0.113.9/32 -j DROP"]));
        for opening in
            ["-s 10.0.0.0/8 -j ACCEPT", "-p tcp -m multiport --dports 80,10248:10260 -j ACCEPT", "-j MINE"]
        {
            assert!(!is_closed("DROP", &[opening, reject]), "{opening}");
        }
    }
}
