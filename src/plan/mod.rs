//! What a run would do, worked out from what the probes saw. Nothing here reaches a host.

pub mod consent;
pub mod diff;
pub mod disruption;
pub mod edits;
pub mod graph;
pub mod review;
pub mod saved;
pub mod slots;
pub mod waves;

use std::collections::{BTreeMap, HashMap};

use self::consent::Foreseen;
use self::graph::{Graph, Vertex};
use crate::diagnostic::{Diagnostic, Findings};
use crate::facts::probe::File;
use crate::facts::{Machine, Observation, Survey};
use crate::playbook::Task;
use crate::resource::{Cause, Change, Need};

pub struct Plan<'a> {
    pub graph: &'a Graph<'a>,
    /// What each node's probe saw, and what follows from it. Both are in the graph's order.
    pub seen: Vec<Observation>,
    pub needs: Vec<Need>,
}

impl<'a> Plan<'a> {
    /// Each task is shown the files as the earlier ones will leave them.
    pub fn new(graph: &'a Graph<'a>, seen: Vec<Observation>, findings: &mut Findings) -> Self {
        let mut written: HashMap<&str, BTreeMap<String, Option<File>>> = HashMap::new();
        let mut busy: HashMap<&str, Vec<&str>> = HashMap::new();
        let mut plan_node = |(node, seen): (&Vertex<'a>, &Observation)| {
            let Some((machine, resource)) = node.work() else { return Need::Nothing };
            let written = written.entry(machine.name()).or_default();
            let mut seen = seen.clone();
            if !written.is_empty() {
                let probe = resource.probe();
                for (path, file) in written.iter().filter(|(path, _)| probe.covers(path)) {
                    if file.is_some() && !seen.has(path) {
                        seen.foreseen.insert(path.clone());
                    }
                    match file {
                        Some(file) => seen.files.insert(path.clone(), file.clone()),
                        None => seen.files.remove(path),
                    };
                }
            }
            let is_blind = machine.is_provisioned() && machine.survey.is_api_down();
            let need = match is_blind.then(|| resource.need(&seen)) {
                Some(Ok(Need::Later { .. })) if resource.probe().needs_api() => Ok(Need::Unknown),
                _ => resource.plan(&seen),
            };
            let need = graph.edits.judge(node.task, machine, need).unwrap_or_else(|error| {
                findings.error(error.on(machine.name()).during(&node.task.name));
                Need::Nothing
            });
            let earlier = busy.entry(machine.name()).or_default();
            let need = match (&need, resource.may_run(earlier)) {
                (Need::Nothing, Some(summary)) if !earlier.is_empty() => {
                    Need::later(summary, "the tasks before it")
                }
                _ => need,
            };
            earlier.extend(need.is_work().then_some(node.task.name.as_str()));
            let edits = need.change().into_iter().flat_map(|change| change.lasting_edits());
            written.extend(edits.map(|edit| (edit.path.clone(), edit.after.clone())));
            need
        };
        let needs = graph.nodes.iter().zip(&seen).map(&mut plan_node).collect();
        Self { graph, seen, needs }
    }

    pub fn work(&self) -> impl Iterator<Item = (&'a Vertex<'a>, &Need)> {
        self.graph.nodes.iter().zip(&self.needs).filter(|(_, need)| need.is_work())
    }

    /// `None` if it is for no host.
    pub fn survey(&self) -> Option<&'a Survey<'a>> {
        self.graph.nodes.iter().find_map(|node| Some(node.machine?.survey))
    }

    /// Why its changes may not be made as things are.
    pub fn blockers(&self) -> impl Iterator<Item = Diagnostic> {
        self.changes()
            .flat_map(|(task, _, change)| change.blockers.iter().map(|one| one.clone().during(&task.name)))
    }

    pub fn unknown_tasks(&self) -> Vec<String> {
        let unknown =
            self.graph.nodes.iter().zip(&self.needs).filter(|(_, need)| matches!(need, Need::Unknown));
        let names: indexmap::IndexSet<&String> = unknown.map(|(node, _)| &node.task.name).collect();
        names.into_iter().cloned().collect()
    }

    /// The changes that are known in full, in the graph's order.
    pub fn changes(&self) -> impl Iterator<Item = (&'a Task, Machine<'a>, &Change)> {
        self.work().filter_map(|(node, need)| Some((node.task, node.machine?, need.change()?)))
    }

    /// What the plan says of the task at `index`. The other tasks are looked at only if they matter for `change`.
    pub fn foreseen(&self, index: usize, host: &str, change: &Change) -> Foreseen<'_> {
        let (need, disrupts) = (&self.needs[index], change.drains() || !change.restarts.is_empty());
        let own = self.changes().take_while(|_| disrupts).filter(|(_, machine, _)| machine.name() == host);
        let asked = matches!(need, Need::Later { .. })
            && change.cause != Cause::Routine
            && self.changes_live_members();
        Foreseen { need, on_host: own.map(|(.., change)| change).collect(), asked }
    }

    pub fn is_empty(&self) -> bool {
        self.needs.iter().all(|need| matches!(need, Need::Nothing))
    }

    /// Whether it does more than build a cluster, finish building one or add hosts.
    pub fn changes_live_members(&self) -> bool {
        self.changes().any(|(task, machine, change)| consent::is_needed(task, machine, change))
    }
}
