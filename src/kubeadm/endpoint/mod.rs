//! Moving a live cluster to another endpoint. The old way works until the last client has left it.

mod cluster;
#[cfg(test)]
mod decision_tests;
mod node;
pub mod vacancy;

use serde::Deserialize;

use super::version;
use crate::diagnostic::{Diagnostic, Findings, Result};
use crate::facts::{Machine, Survey};
use crate::resource::{Resource, loopback};
use crate::text::joined;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Try,
    Node,
    Cluster,
    Finish,
}

impl Stage {
    pub fn on<'a>(self, machine: Machine<'a>) -> Result<Option<Box<dyn Resource + 'a>>> {
        let Some(moving) = machine.survey.endpoint_move()? else { return Ok(None) };
        Ok(Some(match self {
            Self::Try => Box::new(node::Try(machine, moving)),
            Self::Node => Box::new(node::Kubeconfigs(machine)),
            Self::Cluster => Box::new(cluster::Clients(machine)),
            Self::Finish => Box::new(cluster::Finish(machine, moving)),
        }))
    }
}

fn endpoint_url(machine: Machine) -> String {
    format!("https://{}", machine.inventory.cluster.endpoint())
}

/// Where kube-proxy and a worker's kubelet find the API.
fn node_url(machine: Machine) -> String {
    if machine.inventory.cluster.uses_loopback() { loopback::server(machine) } else { endpoint_url(machine) }
}

/// A move is one run over every node, so that none is left on a way that ends.
pub fn check(survey: &Survey, is_partial: bool, findings: &mut Findings) {
    let moving = match survey.endpoint_move() {
        Ok(Some(moving)) => moving,
        Ok(None) => return,
        Err(error) => return findings.error(error),
    };
    let (inventory, cluster) = (survey.inventory, &survey.inventory.cluster);
    let mut refuse = |problem: String, hint: &str| {
        let message =
            format!("the endpoint is to move from {} to {}, and {problem}", moving.from, cluster.endpoint());
        findings.error(Diagnostic::new(message).hint(hint).at(inventory.locate(&["cluster", "endpoint"])));
    };
    let nodes = survey.nodes().map(|node| node.name());
    let (listed, unlisted): (Vec<&str>, Vec<&str>) =
        nodes.partition(|name| inventory.hosts.contains_key(*name));
    let left_out = joined(listed.iter().filter(|name| !survey.selected.contains(**name)), ", ");
    let new = survey.selected_machines().filter(|machine| !machine.facts.is_node());
    let new = joined(new.map(|machine| machine.name()), ", ");
    if is_partial {
        refuse("that needs every task".into(), "apply with no --tags or --skip-tags");
    } else if !left_out.is_empty() {
        refuse(
            format!("the run does not reach {left_out}"),
            "apply to every node, or `kprov remove` one that is gone",
        );
    } else if !new.is_empty() {
        refuse(
            format!("{new} would join meanwhile"),
            "move first, with a --limit that leaves the new hosts out",
        );
    } else if survey.machines().any(version::is_upgrading) {
        refuse(
            "Kubernetes is to be upgraded".into(),
            "put one of the two edits back, and make it afterwards",
        );
    } else if !unlisted.is_empty() && (cluster.endpoint.is_none() || cluster.uses_loopback()) {
        let problem =
            format!("kube-proxy would lose the API on {}, which the inventory lacks", unlisted.join(", "));
        refuse(
            problem,
            "list those nodes, take them out with `kprov remove --unlisted`, or move to a name in DNS",
        );
    } else if !unlisted.is_empty() {
        let warning =
            Diagnostic::new(format!("the kubelets of {} stay on {}", unlisted.join(", "), moving.from));
        findings.warn(
            warning.hint("keep that endpoint working until those nodes are replaced, with new user-data"),
        );
    }
}
