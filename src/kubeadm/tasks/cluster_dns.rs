//! CoreDNS's settings, and a Service at the inventory's DNS address.

use serde_json::{Value, json};

use super::stored;
use crate::diagnostic::Result;
use crate::document::to_sorted_yaml;
use crate::facts::{ClusterView, Machine, Observation, Probe};
use crate::kubeadm::corefile::{Settings, edit};
use crate::kubeadm::dns_pods;
use crate::resource::{Change, Diff, Need, Resource, Restart};
use crate::shell::Script;

const RECORD: &str = "corefile";
const COREFILE: stored::Place = ("coredns", "Corefile");
const KUBEADM_REPLICAS: u16 = 2;
const SERVICE: &str = "coredns";

pub struct ClusterDns<'a>(pub Machine<'a>);

impl ClusterDns<'_> {
    fn settings(&self) -> Settings {
        Settings::of(&self.0.inventory.cluster.coredns)
    }

    fn scale(&self, view: &ClusterView, replicas: u16, change: &mut Change) {
        let live = view.object("Deployment", "coredns").map(|deployment| &deployment["spec"]["replicas"]);
        if let Some(live) = live.filter(|live| **live != replicas) {
            change.then(
                self.0.kubectl().then(Script::new("kube scale Deployment/coredns --replicas").arg(replicas)),
            );
            let (before, after) = (format!("{live}\n"), format!("{replicas}\n"));
            change.diffs.push(Diff { subject: "CoreDNS's replicas".into(), before, after });
        }
    }

    fn place_pods(
        &self,
        view: &ClusterView,
        [previous, wanted]: [&Value; 2],
        change: &mut Change,
    ) -> Result<()> {
        let Some(deployment) = view.object("Deployment", "coredns") else { return Ok(()) };
        let live = dns_pods::of(deployment);
        let next = dns_pods::reconcile(&live, previous, wanted);
        if let Some(patch) = dns_pods::patch(deployment, &next) {
            change.then(self.0.kubectl().then(Script::new("kube patch Deployment/coredns -p").arg(patch)));
            change.restarts = vec![Restart::Workload("Deployment/coredns".into())];
            let (before, after) = (to_sorted_yaml(&live)?, to_sorted_yaml(&next)?);
            change.diffs.push(Diff { subject: "CoreDNS's pods".into(), before, after });
        }
        Ok(())
    }

    fn configure(&self, view: &ClusterView, change: &mut Change) -> Result<()> {
        let (machine, wanted) = (self.0, self.settings());
        let previous: Settings = serde_json::from_value(stored::record(view, RECORD)?).unwrap_or_default();
        let before = view.entry(COREFILE.0, COREFILE.1);
        let Some(before) = before.filter(|_| wanted != Settings::default() || previous != wanted) else {
            return Ok(());
        };
        let after = edit(before, &previous, &wanted)?;
        if !after.split_whitespace().eq(before.split_whitespace()) {
            let restart = Script::new("kube rollout restart Deployment/coredns");
            change.then(machine.kubectl().then(stored::set_key(COREFILE, &after)).then(restart));
            change.restarts.push(Restart::Workload("Deployment/coredns".into()));
            change.diffs.push(Diff { subject: "the Corefile".into(), before: before.into(), after });
        }
        self.place_pods(view, [&previous.pods, &wanted.pods], change)?;
        if let Some(replicas) = wanted.replicas.or(previous.replicas.map(|_| KUBEADM_REPLICAS)) {
            self.scale(view, replicas, change);
        }
        stored::keep_records(machine, view, &[(RECORD, json!(wanted))], change)
    }
}

impl Resource for ClusterDns<'_> {
    fn probe(&self) -> Probe {
        let addresses = Script::new("kube get services -o jsonpath='{.items[*].spec.clusterIP}'");
        let probe = Probe::default().cluster();
        if self.0.inventory.network.own_dns_address().is_some() {
            probe.command("addresses", self.0.kubectl().then(addresses))
        } else {
            probe
        }
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let mut change = Change::new("configure the cluster's DNS");
        let Some(view) = &seen.cluster else {
            let is_plain = self.settings() == Settings::default()
                && self.0.inventory.network.own_dns_address().is_none();
            return Ok(if is_plain { Need::Nothing } else { Need::once_api_answers(change.summary) });
        };
        if let Some(address) = self.0.inventory.network.own_dns_address()
            && seen
                .printed_or("addresses", "cannot list the Services")?
                .split(' ')
                .all(|one| one != address.to_string())
        {
            let ports = ["UDP", "TCP"]
                .map(|protocol| json!({"name": protocol.to_lowercase(), "port": 53, "protocol": protocol}));
            let spec = json!({"clusterIP": address, "selector": {"k8s-app": "kube-dns"}, "ports": ports});
            let service =
                json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": SERVICE}, "spec": spec});
            let create = Script::new(r#"printf %s "$service" | kube create -f -"#).with("service", service);
            change.then(self.0.kubectl().then(create));
            change.diffs.push(Diff {
                subject: format!("the Service {SERVICE}"),
                before: String::new(),
                after: format!("{address}\n"),
            });
        }
        self.configure(view, &mut change)?;
        Ok(change.proven())
    }
}
