//! The one way to a changed host: facts, guards, plan, consent, lock, execute, verify.

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;
use std::time::SystemTime;

use super::approval::{Answer, Approval, Operator};
use super::guards::{self, Rules};
use super::{Error, ErrorKind, Result, bad_input, unless_errors};
use crate::diagnostic::{Diagnostic, Findings};
use crate::engine::{self, Brakes, Event, Fleet, Outcome, Scope, Stop, Surveyed};
use crate::facts::{Machine, Survey};
use crate::health::{Check, commands};
use crate::inventory::values::GoDuration;
use crate::plan::Plan;
use crate::plan::consent::Consent;
use crate::plan::edits::Edits;
use crate::plan::graph::Graph;
use crate::plan::review::{Entry, Purpose, Review, Waypoint};
use crate::plan::saved::Contents;
use crate::playbook::Task;
use crate::transport::Connector;

/// Where an operation starts from: open connections, and the facts that have passed the common guards.
#[derive(Clone, Copy)]
pub struct Start<'a> {
    pub pipeline: &'a Pipeline<'a>,
    pub fleet: &'a Fleet<'a>,
    pub surveyed: &'a Surveyed<'a>,
}

/// One pass over the hosts. A command whose later work needs new facts runs several.
pub trait Operation {
    /// The headline of its plan. With none, the plan's changes make one.
    fn purpose(&self, _: &Survey) -> Option<Purpose> {
        None
    }

    fn scope(&self) -> Scope<'_>;

    fn rules(&self) -> Rules {
        Rules::default()
    }

    fn approval(&self) -> Approval<'_> {
        Approval::Always
    }

    /// Runs the operation's own guards, and loads all that its tasks need. It must change nothing.
    async fn tasks(&self, start: Start<'_>) -> Result<Vec<Task>>;

    fn check_plan(&self, _: &Plan) -> Result<()> {
        Ok(())
    }

    /// Why it may not run as things are, besides what its changes say. Known once `tasks` has run.
    fn blockers(&self) -> Vec<Diagnostic> {
        Vec::new()
    }

    /// The stops on the way to what its plan shows. With any, `run` ends at the consent, and the caller goes there.
    fn route(&self) -> Vec<Waypoint> {
        Vec::new()
    }

    /// What the command will do after this operation, for the one question.
    async fn follow_up_plan(&self, _: Start<'_>) -> Result<FollowUp> {
        Ok(FollowUp::default())
    }

    /// What a saved plan holds it to.
    fn contents(&self, plan: &Plan) -> Result<Contents> {
        Ok(Contents::of(plan)?)
    }

    /// Adds to the facts what its tasks are chosen by.
    async fn gather_extra_facts<'s>(&self, _: &Fleet<'_>, survey: Survey<'s>) -> Survey<'s> {
        survey
    }

    /// How the cluster will still differ from the inventory afterwards.
    fn drift(&self, _: &Survey) -> Vec<Diagnostic> {
        Vec::new()
    }

    /// What is broken, and has no repair in the plan.
    async fn faults(&self, _: &Fleet<'_>, _: &Survey<'_>, _: &Plan<'_>) -> Vec<Diagnostic> {
        Vec::new()
    }

    /// Whether a host that does not answer makes the run a failure.
    fn needs(&self, _host: &str) -> bool {
        true
    }

    /// `survey` is from before the run. An operation that another follows leaves verification to that one.
    fn verifies(&self, survey: &Survey, _: &Outcome) -> bool {
        survey.has_cluster()
    }
}

#[derive(Default)]
pub struct FollowUp {
    pub changes: Vec<Entry>,
    pub contents: Contents,
}

impl FollowUp {
    pub fn of(plan: &Plan, survey: &Survey) -> Result<Self> {
        Ok(Self {
            changes: Review::of(plan, &survey.inventory.cluster.name).changes,
            contents: Contents::of(plan)?,
        })
    }
}

impl From<Vec<Entry>> for FollowUp {
    fn from(changes: Vec<Entry>) -> Self {
        Self { changes, ..Self::default() }
    }
}

#[derive(Default)]
pub struct Report {
    /// All that a dry run has.
    pub preview: Option<Box<Preview>>,
    pub outcome: Outcome,
    pub checks: Vec<Check>,
    pub drift: Vec<Diagnostic>,
    /// What a playbook has collected, by its name in the archive. It is not masked yet.
    pub collected: BTreeMap<String, String>,
}

#[derive(Clone, Default)]
pub struct Preview {
    pub review: Review,
    pub contents: Contents,
    /// The hosts that could not be looked at.
    pub missed_hosts: Vec<String>,
    /// With the API down: the tasks that cannot tell without it whether they have work.
    pub unknown_tasks: Option<Vec<String>>,
    /// What differs from the inventory or is broken, and would stay so.
    pub drift: Vec<Diagnostic>,
    /// Why a run would refuse.
    pub blockers: Vec<Diagnostic>,
    /// Whether hosts or tasks were left out on purpose.
    pub is_partial: bool,
    /// What no changes mean, unless it is that the cluster matches the inventory.
    pub if_empty: Option<String>,
}

impl Preview {
    pub fn is_complete(&self) -> bool {
        self.missed_hosts.is_empty() && self.unknown_tasks.is_none()
    }
}

pub struct Pipeline<'a> {
    pub connector: Rc<Connector>,
    pub parallel: usize,
    pub stop: Stop,
    /// No node begins its restart or drain after this.
    pub deadline: Option<SystemTime>,
    pub confirms_each: bool,
    operator: &'a dyn Operator,
    observer: Box<dyn Fn(Event) + 'a>,
    has_consent: Cell<bool>,
    has_touched_hosts: Cell<bool>,
}

struct Planned<'a> {
    fleet: &'a Fleet<'a>,
    survey: &'a Survey<'a>,
    start: Start<'a>,
    plan: &'a Plan<'a>,
    unreachable: Vec<Diagnostic>,
}

/// The operation's own changes, and then those of the operations after it, whose contents it returns too.
async fn review(operation: &impl Operation, planned: &Planned<'_>) -> Result<(Review, Contents)> {
    let mut review = Review::of(planned.plan, &planned.survey.inventory.cluster.name);
    review.upgrade.iter_mut().for_each(|upgrade| upgrade.route = operation.route());
    review.notes.0.purpose = operation.purpose(planned.survey);
    let FollowUp { changes, contents } = Box::pin(operation.follow_up_plan(planned.start)).await?;
    review.changes.extend(changes);
    Ok((review, contents))
}

fn blockers(operation: &impl Operation, plan: &Plan) -> Vec<Diagnostic> {
    operation.blockers().into_iter().chain(plan.blockers()).collect()
}

fn api_is_down(survey: &Survey) -> Diagnostic {
    Diagnostic::new("the API does not answer, so the plan cannot show what lives in the cluster")
        .hint(format!("`{}` looks for the cause", commands::kprov(survey.inventory, "doctor")))
}

impl<'a> Pipeline<'a> {
    pub fn new(connector: Rc<Connector>, parallel: usize, operator: &'a dyn Operator) -> Self {
        let observer = Box::new(|event: Event| operator.tell(event));
        Self {
            connector,
            parallel,
            stop: Stop::default(),
            deadline: None,
            confirms_each: false,
            operator,
            observer,
            has_consent: Cell::new(false),
            has_touched_hosts: Cell::new(false),
        }
    }

    pub fn tell(&self, event: Event) {
        self.operator.tell(event);
    }

    pub fn warn(&self, warning: &Diagnostic) {
        self.tell(Event::Warning { warning });
    }

    pub fn phase(&self, name: &str) {
        self.tell(Event::Phase { name });
    }

    /// Tells of a guard's warnings, and fails with its errors.
    pub fn guard(&self, kind: ErrorKind, check: impl FnOnce(&mut Findings)) -> Result<()> {
        let mut findings = Findings::default();
        check(&mut findings);
        findings.warnings.iter().for_each(|warning| self.warn(warning));
        unless_errors(findings.errors, kind)
    }

    /// Connects, gathers facts, and refuses hosts of a cluster of another name.
    pub async fn survey<'s>(&'s self, scope: &Scope<'s>) -> Result<(Fleet<'s>, Surveyed<'s>)> {
        self.phase("connect");
        let mut fleet = Fleet::new(self.connector.clone(), self.parallel, &*self.observer);
        let surveyed = engine::survey(&mut fleet, scope).await;
        let surveyed = surveyed.map_err(|diagnostics| Error { kind: ErrorKind::Failed, diagnostics })?;
        self.guard(ErrorKind::Failed, |findings| {
            guards::belonging::check_name(&surveyed.survey, scope.adopts, findings)
        })?;
        Ok((fleet, surveyed))
    }

    /// As `survey`, for a command that only reads a cluster which exists. It tells of the hosts that do not answer.
    pub async fn survey_cluster<'s>(&'s self, scope: &Scope<'s>) -> Result<(Fleet<'s>, Surveyed<'s>)> {
        let (fleet, surveyed) = self.survey(scope).await?;
        self.guard(ErrorKind::Failed, |findings| {
            guards::unfinished::check(&surveyed.survey, Rules::default(), &[], findings)
        })?;
        guards::require_cluster(&surveyed)?;
        self.guard(ErrorKind::Failed, |findings| guards::belonging::check(&surveyed.survey, findings))?;
        surveyed.unreachable.iter().for_each(|error| self.tell(Event::Failed { error }));
        Ok((fleet, surveyed))
    }

    /// Probes for the tasks, and hands their plan to `then`.
    pub async fn with_plan_of<T>(
        &self,
        fleet: &Fleet<'_>,
        survey: &Survey<'_>,
        tasks: &[Task],
        edits: Edits,
        then: impl AsyncFnOnce(&Plan) -> Result<T>,
    ) -> Result<T> {
        let (mut graph, mut findings) =
            (Graph::new(tasks, survey, edits).map_err(bad_input)?, Findings::default());
        let seen = engine::observe(fleet, &mut graph, &mut findings).await;
        unless_errors(std::mem::take(&mut findings.errors), ErrorKind::Failed)?;
        let plan = Plan::new(&graph, seen, &mut findings);
        unless_errors(findings.errors, ErrorKind::Failed)?;
        self.guard(ErrorKind::BadInput, |findings| engine::check_local_files(&plan, findings))?;
        then(&plan).await
    }

    /// Facts, guards and plan. Nothing up to `then` changes a host.
    async fn with_plan<T>(
        &self,
        operation: &impl Operation,
        is_dry: bool,
        then: impl AsyncFnOnce(Planned) -> Result<T>,
    ) -> Result<T> {
        let (scope, rules) = (operation.scope(), operation.rules());
        let (fleet, mut surveyed) = self.survey(&scope).await?;
        let is_needed = |error: &&Diagnostic| error.host.as_deref().is_none_or(|host| operation.needs(host));
        let unreachable: Vec<Diagnostic> = surveyed.unreachable.iter().filter(is_needed).cloned().collect();
        unreachable.iter().for_each(|error| self.tell(Event::Failed { error }));

        self.phase("plan");
        if rules.imports_images {
            let edits =
                if rules.allows_unfinished_restore { Edits::Pending } else { operation.approval().edits() };
            surveyed.survey = engine::with_archived_images(surveyed.survey, edits).map_err(bad_input)?;
        }
        guards::check_hosts(self, &surveyed.survey, &scope, rules, is_dry)?;
        surveyed.survey = operation.gather_extra_facts(&fleet, surveyed.survey).await;
        let (survey, start) =
            (&surveyed.survey, Start { pipeline: self, fleet: &fleet, surveyed: &surveyed });
        let tasks = operation.tasks(start).await?;
        let check_and_go_on = async |plan: &Plan| {
            self.operator.journal().prepare(self, &fleet, survey, plan, rules, is_dry).await?;
            operation.check_plan(plan)?;
            guards::check_restarts(self, &fleet, survey, plan).await?;
            then(Planned { fleet: &fleet, survey, start, plan, unreachable }).await
        };
        self.with_plan_of(&fleet, survey, &tasks, operation.approval().edits(), check_and_go_on).await
    }

    /// The pipeline, stopping before it asks.
    pub async fn plan(&self, operation: &impl Operation) -> Result<Preview> {
        let preview = async |planned: Planned| {
            let (review, later) = review(operation, &planned).await?;
            let Planned { fleet, survey, plan, unreachable, .. } = planned;
            let missed = unreachable.into_iter().chain(fleet.given_up());
            let unknown_tasks = Some(plan.unknown_tasks()).filter(|tasks| !tasks.is_empty());
            if unknown_tasks.is_some() {
                self.tell(Event::Failed { error: &api_is_down(survey) });
            }
            Ok(Preview {
                review,
                blockers: blockers(operation, plan),
                contents: operation.contents(plan)?.and(later),
                missed_hosts: missed.filter_map(|error| error.host.clone()).collect(),
                unknown_tasks,
                drift: [operation.drift(survey), operation.faults(fleet, survey, plan).await].concat(),
                ..Preview::default()
            })
        };
        self.with_plan(operation, true, preview).await
    }

    pub async fn run(&self, operation: &impl Operation) -> Result<Report> {
        if matches!(self.operator.answer(), Answer::DryRun) {
            let preview = Box::pin(self.plan(operation)).await?;
            return Ok(Report { preview: Some(Box::new(preview)), ..Report::default() });
        }
        let carry_out = async |planned: Planned| {
            let Planned { fleet, survey, plan, .. } = planned;
            let api = (!plan.unknown_tasks().is_empty()).then(|| api_is_down(survey));
            let warnings =
                [operation.drift(survey), Vec::from_iter(api), operation.faults(fleet, survey, plan).await];
            warnings.iter().flatten().for_each(|warning| self.warn(warning));
            unless_errors(blockers(operation, plan), ErrorKind::Failed)?;
            let consent = self.obtain_consent(operation, &planned).await?;
            if !operation.route().is_empty() {
                return Ok(Report::default());
            }
            tokio::select! {
                // Signals are listened for before the first change begins.
                biased;
                error = self.operator.interruption(&self.stop) => Err(error.into()),
                // Boxed, as each future around it would otherwise keep copies of it on the stack.
                report = Box::pin(self.execute_and_verify(operation, &planned, consent)) => report,
            }
        };
        let result = Box::pin(self.with_plan(operation, false, carry_out)).await;
        // Status 2 promises that nothing was touched.
        result.map_err(|error| {
            if self.has_touched_hosts.get() { Error { kind: ErrorKind::Failed, ..error } } else { error }
        })
    }

    /// Runs the next operation of a command if all has gone well so far. Its errors go into the one report.
    pub async fn then(&self, mut report: Report, next: &impl Operation) -> Report {
        if !self.has_succeeded(&report) {
            return report;
        }
        match self.run(next).await {
            Ok(later) => {
                report.outcome.add(later.outcome);
                (report.checks, report.drift) = (later.checks, later.drift);
            }
            Err(Error { diagnostics, .. }) => {
                diagnostics.iter().for_each(|error| self.tell(Event::Failed { error }));
                report.outcome.errors.extend(diagnostics);
            }
        }
        report
    }

    pub fn has_succeeded(&self, report: &Report) -> bool {
        !self.stop.is_requested() && report.outcome.errors.is_empty() && report.preview.is_none()
    }

    async fn obtain_consent(&self, operation: &impl Operation, planned: &Planned<'_>) -> Result<Consent> {
        let later = Cell::default();
        let review = async || {
            let (review, contents) = review(operation, planned).await?;
            later.set(contents);
            Ok(review)
        };
        let contents = || Ok(operation.contents(planned.plan)?.and(later.take()));
        let is_first = !self.has_consent.replace(true);
        operation.approval().obtain(self.operator, is_first, planned.plan, review, contents).await
    }

    async fn execute_and_verify(
        &self,
        operation: &impl Operation,
        planned: &Planned<'_>,
        consent: Consent,
    ) -> Result<Report> {
        let Planned { fleet, survey, plan, .. } = *planned;
        let mut outcome = if plan.is_empty() {
            Outcome::so_far(fleet)
        } else {
            self.execute(operation.rules(), planned, consent).await?
        };
        let mut checks = Vec::new();
        if operation.verifies(survey, &outcome) {
            checks = self
                .stop
                .unless(super::verify::after_run(fleet, survey, &outcome, operation.rules()))
                .await
                .unwrap_or_default();
        }
        self.operator.journal().note(fleet, &outcome).await;
        outcome.errors.extend(planned.unreachable.iter().cloned());
        Ok(Report {
            outcome,
            checks,
            drift: operation.drift(survey),
            collected: fleet.collected.take(),
            preview: None,
        })
    }

    async fn execute(&self, rules: Rules, planned: &Planned<'_>, consent: Consent) -> Result<Outcome> {
        let Planned { fleet, survey, plan, .. } = *planned;
        self.phase("change");
        let confirm = |host: &str| self.operator.confirm_host(host);
        let brakes = Brakes {
            deadline: self.deadline,
            confirm: self.confirms_each.then_some(&confirm),
            pause: survey
                .inventory
                .cluster
                .rollout
                .pause
                .as_ref()
                .filter(|_| rules.pauses)
                .map(GoDuration::get),
        };
        if rules.only_collects {
            return Ok(engine::apply(fleet, survey, plan, consent, &self.stop, brakes).await);
        }
        let witness = survey.machine(survey.lead).filter(|_| survey.view.is_some() && !rules.tears_down);
        if let Some(lead) = witness {
            let identity =
                engine::identity::read(fleet, lead).await.map_err(|error| error.on(lead.name()))?;
            self.guard(ErrorKind::Failed, |findings| {
                guards::belonging::check_uid(survey, &identity.uid, findings)
            })?;
            fleet.identity.get_or_init(|| identity);
        }
        // A lock leaves kprov's state on a host, so a blank one with nothing to do gets none.
        let busy: HashSet<&str> =
            plan.graph.nodes.iter().filter_map(|node| Some(node.work()?.0.name())).collect();
        let concerns = |machine: Machine| {
            busy.contains(machine.name()) || machine.host.holds_cluster_state() && machine.facts.is_managed()
        };
        let journal = self.operator.journal();
        let work = async {
            let planes = survey.control_plane_machines().filter(|plane| concerns(*plane));
            journal.begin(self, fleet, planes.collect(), rules).await;
            let mut outcome = engine::apply(fleet, survey, plan, consent, &self.stop, brakes).await;
            if let Some(lead) = witness.filter(|_| outcome.errors.is_empty() && outcome.changes > 0)
                && let Some(Err(error)) = self.stop.unless(engine::identity::confirm(fleet, lead)).await
            {
                let hint =
                    "look at etcd before anything else is changed; `kprov etcd restore` brings a backup back";
                outcome.fail(fleet, error.on(lead.name()).during("verify").or_hint(hint));
            }
            outcome
        };
        self.has_touched_hosts.set(true);
        Ok(engine::with_locks(fleet, survey, &journal.holder(), concerns, work).await?)
    }
}
