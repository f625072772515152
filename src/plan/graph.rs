//! The task graph: a node for each task and host, in an order in which they could run one by one.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::edits::Edits;
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::{Machine, Survey};
use crate::kubeadm::encryption::Encryption;
use crate::playbook::{Task, boxed};
use crate::resource::{Refused, Resource};

pub struct Vertex<'a> {
    pub task: &'a Task,
    /// A hub has none. It stands for a task on every host, so that edges grow with hosts and not with their square.
    pub machine: Option<Machine<'a>>,
    /// `None` for a vertex that only orders others.
    pub resource: Option<Box<dyn Resource + 'a>>,
    pub after: Vec<usize>,
    /// A hub that stops at the failure of any host that had work to do, even a worker's.
    pub is_barrier: bool,
}

impl<'a> Vertex<'a> {
    pub fn work(&self) -> Option<(Machine<'a>, &(dyn Resource + 'a))> {
        Some((self.machine?, self.resource.as_deref()?))
    }

    /// Whether a failure of `earlier` stops this vertex. A hub goes on without a worker, but not without a control plane.
    pub fn needs(&self, earlier: &Vertex) -> bool {
        let is_worker = earlier.machine.is_some_and(|machine| !machine.host.holds_cluster_state());
        self.machine.is_some() || !is_worker || self.is_barrier && earlier.resource.is_some()
    }
}

pub struct Graph<'a> {
    pub nodes: Vec<Vertex<'a>>,
    pub edits: Edits,
}

impl<'a> Graph<'a> {
    pub fn new(tasks: &'a [Task], survey: &'a Survey<'a>, edits: Edits) -> Result<Self> {
        let shared = OnceCell::new();
        let encryption = || shared.get_or_init(|| Encryption::new(survey).map(Rc::new)).clone();
        let machines: Vec<Machine> = survey.selected_machines().collect();
        let lead = machines.iter().position(Machine::is_lead);
        let mut nodes: Vec<Vertex> = Vec::new();
        // A task's nodes lie side by side, in the order of `machines`. A name stands for its latest task.
        let mut first_nodes: HashMap<&str, usize> = HashMap::new();
        let mut hubs: HashMap<usize, usize> = HashMap::new();
        for task in tasks {
            let first_of = |name: &String| {
                let unknown = || {
                    Diagnostic::new(format!(
                        "task {} comes after {name}, which no earlier task is",
                        task.name
                    ))
                };
                first_nodes.get(name.as_str()).copied().ok_or_else(unknown)
            };
            let mut across = Vec::new();
            for name in &task.after_lead {
                let first = first_of(name)?;
                across.extend(lead.map(|lead| first + lead));
            }
            for name in &task.after_all {
                let first = first_of(name)?;
                let working =
                    (first..first + machines.len()).filter(|index| nodes[*index].resource.is_some());
                let after: Vec<usize> = working.collect();
                let Some(gathered) = after.first().map(|index| nodes[*index].task) else { continue };
                across.push(*hubs.entry(first).or_insert_with(|| {
                    nodes.push(Vertex {
                        task: gathered,
                        machine: None,
                        resource: None,
                        after,
                        is_barrier: false,
                    });
                    nodes.len() - 1
                }));
            }
            let barrier = task.barrier.as_ref().map(first_of).transpose()?.map(|first| {
                let after = (first..first + machines.len()).collect();
                nodes.push(Vertex { task, machine: None, resource: None, after, is_barrier: true });
                nodes.len() - 1
            });
            let own = task.after.iter().map(first_of).collect::<Result<Vec<_>>>()?;
            first_nodes.insert(&task.name, nodes.len());
            for (position, machine) in machines.iter().copied().enumerate() {
                let applies = task.is_for(machine);
                let declared = task.resource.as_ref().filter(|_| applies);
                let resource = match declared.map_or(Ok(None), |declared| declared.on(machine, &encryption)) {
                    Err(error) if edits.leaves_alone(machine) => Some(boxed(Refused(error))),
                    resource => resource.map_err(|error| error.on(machine.name()).during(&task.name))?,
                };
                let across = across.iter().copied().filter(|_| applies);
                let after = own.iter().map(|first| first + position).chain(across).chain(barrier).collect();
                nodes.push(Vertex { task, machine: Some(machine), resource, after, is_barrier: false });
            }
        }
        Ok(Self { nodes, edits })
    }

    /// For each node, the nodes that wait for it.
    pub fn dependants(&self) -> Vec<Vec<usize>> {
        let mut dependants = vec![Vec::new(); self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            node.after.iter().for_each(|earlier| dependants[*earlier].push(index));
        }
        dependants
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::fixture::Fixture;
    use crate::resource::Change;

    /// The hosts whose second task still runs once the first has failed on `failing`.
    fn going_on(failing: &str, order: fn(&mut Task)) -> String {
        let hosts = ["cp1", "cp2", "w1"];
        let task = |name| Task::fixed(name, hosts.map(|host| (host, Change::new("work"))));
        let (cluster, mut tasks) = (Fixture::of(&hosts), [task("first"), task("second")]);
        tasks[1].after = vec!["first".into()];
        order(&mut tasks[1]);
        let survey = cluster.survey(&hosts);
        let nodes = Graph::new(&tasks, &survey, Edits::Made).unwrap().nodes;
        let mut failed: Vec<bool> = Vec::new();
        for node in &nodes {
            let is_cause = node.task.name == "first" && node.machine.is_some_and(|one| one.name() == failing);
            failed.push(is_cause || node.after.iter().any(|one| failed[*one] && node.needs(&nodes[*one])));
        }
        let running = nodes.iter().zip(failed).filter(|(node, failed)| node.task.name == "second" && !failed);
        crate::text::joined(running.filter_map(|(node, _)| Some(node.machine?.name())), " ")
    }

    #[test]
    fn a_failure_stops_its_host_a_control_planes_stops_a_hub_and_any_stops_a_barrier() {
        let orders: [fn(&mut Task); 4] = [
            |_| {},
            |task| task.after_lead = vec!["first".into()],
            |task| task.after_all = vec!["first".into()],
            |task| task.barrier = Some("first".into()),
        ];
        for (failing, left) in [
            ("w1", ["cp1 cp2", "cp1 cp2", "cp1 cp2", ""]),
            ("cp2", ["cp1 w1", "cp1 w1", "", ""]),
            ("cp1", ["cp2 w1", "", "", ""]),
        ] {
            assert_eq!(orders.map(|order| going_on(failing, order)), left, "{failing}");
        }
    }
}
