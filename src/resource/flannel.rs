//! Flannel takes the interface of the default route. A node whose address is on another says so in an annotation.

use serde_json::{Map, json};

use super::{Change, Diff, Need, Resource, Restart, Step};
use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe};
use crate::inventory::network::Plugin;
use crate::shell::Script;

const ANNOTATION: &str = "flannel.alpha.coreos.com/node-public-ip";
const SUMMARY: &str = "have Flannel use the node's address";

pub struct FlannelAddress<'a>(Machine<'a>);

impl<'a> FlannelAddress<'a> {
    pub fn new(machine: Machine<'a>) -> Option<Self> {
        let inventory = machine.inventory;
        let own_values = inventory.addons.get("flannel").map(|add_on| &add_on.values);
        let files = inventory.addons.get("flannel").into_iter().flat_map(|add_on| &add_on.values_files);
        let names_interface = json!([&inventory.network.values, own_values]).to_string().contains("--iface")
            || files.into_iter().any(|file| file.text.contains("--iface"));
        let is_elsewhere =
            machine.known_addresses().any(|(ipv6, own)| own != machine.facts.default_address(ipv6));
        (inventory.network.plugin == Plugin::Flannel && is_elsewhere && !names_interface)
            .then_some(Self(machine))
    }
}

impl Resource for FlannelAddress<'_> {
    fn probe(&self) -> Probe {
        Probe::default().cluster()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (machine, mut change) = (self.0, Change::new(SUMMARY));
        let Some(node) = seen.cluster.as_ref().and_then(|view| view.node(machine.name())) else {
            return Ok(Need::later(SUMMARY, "the node to register"));
        };
        let (mut annotations, mut after) = (Map::new(), String::new());
        for address in machine.addresses() {
            let key = format!("{ANNOTATION}{}", if address.is_ipv6() { "v6" } else { "" });
            if node.annotation(&key) != Some(&address.to_string()) {
                after += &format!("annotation {key}={address}\n");
                annotations.insert(key, json!(address));
            }
        }
        if !annotations.is_empty() {
            // A pod that is there already has read the Node.
            let patch = json!({"metadata": {"annotations": annotations}});
            let annotate =
                Script::new("kube patch --type merge node").arg(machine.name()).arg("-p").arg(patch);
            let restart =
                Script::new("kube delete pods --namespace= -A --wait=false -l app=flannel --field-selector")
                    .arg(format!("spec.nodeName={}", machine.name()));
            change.then(Step::on_lead(machine.survey, annotate.then(restart)));
            change.diffs.push(Diff { subject: "the Node".into(), before: String::new(), after });
            change
                .restarts
                .extend(machine.is_provisioned().then(|| Restart::Workload("Flannel's pod".into())));
        }
        Ok(change.proven())
    }
}
