//! One command's record, through all its operations. It is written as unfinished before the first change,
//! so that a killed run shows, and gets its outcome when the command ends. No failure to write it stops the work.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;

use super::author::{self, Author, Invocation};
use crate::diagnostic::{self, Diagnostic};
use crate::engine::{Fleet, Outcome, Stop};
use crate::facts::{Machine, Survey};
use crate::history::run::{Ending, Run};
use crate::history::store::{self, History};
use crate::operation::guards::{Rules, older};
use crate::operation::{Pipeline, Result};
use crate::plan::Plan;
use crate::shell::Output;
use crate::transport::PartingShell;

/// A host that has died meanwhile must not hold the command's end back.
const PARTING: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Journal {
    invocation: Invocation,
    author: OnceCell<Author>,
    /// As the current operation found it.
    history: RefCell<History>,
    run: RefCell<Option<Run>>,
    /// The control planes that were given the record, each with a shell once an operation has ended.
    keepers: RefCell<BTreeMap<String, Option<PartingShell>>>,
    stop: OnceCell<Stop>,
    has_errors: Cell<bool>,
}

fn failure(host: &str, what: &str, written: diagnostic::Result<Output>) -> Option<Diagnostic> {
    let error = written.and_then(|output| output.or_fail_quietly("cannot write the record")).err()?;
    let warning = Diagnostic::new(format!("{what} is not recorded in this host's history"));
    Some(warning.caused_by(error.in_one_line()).quoting("error output", &error.quoted()).on(host))
}

impl Journal {
    pub fn new(invocation: Invocation) -> Self {
        Self { invocation, ..Self::default() }
    }

    /// Reads the history and judges the inventory by it. A plan with nothing to do can undo nothing, and costs nothing.
    pub async fn prepare(
        &self,
        pipeline: &Pipeline<'_>,
        fleet: &Fleet<'_>,
        survey: &Survey<'_>,
        plan: &Plan<'_>,
        rules: Rules,
        is_dry: bool,
    ) -> Result<()> {
        // A restore leaves edits pending, and must work from whatever checkout is at hand.
        let applies = rules.applies_edits && !rules.allows_unfinished_restore;
        if plan.is_empty() || rules.only_collects || is_dry && !applies {
            return Ok(());
        }
        let history = super::gather(fleet, survey).await;
        let author = self.author.get_or_init(|| Author::of(survey.inventory));
        if self.run.borrow().is_none() {
            author.git.as_ref().err().into_iter().for_each(|error| pipeline.warn(error));
            if applies {
                older::check(
                    pipeline,
                    &history,
                    &author.candidate(),
                    is_dry || self.invocation.allows_older,
                )?;
            }
            if !is_dry {
                self.run.replace(Some(author.new_run(&self.invocation, &history, applies)?));
            }
        }
        self.stop.get_or_init(|| pipeline.stop.clone());
        self.history.replace(history);
        Ok(())
    }

    pub fn holder(&self) -> String {
        self.run.borrow().as_ref().map(Run::as_holder).unwrap_or_default()
    }

    /// Records the run on those of the control planes that it has locked.
    pub async fn begin(
        &self,
        pipeline: &Pipeline<'_>,
        fleet: &Fleet<'_>,
        planes: Vec<Machine<'_>>,
        rules: Rules,
    ) {
        let (history, Some(run)) = (self.history.take(), self.run.borrow().clone()) else { return };
        let record = async |plane: Machine| {
            // A host that is taken apart may be of another cluster, whose runs must not spread.
            let script =
                if rules.tears_down { store::write(&run) } else { history.update(plane.name(), &run) };
            self.keepers.borrow_mut().entry(plane.name().into()).or_default();
            failure(plane.name(), "this run", async { fleet.session(plane.name())?.run(script).await }.await)
        };
        join_all(planes.into_iter().map(record))
            .await
            .iter()
            .flatten()
            .for_each(|warning| pipeline.warn(warning));
    }

    /// At the end of an operation, whose connections are about to close.
    pub async fn note(&self, fleet: &Fleet<'_>, outcome: &Outcome) {
        self.run.borrow_mut().iter_mut().for_each(|run| run.changes += outcome.changes);
        self.has_errors.set(self.has_errors.get() || !outcome.errors.is_empty());
        let hosts: Vec<String> = self.keepers.borrow().keys().cloned().collect();
        let keep = async |host: String| {
            let shell = timeout(PARTING, fleet.session(&host).ok()?.part()).await.ok()?.ok()?;
            Some((host, Some(shell)))
        };
        let shells = join_all(hosts.into_iter().map(keep)).await;
        self.keepers.borrow_mut().extend(shells.into_iter().flatten());
    }

    /// Records how the command ended, and returns a warning for each host on which it could not.
    pub async fn close(&self, ending: Ending) -> Vec<Diagnostic> {
        let Some(run) = self.run.take() else { return Vec::new() };
        let is_interrupted = ending == Ending::Failed && self.stop.get().is_some_and(Stop::is_requested);
        let outcome = if is_interrupted { Ending::Interrupted } else { ending };
        // A task that failed may have got part of the way.
        let did_nothing = run.changes == 0 && !self.has_errors.get() && !is_interrupted;
        let run = Run { outcome, ended: Some(author::now()), ..run };
        let script = if did_nothing { store::delete(&run) } else { store::write(&run) };
        let record = async |(host, shell): (String, Option<PartingShell>)| {
            let gone = || Diagnostic::new("the connection is gone");
            failure(
                &host,
                "the run's outcome",
                async { shell.ok_or_else(gone)?.run(&script, PARTING).await }.await,
            )
        };
        join_all(self.keepers.take().into_iter().map(record)).await.into_iter().flatten().collect()
    }
}
