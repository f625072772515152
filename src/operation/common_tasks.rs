//! Tasks that several commands build alike.

use std::rc::Rc;

use crate::diagnostic::Result;
use crate::facts::{Machine, Observation, Probe, Survey};
use crate::playbook::{Task, boxed};
use crate::resource::{Cause, Change, Need, Resource, Step};

struct Check<Judge>(Probe, Rc<Judge>);

impl<Judge: Fn(&Observation) -> Result<()>> Resource for Check<Judge> {
    fn probe(&self) -> Probe {
        self.0.clone()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        self.1(seen).map(|()| Need::Nothing)
    }

    fn plan(&self, _: &Observation) -> Result<Need> {
        Ok(Need::Nothing)
    }
}

/// Judges, on one host, what the tasks before it have done. It changes nothing, so no plan shows it.
pub fn check(
    name: &str,
    on: Machine,
    probe: Probe,
    judge: impl Fn(&Observation) -> Result<()> + 'static,
) -> Task {
    let (host, judge) = (on.name().to_owned(), Rc::new(judge));
    Task::of_command(name, move |machine| {
        Ok((machine.name() == host).then(|| boxed(Check(probe.clone(), judge.clone()))))
    })
}

/// Records that the command is finished, once the last of `tasks` has succeeded on every host.
pub fn closing(name: &str, command: &str, steps: Vec<Step>, survey: &Survey, tasks: &[Task]) -> Task {
    let summary = format!("record that the {command} is finished");
    let change = Change { steps, cause: Cause::Routine, ..Change::new(summary) };
    let mut task = Task::fixed(name, [(survey.lead.name.as_str(), change)]);
    task.barrier = tasks.last().map(|last| last.name.clone());
    task
}
