//! What a pod sees from each node: the Service `kubernetes`, and the cluster's DNS. Both are asked through the
//! node's own Service rules, which go stale when kube-proxy runs but is shut out of the API.

use std::net::IpAddr;

use super::expectations::Expectations;
use super::finding::{Finding, Part};
use super::{Check, Examination, Verdict, commands, workloads};
use crate::facts::{Machine, Observation, Probe, Survey};
use crate::inventory::network::Plugin;
use crate::kubeadm::phases::KubeadmAddOn;
use crate::shell::Script;
use crate::text::https_url;

const API: &str = "api-service";
const DNS: &str = "dns-service";
/// What services.sh prints on a host with no route for Service addresses, whose pods may reach them all the same.
const NO_ROUTE: &str = "no route";

/// The addresses that should answer.
#[derive(Clone, Copy, Default)]
pub struct Services {
    api: Option<IpAddr>,
    dns: Option<IpAddr>,
}

impl Services {
    pub fn expected(survey: &Survey, machines: &[Machine]) -> Self {
        let (inventory, Some(view)) = (survey.inventory, survey.view.as_deref()) else {
            return Self::default();
        };
        let expected = Expectations::new(inventory, view, machines);
        let has_dns = expected.why_not_running(KubeadmAddOn::Coredns).is_none()
            || workloads::other_dns(inventory, view).is_some();
        let api = inventory.network.api_address().filter(|_| expected.has_pod_network);
        Self { api, dns: api.and(inventory.network.dns_address()).filter(|_| has_dns) }
    }

    /// A kube-proxy that should run and does not is the finding of its DaemonSet.
    pub fn probe(self, machine: Machine) -> Probe {
        let has_rules =
            machine.facts.is_running("kube-proxy") || machine.inventory.network.plugin == Plugin::Cilium;
        let Some(api) = self.api.filter(|_| has_rules && !machine.host.is_dedicated_etcd()) else {
            return Probe::default();
        };
        let ask = |function, address: IpAddr| {
            let functions = machine.kubectl_as_kubelet().then(sh!("services"));
            functions.then(Script::new("patiently").arg(function)).with("address", address)
        };
        let probe = Probe::default().command(API, ask("ask_api", api).with("server", https_url(api, 443)));
        let name = format!("kubernetes.default.svc.{}.", machine.inventory.cluster.domain());
        self.dns.iter().fold(probe, |probe, dns| {
            probe.command(DNS, ask("ask_dns", *dns).with("name", &name).with("api", api))
        })
    }

    pub fn examine(self, machine: Machine, seen: &Observation, exam: &mut Examination) {
        let checks = [
            (API, self.api, "the Service `kubernetes`", "daemonset/kube-proxy"),
            (DNS, self.dns, "the cluster's DNS", "deployment/coredns"),
        ];
        for (name, address, what, workload) in checks {
            let Some((address, output)) = address.zip(seen.outputs.get(name)) else { continue };
            if output.text().trim() == NO_ROUTE {
                exam.checks.push(
                    Check::new(name, Verdict::Skipped, "the host has no route to Service addresses")
                        .on(machine),
                );
                continue;
            }
            let finding =
                Finding::error(Part::Services, format!("{what} at {address} does not answer on this node"))
                    .may_follow()
                    .evidence(String::from_utf8_lossy(&output.stderr).lines().last())
                    .advice("its pods may have lost the API, as after a change of keys; see their logs")
                    .command(commands::kubectl(
                        machine.survey,
                        &["-n", "kube-system", "rollout", "restart", workload],
                    ));
            let detail = format!("{what} answers");
            exam.add(name, Some(machine), &detail, Vec::from_iter((!output.succeeded()).then_some(finding)));
            // With stale rules DNS fails too, and says nothing new.
            if !output.succeeded() {
                break;
            }
        }
    }
}
