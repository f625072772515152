//! What a plan is made from: every task's probe, and the local files that its changes need.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};

use super::fleet::{Fleet, observe_on};
use crate::diagnostic::{Diagnostic, Findings};
use crate::facts::probe::{Observation, Probe};
use crate::plan::Plan;
use crate::plan::graph::Graph;
use crate::resource::change::{Action, Origin};

/// What each node's probe sees, in the graph's order, at one round trip for each host.
pub async fn observe(fleet: &Fleet<'_>, graph: &Graph<'_>, findings: &mut Findings) -> Vec<Observation> {
    let mut by_host: BTreeMap<&str, (Vec<usize>, Vec<Probe>)> = BTreeMap::new();
    let mut seen = vec![Observation::default(); graph.nodes.len()];
    for (index, node) in graph.nodes.iter().enumerate() {
        let Some((site, resource)) = node.work() else { continue };
        let probe = resource.probe();
        seen[index].cluster = site.survey.view.clone().filter(|_| probe.reads_cluster);
        let (indices, probes) = by_host.entry(site.name()).or_default();
        indices.push(index);
        probes.push(probe);
    }
    let looks = stream::iter(&by_host).map(|(host, (indices, probes))| async move {
        let observed = async { observe_on(fleet.session(host)?, probes).await };
        (indices, observed.await.map_err(|error| error.on(host).during("plan")))
    });
    for (indices, observed) in looks.buffer_unordered(fleet.parallel).collect::<Vec<_>>().await {
        let observations = observed.map_err(|error| findings.error(error)).unwrap_or_default();
        for (index, observation) in indices.iter().zip(observations) {
            seen[*index] = Observation { cluster: seen[*index].cluster.take(), ..observation };
        }
    }
    seen
}

/// Names, before any change, the files that a host needs and its `sources.folder` or the bundle lacks.
pub fn check_local_files(plan: &Plan, findings: &mut Findings) {
    for (node, need) in plan.work() {
        for step in need.change().into_iter().flat_map(|change| &change.steps) {
            let error = match &step.action {
Action::Fetch { origin: Origin::Bundle(Err(error)), .. } => error.clone(),
Action::Fetch { origin: Origin::Folder { file, .. }, .. } if !file.is_file() => {
Diagnostic::new(format!("{} is missing", file.display())).hint("put the makers' release file there; the path below the folder is that of its address")
}
_ => continue,
};
            findings.error(error.on(node.site.map_or("", |site| site.name())).during(&node.task.name));
        }
    }
}
