//! How far each rollout has got, and how long the rest may take.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use super::event::Event;
use crate::plan::waves::{Member, Waves};
use crate::playbook::Task;

/// The slots that end with one task. An upgrade has three: the lead's, the other control planes' and the workers'.
struct Group<'a> {
    /// `None` for whole turns, which count as one rollout.
    task: Option<&'a str>,
    total: usize,
    waves: usize,
    done: usize,
    /// Of the slots that were taken. A node that turns out to need nothing takes none.
    took: Vec<Duration>,
}

pub struct Pace<'a> {
    groups: Vec<Group<'a>>,
    /// By the vertex with which a slot ends: its group, and when it began.
    slots: HashMap<usize, (usize, Option<Instant>)>,
}

fn mean(times: &[Duration]) -> Option<f64> {
    (!times.is_empty()).then(|| times.iter().sum::<Duration>().as_secs_f64() / times.len() as f64)
}

impl<'a> Pace<'a> {
    pub fn new(
        planned: &BTreeMap<usize, (&'a Task, Member<'a>)>,
        waves: &Waves<'a>,
        goes_singly: bool,
    ) -> Self {
        let mut pace = Self { groups: Vec::new(), slots: HashMap::new() };
        for slots in Vec::from_iter(planned).chunk_by(|(_, one), (_, next)| std::ptr::eq(one.0, next.0)) {
            let [(_, (task, _)), ..] = slots else { continue };
            let members = slots.iter().map(|(_, (_, member))| member.clone()).collect();
            let waves = if goes_singly { slots.len() } else { waves.foresee(members, None).len() };
            pace.add(
                task.turn.is_none().then_some(&task.name),
                Vec::from_iter(slots.iter().map(|(end, _)| **end)),
                waves,
            );
        }
        pace
    }

    fn add(&mut self, task: Option<&'a str>, ends: Vec<usize>, waves: usize) {
        self.slots.extend(ends.iter().map(|end| (*end, (self.groups.len(), None))));
        self.groups.push(Group { task, total: ends.len(), waves, done: 0, took: Vec::new() });
    }

    /// It tells only of a rollout in which no node is done yet.
    pub fn begin(&mut self, end: usize, now: Instant) -> Option<Event<'a>> {
        let (group, began) = self.slots.get_mut(&end)?;
        *began = Some(now);
        let task = self.groups[*group].task;
        self.state(task).filter(|event| matches!(event, Event::Rollout { done: 0, .. }))
    }

    pub fn end(&mut self, end: usize, now: Instant) -> Option<Event<'a>> {
        let (group, began) = self.slots.remove(&end)?;
        let group = &mut self.groups[group];
        group.done += 1;
        group.took.extend(began.map(|began| now - began));
        let task = group.task;
        self.state(task)
    }

    /// Each wave that is left takes as long as the nodes of its kind have, or else as any node has.
    fn state(&self, task: Option<&'a str>) -> Option<Event<'a>> {
        let groups = || self.groups.iter().filter(|group| group.task == task);
        let of_any = mean(&Vec::from_iter(groups().flat_map(|group| group.took.iter().copied())));
        let left = |group: &Group| {
            let waves = ((group.total - group.done) * group.waves).div_ceil(group.total);
            Some(mean(&group.took).or(of_any)? * waves as f64)
        };
        let seconds_left = groups().map(left).sum::<Option<f64>>().map(|seconds| seconds.round() as u64);
        let (done, total) = (groups().map(|group| group.done).sum(), groups().map(|group| group.total).sum());
        (total > 1).then_some(Event::Rollout { task, done, total, seconds_left })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes the slot for that many seconds. Returns the nodes done, all nodes, and the seconds left.
    fn take(pace: &mut Pace, end: usize, seconds: u64) -> Option<(usize, usize, Option<u64>)> {
        let now = Instant::now();
        pace.begin(end, now);
        let Event::Rollout { done, total, seconds_left, .. } =
            pace.end(end, now + Duration::from_secs(seconds))?
        else {
            return None;
        };
        Some((done, total, seconds_left))
    }

    #[test]
    fn the_estimate_counts_waves_and_goes_by_workers_once_one_is_done() {
        let mut pace = Pace { groups: Vec::new(), slots: HashMap::new() };
        pace.add(None, vec![0], 1);
        pace.add(None, vec![1, 2, 3, 4], 2);
        pace.add(Some("alone"), vec![5], 1);

        assert!(matches!(
            pace.begin(0, Instant::now()),
            Some(Event::Rollout { done: 0, seconds_left: None, .. })
        ));
        assert_eq!(take(&mut pace, 0, 100), Some((1, 5, Some(200))));
        assert_eq!(take(&mut pace, 1, 20), Some((2, 5, Some(40))));
        assert_eq!(take(&mut pace, 2, 40), Some((3, 5, Some(30))));
        assert_eq!([take(&mut pace, 5, 1), take(&mut pace, 9, 1)], [None, None]);
    }
}
