//! Runs the graph. A node begins when those before it are done, whatever other hosts are at.

use std::cell::Cell;
use std::collections::VecDeque;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use indexmap::IndexMap;

use super::event::Event;
use super::fetch::Fetcher;
use super::fleet::Fleet;
use super::lease::Leases;
use super::limits::Limits;
use super::merging::Merger;
use super::outcome::Outcome;
use super::reconcile::{Reconciled, Reconciler};
use super::rollout::{Brakes, Rollout};
use super::stop::Stop;
use crate::facts::{Machine, Survey};
use crate::plan::Plan;
use crate::plan::consent::Consent;

#[derive(Clone, Copy, Default)]
struct VertexState {
    /// This node or one before it has changed something.
    has_changed: bool,
    has_failed: bool,
}

pub async fn apply<'a>(
    fleet: &'a Fleet<'a>,
    survey: &'a Survey<'a>,
    plan: &'a Plan<'a>,
    consent: Consent,
    stop: &'a Stop,
    brakes: Brakes<'a>,
) -> Outcome {
    announce(fleet, plan.work().filter_map(|(node, _)| node.machine));
    let nodes = &plan.graph.nodes;
    let reconciler = &Reconciler {
        fleet,
        plan,
        limits: Limits::new(survey, fleet.parallel),
        rollout: Rollout::new(fleet, survey, plan, brakes),
        consent,
        stop,
        halted: Cell::new(false),
        failed_restarts: Cell::new(0),
        fetcher: Fetcher::default(),
        leases: Leases::default(),
        merger: Merger::default(),
        cluster_changed: Cell::new(Instant::now()),
    };
    let dependants = plan.graph.dependants();
    let mut unmet: Vec<usize> = nodes.iter().map(|node| node.after.len()).collect();
    let mut ready: VecDeque<usize> = (0..nodes.len()).filter(|index| unmet[*index] == 0).collect();
    let mut states = vec![VertexState::default(); nodes.len()];
    let mut running = FuturesUnordered::new();
    let mut outcome = Outcome::so_far(fleet);
    let mut dispatcher = std::pin::pin!(reconciler.rollout.dispatch(|| reconciler.is_stopping()));
    loop {
        while let Some(index) = ready.pop_front() {
            let node = &nodes[index];
            let holds_back = |earlier: &usize| states[*earlier].has_failed && node.needs(&nodes[*earlier]);
            let is_lost = node.machine.is_some_and(|machine| fleet.has_given_up(machine));
            let is_blocked = is_lost || node.after.iter().any(holds_back) || reconciler.is_stopping();
            let is_stale = node.after.iter().any(|earlier| states[*earlier].has_changed);
            states[index].has_changed = is_stale;
            running.push(async move {
                (
                    index,
                    if is_blocked {
                        Ok(Reconciled::Stopped)
                    } else {
                        reconciler.reconcile(index, is_stale).await
                    },
                )
            });
        }
        let next = tokio::select! {
            biased;
            next = running.next() => next,
            never = &mut dispatcher => match never {},
        };
        let Some((index, reconciled)) = next else {
            stop.unless(reconciler.leases.release(fleet)).await;
            let (halted, failed_restarts) = (reconciler.halted.get(), reconciler.failed_restarts.get());
            return Outcome {
                halted,
                failed_restarts,
                braked: reconciler.rollout.has_braked.get(),
                ..outcome
            };
        };
        let (node, state) = (&nodes[index], &mut states[index]);
        let host = node.machine.map_or("", |machine| machine.name());
        let was_planned = plan.needs[index].is_work();
        match reconciled {
            Ok(Reconciled::Unchanged) => outcome.not_needed += usize::from(was_planned),
            Ok(Reconciled::LeftPending) => outcome.left_pending += 1,
            Ok(Reconciled::Changed { restarts }) => {
                state.has_changed = true;
                outcome.count_change(host, &node.task.name, restarts);
                outcome.unplanned += usize::from(!was_planned);
            }
            Ok(Reconciled::Stopped) => {
                state.has_failed = true;
                outcome.not_run += usize::from(was_planned);
            }
            Err(error) => {
                // It may have got part of the way.
                *state = VertexState { has_changed: true, has_failed: true };
                outcome.fail(fleet, error.on(host).during(&node.task.name));
                reconciler.halted.set(reconciler.halted.get() || node.task.turn.is_some());
            }
        }
        if !states[index].has_failed {
            reconciler.rollout.count(index);
        }
        reconciler.rollout.finish(index);
        for dependant in &dependants[index] {
            unmet[*dependant] -= 1;
            ready.extend((unmet[*dependant] == 0).then_some(*dependant));
        }
    }
}

/// `machines` has a host once for each of its tasks.
fn announce<'a>(fleet: &Fleet, machines: impl Iterator<Item = Machine<'a>>) {
    let mut counts: IndexMap<&str, usize> = IndexMap::new();
    for machine in machines {
        *counts.entry(machine.name()).or_default() += 1;
    }
    counts.into_iter().for_each(|(host, tasks)| (fleet.tell)(Event::Planned { host, tasks }));
}
