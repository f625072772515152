//! NetworkPolicies that nothing enforces. The API takes them all the same, so nobody would notice.

use super::finding::{Finding, Part};
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Machine;
use crate::inventory::network::Plugin;
use crate::shell::Script;
use crate::text::counted;

const UNENFORCED: &str = "unenforced policies";
/// Prints the policies, unless a DaemonSet has the image of a known enforcer.
const LIST: &str = r#"policies=$(kube get networkpolicies -A -o jsonpath='{range .items[*]}{.metadata.namespace}/{.metadata.name} {end}')
[ -n "$policies" ] || exit 0
images=$(kube get daemonsets -A -o jsonpath='{.items[*].spec.template.spec.containers[*].image}')
echo "$images" | grep -qE 'kube-network-policies|kube-router|calico|cilium|antrea|weave-npc' || echo "$policies""#;

pub fn probe(machine: Machine) -> Option<Probe> {
    let enforces_nothing = matches!(machine.inventory.network.plugin, Plugin::Bridge | Plugin::Flannel);
    let list = || machine.kubectl().then(Script::new(LIST)).with("seconds", 10);
    (enforces_nothing && machine.is_lead() && machine.survey.view.is_some())
        .then(|| Probe::default().command(UNENFORCED, list()))
}

pub fn unenforced(seen: &Observation) -> Option<Finding> {
    let printed = seen.printed(UNENFORCED);
    let policies: Vec<&str> = printed.split_whitespace().collect();
    let problem = format!(
        "nothing enforces NetworkPolicy, and the cluster has {}",
        counted(policies.len(), "such object")
    );
    let finding = Finding::warning(Part::Upkeep, problem).evidence(policies.iter().take(5));
    (!policies.is_empty())
        .then(|| finding.advice("add `kube-network-policies = true` under [addons], and apply"))
}
