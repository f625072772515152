//! The running cluster, as far as an inventory can describe it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;

use serde_json::Value;

use crate::diagnostic::{Diagnostic, Result};
use crate::document::{self, items};
use crate::facts::view::Node;
use crate::facts::{ClusterView, Facts, Machine, Observation, Probe, Survey, paths};
use crate::inventory::host::ContainerRuntime;
use crate::inventory::{Host, Inventory, Target};
use crate::kubeadm::static_pod;
use crate::resource::containerd::DUMP;
use crate::resource::crio;
use crate::shell::Script;

pub const EXTRA_FLAGS: &str = "/etc/default/kubelet";

const KUBELET: &str = r#"pid=$(systemctl show -p MainPID --value kubelet); [ "${pid:-0}" != 0 ]"#;

pub struct LiveHost {
    /// As the operator's inventory has it, and as the cluster does.
    pub listed_as: String,
    pub name: String,
    pub address: IpAddr,
    pub facts: Facts,
    pub seen: Observation,
}

pub struct LiveCluster {
    pub view: Rc<ClusterView>,
    /// Those that belong to the cluster, the lead first.
    pub hosts: Vec<LiveHost>,
    /// kubeadm's stored ClusterConfiguration.
    pub stored: Value,
    pub services: Value,
}

impl LiveHost {
    pub fn probe(machine: Machine) -> Probe {
        let kubelet = |then| Script::new(KUBELET).then(Script::new(then));
        Probe::paths([paths::MANIFESTS, EXTRA_FLAGS])
            .command("flags", kubelet(r#"tr '\0' '\n' <"/proc/$pid/cmdline""#))
            .command("config", kubelet(r#"cat "$(tr '\0' ' ' <"/proc/$pid/cmdline" | sed -n 's/.* --config[= ]\([^ ]*\).*/\1/p')""#))
            .command("swap", Script::new("[ ! -e /proc/swaps ] || tail -n +2 /proc/swaps"))
            .command("services", machine.kubectl().then("kube get services -o json"))
            .command(DUMP, Script::new(DUMP))
            .and(crio::sandbox_probe(machine))
            .and(super::programs::probe())
            .and(super::registries::probe())
    }

    pub fn is_control_plane(&self) -> bool {
        self.facts.seen.has(paths::API_SERVER_MANIFEST)
    }

    pub fn is_node(&self) -> bool {
        self.facts.has.kubelet_conf
    }

    /// Each as one word, `--name=value` or `--name`.
    pub fn kubelet_flags(&self) -> Result<Vec<String>> {
        let mut flags: Vec<String> = Vec::new();
        for word in self.of_kubelet("flags")?.lines().skip_while(|word| !word.starts_with('-')) {
            match flags.last_mut() {
                Some(flag) if !word.starts_with('-') => *flag += &format!("={word}"),
                _ => flags.push(word.into()),
            }
        }
        Ok(flags)
    }

    pub fn kubelet_config(&self) -> Result<Value> {
        let config =
            document::from_manifest(&self.of_kubelet("config")?, "the kubelet's configuration")?.pop();
        config.filter(Value::is_object).ok_or_else(|| self.lacks_kubelet())
    }

    fn of_kubelet(&self, command: &str) -> Result<String> {
        self.seen.printed(command).map_err(|_| self.lacks_kubelet())
    }

    fn lacks_kubelet(&self) -> Diagnostic {
        let error = Diagnostic::new("the kubelet does not run, or has no configuration file");
        error.hint("fix the node first").on(&self.listed_as)
    }

    pub fn manifest(&self, pod: Target) -> Value {
        static_pod::manifest_in(pod, &self.seen)
    }

    pub fn runtime(&self, node: Node) -> Result<ContainerRuntime> {
        match node.runtime() {
            Some("containerd") | None => Ok(ContainerRuntime::Containerd),
            Some("cri-o") => Ok(ContainerRuntime::CriO),
            Some(other) => {
                Err(Diagnostic::new(format!("the node's runtime is {other}, which kprov does not manage"))
                    .hint("move the node to containerd first; docs/adopting.md has the steps")
                    .on(&self.listed_as))
            }
        }
    }
}

impl LiveCluster {
    /// `seen` is what `LiveHost::probe` saw on each host that has Kubernetes or etcd on it.
    pub fn new(survey: &Survey, mut seen: BTreeMap<&str, Observation>) -> Result<Self> {
        let down = || {
            Diagnostic::new("the API does not answer on any control plane")
                .hint("only a running cluster can be adopted")
        };
        let (view, mut hosts) = (survey.view.clone().ok_or_else(down)?, Vec::new());
        for machine in survey.machines() {
            let Some(seen) = seen.remove(machine.name()) else { continue };
            let is_own = |address: &IpAddr| machine.facts.interface_at(*address).is_some();
            let node = view.nodes().find(|node| node.addresses().iter().any(is_own));
            let is_other_cluster = machine.facts.seen.text(paths::CA).trim() != view.ca.trim();
            if machine.facts.has.kubelet_conf && (node.is_none() || is_other_cluster) {
                let error = Diagnostic::new(format!("the host is no node of {}'s cluster", survey.lead.name));
                return Err(error.hint("take it out of the inventory").on(machine.name()));
            }
            let host = LiveHost {
                listed_as: machine.name().into(),
                name: node.map_or(machine.name(), Node::name).into(),
                address: node.and_then(|node| node.addresses().first().copied()).unwrap_or(machine.address()),
                facts: machine.facts.clone(),
                seen,
            };
            hosts.insert(if machine.is_lead() { 0 } else { hosts.len() }, host);
        }
        let is_plane = |node: &Node| node.is_control_plane();
        if let Some(absent) =
            view.nodes().filter(is_plane).find(|node| hosts.iter().all(|host| host.name != node.name()))
        {
            return Err(Diagnostic::new(format!(
                "the control plane {} is not in the inventory",
                absent.name()
            ))
            .hint("list it"));
        }
        let stored = view.stored("kubeadm-config", "ClusterConfiguration")?;
        let (Some(lead), true) = (hosts.first(), stored.is_object()) else {
            return Err(Diagnostic::new(
                "the cluster has no ConfigMap kubeadm-config, so kubeadm did not make it",
            ));
        };
        let services = lead.seen.parsed("services")?;
        Ok(Self { view, hosts, stored, services })
    }

    pub fn nodes(&self) -> impl Iterator<Item = (&LiveHost, Node<'_>)> {
        self.hosts
            .iter()
            .filter_map(|host| Some((host, self.view.node(&host.name).filter(|_| host.is_node())?)))
    }

    pub fn service_address(&self, name: &str) -> Option<IpAddr> {
        let service = items(&self.services["items"]).find(|service| service["metadata"]["name"] == name)?;
        service["spec"]["clusterIP"].as_str()?.parse().ok()
    }

    /// The cluster as `inventory` would have it, which goes by the cluster's own names.
    pub fn survey<'a>(&self, inventory: &'a Inventory) -> Result<Survey<'a>> {
        let known =
            self.hosts.iter().filter_map(|host| Some((inventory.hosts.get(&host.name)?, &host.facts)));
        let (hosts, facts): (Vec<&Host>, _) =
            known.map(|(host, facts)| (host, (host.name.as_str(), facts.clone()))).unzip();
        let survey = Survey::new(inventory, facts, &hosts)?;
        let lead = survey.lead;
        Ok(survey.seen_through(lead, Some(self.view.clone())))
    }
}
