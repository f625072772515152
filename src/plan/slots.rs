//! The stretches of a plan for which a host holds a rolling slot: a whole turn, or one change that restarts something.

use std::collections::{BTreeMap, HashMap};

use super::Plan;
use super::waves::{Member, Waves};
use crate::facts::Machine;
use crate::playbook::{Task, Turn};
use crate::resource::{Change, Disruption, Need, Restart};

pub fn needs_slot(machine: Machine, change: &Change) -> bool {
    change.disruption == Disruption::TakesTurn || !change.restarts.is_empty() && machine.facts.is_node()
}

pub struct Slots<'a> {
    /// For each vertex of the graph, the one with which its slot ends.
    pub ends: Vec<usize>,
    /// Those that the plan foresees, by that vertex. Slots that end with one task belong to one rollout.
    pub planned: BTreeMap<usize, (&'a Task, Member<'a>)>,
}

impl<'a> Slots<'a> {
    pub fn of(plan: &Plan<'a>, waves: &Waves<'a>) -> Self {
        let nodes = &plan.graph.nodes;
        let (mut ends, mut last) = (Vec::from_iter(0..nodes.len()), HashMap::new());
        let mut planned = BTreeMap::new();
        for (index, (node, need)) in nodes.iter().zip(&plan.needs).enumerate().rev() {
            let Some((machine, resource)) = node.work() else { continue };
            if node.task.turn == Some(Turn::Last) {
                last.insert(machine.name(), index);
            }
            ends[index] = node.task.turn.and(last.get(machine.name()).copied()).unwrap_or(index);
            let loses_pods = match need {
                Need::Change(change) => change.drains() || change.restarts.contains(&Restart::Host),
                Need::Later { .. } | Need::Unknown => resource.probe().reads_placement,
                _ => continue,
            };
            let is_rolling =
                node.task.turn.is_some() || need.change().is_some_and(|one| needs_slot(machine, one));
            if is_rolling && (loses_pods || !planned.contains_key(&ends[index])) {
                planned.insert(ends[index], (nodes[ends[index]].task, waves.member(machine, loses_pods)));
            }
        }
        Self { ends, planned }
    }
}

#[derive(Default)]
pub struct Foresight {
    /// The hosts that take their turns together, in order.
    pub waves: Vec<Vec<String>>,
    /// For each vertex of a turn: the first vertex of its rollout, and its wave.
    pub turns: HashMap<usize, (usize, usize)>,
}

pub fn foresee(plan: &Plan) -> Foresight {
    let mut sight = Foresight::default();
    let Some(survey) = plan.survey() else { return sight };
    let (waves, placement) =
        (Waves::new(survey), plan.seen.iter().find_map(|seen| seen.placement.as_deref()));
    let Slots { ends, planned } = Slots::of(plan, &waves);
    let mut vertices: HashMap<usize, Vec<usize>> = HashMap::new();
    ends.iter().enumerate().for_each(|(index, end)| vertices.entry(*end).or_default().push(index));
    let turns = Vec::from_iter(planned.into_iter().filter(|(_, (task, _))| task.turn.is_some()));
    for rollout in turns.chunk_by(|(_, one), (_, next)| std::ptr::eq(one.0, next.0)) {
        let of_host: HashMap<&str, &Vec<usize>> =
            rollout.iter().filter_map(|(end, (_, member))| Some((member.name, vertices.get(end)?))).collect();
        let start = of_host.values().copied().flatten().copied().min().unwrap_or_default();
        for wave in waves.foresee(rollout.iter().map(|(_, (_, member))| member.clone()).collect(), placement)
        {
            let own = wave.iter().filter_map(|host| of_host.get(host.as_str()).copied()).flatten();
            sight.turns.extend(own.map(|index| (*index, (start, sight.waves.len()))));
            sight.waves.push(wave);
        }
    }
    sight
}
