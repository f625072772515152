//! What the API's objects show: Nodes, leader leases and certificate requests.

use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::coordination::v1::Lease;

use super::commands;
use super::finding::{Finding, Part};
use crate::facts::node::UNINITIALIZED;
use crate::facts::view::Node;
use crate::facts::{ClusterView, Machine, Survey, paths};
use crate::inventory::Target;
use crate::kubeadm::version;
use crate::resource::serving_certificate;
use crate::shell::quote_if_needed;
use crate::text::{age, counted, joined};

/// The controller manager answers a kubelet's request within a second.
const PENDING_SECONDS: i64 = 120;

pub fn readiness(machine: Machine, node: Option<Node>) -> Option<Finding> {
    let restart = commands::on_host(machine, "systemctl restart kubelet");
    let Some(node) = node else {
        let finding = Finding::error(Part::Node, "its Node is not in the cluster").may_follow();
        let finding = finding.advice("a kubelet registers only as it starts");
        return Some(finding.command(commands::then_apply(machine.inventory, restart)));
    };
    let reason = node.why_not_ready()?;
    let finding = Finding::error(Part::Node, format!("NotReady: {reason}")).may_follow();
    Some(match reason.to_lowercase() {
        network if network.contains("cni") || network.contains("network") => finding
            .advice("the CNI plugin has no configuration in /etc/cni/net.d; `apply` puts back kprov's own and its add-on")
            .command(commands::apply(machine.inventory)),
        _ => finding.advice("see `journalctl -u kubelet` on the host").command(restart),
    })
}

/// A node that the cloud's controller has not initialised. That is a failure only if the inventory provides the controller.
pub fn uninitialised(machine: Machine) -> Finding {
    let (cluster, problem) =
        (&machine.inventory.cluster, "no cloud controller has initialised the node, so it gets no pods");
    match (cluster.cloud_provider, &cluster.cloud_controller) {
        (_, Some(name)) => Finding::error(Part::Workloads, problem)
            .may_follow()
            .advice(format!("see the log of the add-on {name}; it needs the cloud's credentials, and a provider_id or node name that the cloud knows")),
        (Some(_), None) => Finding::warning(Part::Workloads, problem).advice("install your cloud's controller manager"),
        (None, None) => Finding::warning(Part::Workloads, problem)
            .advice("it joined with an external cloud provider; unless a controller is to come, lift the taint")
            .command(commands::kubectl(machine.survey, &["taint", "node", machine.name(), &format!("{UNINITIALIZED}-")])),
    }
}

/// What keeps pods off a node that is Ready.
pub fn scheduling(machine: Machine, node: Node) -> Vec<Finding> {
    let pressure = |(kind, message): (&str, &str)| {
        let finding =
            Finding::warning(Part::Node, format!("the node has {kind}, so the kubelet evicts pods"));
        finding.may_follow().evidence([message]).advice("free what it lacks, or move pods to other nodes")
    };
    let is_mid_upgrade = machine.is_mid_upgrade() || machine.facts.seen.has(paths::PLAYBOOK_TURN);
    let cordon = (node.is_cordoned() && !is_mid_upgrade).then(|| {
        let finding = Finding::warning(Part::Upkeep, "the node is cordoned, so it gets no new pods");
        finding.command(commands::kubectl(machine.survey, &["uncordon", machine.name()]))
    });
    node.pressures().map(pressure).chain(cordon).collect()
}

/// The nodes that no listed host is.
pub fn strangers(survey: &Survey, view: &ClusterView) -> Vec<Finding> {
    let inventory = survey.inventory;
    let judge = |node: Node| {
        let joined_by_itself = node.group().is_some_and(|group| inventory.has_group(group));
        let problem = match (joined_by_itself, node.why_not_ready()) {
            (true, None) => return None,
            (true, Some(reason)) => {
                format!("the node {}, which joined by itself, is NotReady: {reason}", node.name())
            }
            (false, _) => format!("the node {} is in the cluster but not in the inventory", node.name()),
        };
        let remove =
            format!("{} {} --unlisted", commands::kprov(inventory, "remove"), quote_if_needed(node.name()));
        let finding = Finding::warning(Part::Node, problem);
        Some(match node.is_silent() {
            true => {
                finding.advice("its kubelet is silent; take it out if its machine is gone").command(remove)
            }
            false => finding.advice(format!("list it in the inventory, or take it out with `{remove}`")),
        })
    };
    view.nodes().filter(|node| !inventory.hosts.contains_key(node.name())).filter_map(judge).collect()
}

/// A kubelet may be three minors behind the API server, and never ahead.
pub fn skew(survey: &Survey, view: &ClusterView) -> Vec<Finding> {
    let Some(cluster) = version::of_cluster(survey) else { return Vec::new() };
    let judge = |node: Node| {
        let own = node.version().filter(|own| own.minor > cluster.minor || own.minor + 3 < cluster.minor)?;
        let problem =
            format!("the kubelet of {} is {own}, which Kubernetes {cluster} does not support", node.name());
        let advice =
            "a kubelet may be three minors older than the API server, and never newer; replace the node";
        Some(Finding::warning(Part::Upkeep, problem).advice(advice))
    };
    view.nodes().filter_map(judge).collect()
}

/// A process can be healthy and still not reach the API. `now` is by the lead's clock.
pub fn leadership(view: &ClusterView, pod: Target, now: i64) -> Option<Finding> {
    let lease = view.typed::<Lease>().find(|lease| lease.metadata.name == Some(pod.name()))?.spec?;
    let idle = now.saturating_sub(lease.renew_time?.0.as_second());
    // The holder's clock may be some way off.
    let allowed = i64::from(lease.lease_duration_seconds?) + 45;
    let finding = Finding::error(Part::Workloads, format!("no {} leads", pod.name()))
        .may_follow()
        .evidence([format!("its lease was last renewed {} ago", age(idle))])
        .advice("see its log on a control plane, in /var/log/pods");
    (idle > allowed).then_some(finding)
}

pub fn pending_requests(survey: &Survey, view: &ClusterView, now: i64) -> Vec<Finding> {
    let is_stuck = |request: &CertificateSigningRequest| {
        let made = request.metadata.creation_timestamp.as_ref().map(|time| time.0.as_second());
        serving_certificate::is_pending(request)
            && made.is_some_and(|made| now.saturating_sub(made) > PENDING_SECONDS)
    };
    let of_signer = |(signer, what): (&str, &str)| {
        let stuck = view.typed().filter(is_stuck).filter(|request| request.spec.signer_name == signer);
        let names: Vec<String> = stuck.filter_map(|request| request.metadata.name).collect();
        let problem = format!("{} for kubelets' {what} certificates pending", counted(names.len(), "CSR"));
        let finding = Finding::warning(Part::Upkeep, problem)
            .may_follow()
            .evidence([joined(names.iter().take(5), ", ")]);
        (!names.is_empty()).then_some(finding)
    };
    let serving = of_signer(("kubernetes.io/kubelet-serving", "serving")).map(|finding| {
        finding
            .advice("`apply` approves those that ask for a listed node's own names")
            .command(commands::apply(survey.inventory))
    });
    let client = of_signer(("kubernetes.io/kube-apiserver-client-kubelet", "client"))
        .map(|finding| finding.advice("see who asked with `kubectl describe csr`, and approve or deny each"));
    serving.into_iter().chain(client).collect()
}
