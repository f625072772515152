//! The way from a node to the API, and the cluster that a control plane finds there.

use super::commands;
use super::finding::{Finding, Part};
use crate::facts::{Machine, Observation, Probe, Survey, identity, paths};
use crate::resource::Resource;
use crate::resource::host_names::{HOSTS, HostNames};
use crate::text::https_url;

const ENDPOINT: &str = "endpoint";
const RESTORE: &str = "bring etcd's data back with `kprov etcd restore`";
const REACH: &str =
    r#"kube --server "$server" --tls-server-name "$name" get --request-timeout 10s --raw /readyz"#;

/// A load balancer or virtual IP is asked directly, since the name would fall back on the control planes.
pub fn server(machine: Machine) -> String {
    let cluster = &machine.inventory.cluster;
    let local = (cluster.node_balancer && machine.host.is_worker()).then_some([127, 0, 0, 1].into());
    let front = cluster.virtual_ip.as_ref().map(|vip| vip.address.0).or(local);
    front.map_or(format!("https://{}", cluster.endpoint()), |address| https_url(address, cluster.api_port()))
}

fn host_names(machine: Machine) -> HostNames {
    HostNames { machine, has_joined: true, keeps_default: false }
}

pub fn probe(machine: Machine) -> Probe {
    let reach = machine.kubectl_as_kubelet().then(REACH);
    let reach = reach.with("server", server(machine)).with("name", machine.inventory.cluster.endpoint().host);
    let probe = host_names(machine).probe().command(ENDPOINT, reach);
    if machine.host.is_control_plane() { probe.and(identity::uid_probe(machine)) } else { probe }
}

pub fn endpoint(machine: Machine, seen: &Observation) -> Option<Finding> {
    let (inventory, server) = (machine.inventory, server(machine));
    if host_names(machine).lacks_endpoint(seen) {
        let problem = format!("{HOSTS} has lost the API's name, {}", inventory.cluster.endpoint().host);
        let finding = Finding::error(Part::Balancer, problem).breaks_nothing();
        let finding = finding.breaks([Part::Controllers, Part::Endpoint, Part::Node]);
        return Some(
            finding
                .advice("see what rewrote the file; `apply` also puts the name into cloud-init's template")
                .command(commands::apply(inventory)),
        );
    }
    let output = seen.outputs.get(ENDPOINT).filter(|output| !output.succeeded())?;
    let said = String::from_utf8_lossy(&output.stderr);
    let finding = Finding::error(Part::Endpoint, format!("the node cannot reach the API at {server}"));
    let advice = "see that the name resolves, and that no firewall or load balancer drops the connection";
    Some(
        finding
            .may_follow()
            .evidence(said.lines().last().map(|line| line.replace("\\n", " ")))
            .advice(advice),
    )
}

/// Read from etcd, since the API server's cache outlives lost data.
pub fn identity(machine: Machine, seen: &Observation) -> Option<Finding> {
    let recorded = machine.facts.seen.text(paths::CLUSTER_UID);
    let finding = match identity::uid_in(seen) {
        Ok(uid) if recorded.is_empty() || recorded.trim() == uid => return None,
        Ok(uid) => {
            let problem =
                format!("the API shows the cluster {uid}, and the host was part of {}", recorded.trim());
            Finding::error(Part::Identity, problem).advice(RESTORE)
        }
        Err(error) if error.quoted().contains("NotFound") => {
            Finding::error(Part::Identity, "etcd has no namespace kube-system, so it has lost its data")
                .advice(RESTORE)
        }
        Err(error) => Finding::error(Part::Identity, &error.message)
            .evidence(error.quoted().lines().last())
            .advice("see that /etc/kubernetes/admin.conf may read the cluster"),
    };
    Some(finding.may_follow())
}

pub fn down(survey: &Survey) -> Finding {
    let ask =
        survey.kubectl().then("kube get nodes --request-timeout 5s 2>&1 >/dev/null").with("seconds", 10);
    let quote = |finding: &mut Finding, said: &str| finding.add_evidence(said.lines().last());
    Finding::error(Part::Api, "the API does not answer on any control plane")
        .may_follow()
        .advice("if admin.conf is forbidden, use super-admin.conf to bind the group kubeadm:cluster-admins to cluster-admin")
        .follow_up(&survey.lead.name, ask, quote)
}
