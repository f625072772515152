//! What a plan is made from: every task's probe, and the local files that its changes need.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};

use super::event::timed;
use super::fleet::{Fleet, observe_on};
use crate::diagnostic::{Diagnostic, Findings};
use crate::facts::{Machine, Observation, Probe};
use crate::plan::Plan;
use crate::plan::graph::Graph;
use crate::resource::Action;
use crate::resource::change::Origin;

/// What each node's probe sees, in the graph's order, at one round trip for each host.
/// A worker that cannot be probed is given up, and loses its work in the graph.
pub async fn observe(fleet: &Fleet<'_>, graph: &mut Graph<'_>, findings: &mut Findings) -> Vec<Observation> {
    let mut by_host: BTreeMap<&str, (Machine, Vec<usize>)> = BTreeMap::new();
    for (index, node) in graph.nodes.iter().enumerate() {
        if let Some((machine, _)) = node.work() {
            by_host.entry(machine.name()).or_insert((machine, Vec::new())).1.push(index);
        }
    }
    let look = async |(machine, indices): (Machine, Vec<usize>)| {
        let probes: Vec<Probe> =
            indices.iter().filter_map(|index| Some(graph.nodes[*index].work()?.1.probe())).collect();
        let observed = async { observe_on(fleet.session(machine.name())?, &probes).await };
        let observations = match timed(fleet.tell, machine.name(), "probe", observed).await {
            Ok(observations) => observations,
            Err(error) => {
                return fleet.give_up(machine, error.on(machine.name()).during("plan")).map(|()| Vec::new());
            }
        };
        let with_cluster = |(seen, probe): (Observation, Probe)| {
            let cluster = machine.survey.view.clone().filter(|_| probe.reads_cluster);
            (Observation { cluster, ..seen }, probe.reads_placement)
        };
        Ok(indices.into_iter().zip(observations.into_iter().zip(probes).map(with_cluster)).collect())
    };
    let looks = stream::iter(by_host.into_values()).map(look).buffer_unordered(fleet.parallel);
    let mut seen = vec![Observation::default(); graph.nodes.len()];
    let mut draining = Vec::new();
    for observed in looks.collect::<Vec<_>>().await {
        for (index, (found, drains)) in observed.map_err(|error| findings.error(error)).unwrap_or_default() {
            seen[index] = found;
            draining.extend(drains.then_some(index));
        }
    }
    let survey = draining.first().and_then(|index| Some(graph.nodes[*index].machine?.survey));
    if let Some(survey) = survey.filter(|survey| survey.view.is_some()) {
        match timed(fleet.tell, &survey.lead.name, "list the pods", fleet.recent_placement(survey)).await {
            Ok(placement) => {
                draining.iter().for_each(|index| seen[*index].placement = Some(placement.clone()))
            }
            Err(error) => findings.error(error.during("plan")),
        }
    }
    for node in
        graph.nodes.iter_mut().filter(|node| node.machine.is_some_and(|machine| fleet.has_given_up(machine)))
    {
        node.resource = None;
    }
    seen
}

/// The error for a file that `sources.folder` or the bundle lacks.
pub fn missing_file(origin: &Origin) -> Option<Diagnostic> {
    let hint = "put the upstream release file there; the path below the folder is that of its address";
    match origin {
        Origin::Bundle(blob) => blob.clone().err(),
        Origin::Folder { file, .. } if !file.is_file() => {
            Some(Diagnostic::new(format!("{} is missing", file.display())).hint(hint))
        }
        _ => None,
    }
}

/// Names, before any change, the files that a host needs and cannot be given.
pub fn check_local_files(plan: &Plan, findings: &mut Findings) {
    for (task, machine, change) in plan.changes() {
        for step in &change.steps {
            let Action::Fetch { origin, .. } = &step.action else { continue };
            missing_file(origin)
                .into_iter()
                .for_each(|error| findings.error(error.on(machine.name()).during(&task.name)));
        }
    }
}
