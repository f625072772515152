//! `adopt`: reading a running cluster into an inventory, taking its hosts over, and applying that inventory.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::Path;

use futures_util::future::try_join_all;

use super::apply::{self, Apply, Selection};
use super::guards::Rules;
use super::{Approval, ErrorKind, Operation, Pipeline, Report, Result, bad_input, unless_errors};
use crate::diagnostic::{self, Diagnostic};
use crate::engine::fleet::Fleet;
use crate::engine::{Outcome, Scope, Surveyed};
use crate::facts::probe::Observation;
use crate::facts::survey::Survey;
use crate::inventory::Inventory;
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::tasks::control_plane;
use crate::lifecycle::adopt::add_ons::{self, Part};
use crate::lifecycle::adopt::{self, LiveCluster, LiveHost, Offer};
use crate::plan::edits::Edits;
use crate::plan::review::{Entry, Review, unified};
use crate::plan::saved::{Contents, SavedPlan};
use crate::plan::{Plan, consent};
use crate::playbook::Task;

pub struct Study {
    pub live: LiveCluster,
    pub offer: Offer,
    /// An error for each pod that would restart.
    pub restarts: Vec<Diagnostic>,
}

fn everyone(inventory: &Inventory) -> Scope<'_> {
    Scope {
        selected: inventory.hosts.values().collect(),
        rejoining: Some(&[]),
        adopts: true,
        ..Scope::default()
    }
}

/// The manifests that the host's own kubeadm makes of the offer.
async fn generated(
    fleet: &Fleet<'_>,
    offer: &Offer,
    live: &LiveCluster,
    host: &LiveHost,
) -> diagnostic::Result<Observation> {
    let inventory = offer.inventory()?;
    let survey = live.survey(&inventory)?;
    let Some(machine) = survey.machine(inventory.host(&host.name)?) else {
        return Ok(Observation::default());
    };
    let output = fleet.session(&host.listed_as)?.run(control_plane::generate(machine, Stage::Off)?).await?;
    control_plane::generated(output).map_err(|error| error.on(&host.listed_as))
}

/// Changes nothing. `None` if the cluster is kprov's already.
pub async fn study(pipeline: &Pipeline<'_>, inventory: &Inventory, file: &Path) -> Result<Option<Study>> {
    let (fleet, surveyed) = pipeline.survey(inventory, &everyone(inventory)).await?;
    unless_errors(surveyed.unreachable.clone(), ErrorKind::Failed)?;
    let survey = &surveyed.survey;
    if survey.has_cluster() && !survey.machines().any(|machine| machine.facts.awaits_adoption()) {
        return Ok(None);
    }
    let members =
        survey.machines().filter(|machine| machine.facts.is_node() || machine.facts.runs_etcd_service());
    let looks = members.map(async |machine| {
        fleet.observe(machine.name(), LiveHost::probe(machine)).await.map(|seen| (machine.name(), seen))
    });
    let live = LiveCluster::new(survey, BTreeMap::from_iter(try_join_all(looks).await?))?;

    let mut offer = Offer::of(file)?;
    adopt::bring_to_cluster(&mut offer, &live)?;
    let made = generated(&fleet, &offer, &live, &live.hosts[0]).await?;
    adopt::add_hand_edits(&mut offer, &live.hosts[0], &made)?;
    offer.warnings.iter().for_each(|warning| pipeline.warn(warning));
    let mut restarts = Vec::new();
    for host in live.hosts.iter().filter(|host| host.is_control_plane()) {
        for adopt::Restart { pod, before, after } in
            adopt::restarts(host, &generated(&fleet, &offer, &live, host).await?)?
        {
            let error = Diagnostic::new(format!(
                "{} would restart, as its manifest has what no inventory key gives",
                pod.name()
            ));
            let error = error.quoting("what would change", &unified(&before, &after)).on(&host.name);
            restarts
                .push(error.hint("add a patch for it to the inventory, or run again with --allow-restarts"));
        }
    }
    Ok(Some(Study { live, offer, restarts }))
}

pub async fn run(
    pipeline: &Pipeline<'_>,
    inventory: &Inventory,
    live: &LiveCluster,
    allows_restarts: bool,
) -> Result<Report> {
    let scope = Scope { bundle: apply::open_bundle(inventory, None)?, ..everyone(inventory) };
    let mut apply = Apply::new(inventory, scope, Selection::default())?;
    apply.spares_pods = !allows_restarts;
    let shown = OnceCell::new();
    let report = pipeline.run(&TakeOver { live, apply: &apply, shown: &shown }).await?;
    let shown = shown.into_inner().unwrap_or_default();
    Ok(pipeline.then(report, &ApplyAsShown { apply: &apply, shown, covered: OnceCell::new() }).await)
}

fn members(inventory: &Inventory) -> Scope<'_> {
    Scope { adopts: false, ..everyone(inventory) }
}

/// The inventory with which kprov manages these parts of a cluster that is adopted already. Changes nothing.
pub async fn study_add_ons(
    pipeline: &Pipeline<'_>,
    inventory: &Inventory,
    file: &Path,
    parts: &[Part],
) -> Result<Offer> {
    let (fleet, surveyed) = pipeline.survey_cluster(inventory, &members(inventory)).await?;
    let survey = &surveyed.survey;
    let (Some(lead), Some(view)) = (survey.machine(survey.lead), &survey.view) else {
        return Err(Diagnostic::new("the API does not answer on any control plane")
            .hint("`kprov doctor` looks for the cause")
            .into());
    };
    let (seen, mut offer) = (fleet.observe(lead.name(), add_ons::probe(lead)).await?, Offer::of(file)?);
    add_ons::take_over(&mut offer, parts, view, &seen).map_err(bad_input)?;
    offer.warnings.iter().for_each(|warning| pipeline.warn(warning));
    Ok(offer)
}

/// With the inventory of `study_add_ons`, this is `apply`.
pub async fn take_over_add_ons(pipeline: &Pipeline<'_>, inventory: &Inventory) -> Result<Report> {
    let scope = Scope { bundle: apply::open_bundle(inventory, None)?, ..members(inventory) };
    pipeline.run(&Apply::new(inventory, scope, Selection::default())?).await
}

struct TakeOver<'a> {
    live: &'a LiveCluster,
    /// What follows, and its part of the plan.
    apply: &'a Apply<'a>,
    shown: &'a OnceCell<Vec<Entry>>,
}

impl Operation for TakeOver<'_> {
    fn inventory(&self) -> &Inventory {
        self.apply.inventory()
    }

    fn scope(&self) -> Scope<'_> {
        self.apply.scope()
    }

    fn rules(&self) -> Rules {
        self.apply.rules()
    }

    fn approval(&self) -> Approval<'_> {
        Approval::Always
    }

    async fn tasks(
        &self,
        pipeline: &Pipeline<'_>,
        fleet: &Fleet<'_>,
        surveyed: &Surveyed<'_>,
    ) -> Result<Vec<Task>> {
        unless_errors(surveyed.unreachable.clone(), ErrorKind::Failed)?;
        // Its guards must pass before the first change.
        self.apply.tasks(pipeline, fleet, surveyed).await?;
        Ok(adopt::tasks(&surveyed.survey, self.live)?)
    }

    fn verifies(&self, _: &Survey, _: &Outcome) -> bool {
        false
    }

    async fn sequel(
        &self,
        pipeline: &Pipeline<'_>,
        fleet: &Fleet<'_>,
        survey: &Survey<'_>,
    ) -> Result<Vec<Entry>> {
        let (afterwards, mut tasks) =
            (adopt::afterwards(survey, self.live)?, adopt::tasks(survey, self.live)?);
        let own: Vec<String> = tasks.iter().map(|task| task.name.clone()).collect();
        tasks.extend(self.apply.load_tasks(pipeline, &afterwards).await?);
        let review = async |plan: &Plan| {
            self.apply.check_plan(plan)?;
            Ok(Review::of(plan, &survey.inventory.cluster.name))
        };
        let mut entries =
            pipeline.with_plan_of(fleet, &afterwards, &tasks, Edits::Made, review).await?.changes;
        entries.retain(|entry| !own.contains(&entry.change.task));
        Ok(self.shown.get_or_init(|| entries).clone())
    }
}

/// `apply`, which asks again only if it needs more than the adoption's plan showed.
struct ApplyAsShown<'a> {
    apply: &'a Apply<'a>,
    shown: Vec<Entry>,
    /// Its own plan, if that keeps within what was shown.
    covered: OnceCell<SavedPlan>,
}

impl Operation for ApplyAsShown<'_> {
    fn inventory(&self) -> &Inventory {
        self.apply.inventory()
    }

    fn scope(&self) -> Scope<'_> {
        self.apply.scope()
    }

    fn rules(&self) -> Rules {
        self.apply.rules()
    }

    fn approval(&self) -> Approval<'_> {
        self.covered.get().map_or(Approval::IfLive, Approval::Saved)
    }

    async fn tasks(
        &self,
        pipeline: &Pipeline<'_>,
        fleet: &Fleet<'_>,
        surveyed: &Surveyed<'_>,
    ) -> Result<Vec<Task>> {
        self.apply.tasks(pipeline, fleet, surveyed).await
    }

    fn check_plan(&self, plan: &Plan) -> Result<()> {
        self.apply.check_plan(plan)?;
        let mut asking =
            plan.changes().filter(|(task, machine, change)| consent::is_needed(task, *machine, change));
        let is_covered = asking.all(|(task, machine, change)| {
            self.shown.iter().any(|Entry { hosts, change: shown }| {
                shown.task == task.name
                    && hosts.contains(&machine.host.name)
                    && shown.drains >= change.drains
                    && change.restarts.iter().all(|restart| shown.restarts.contains(&restart.to_string()))
            })
        });
        if is_covered {
            let own = SavedPlan::new(Review::of(plan, &self.inventory().cluster.name), &Contents::of(plan)?)?;
            self.covered.get_or_init(|| own);
        }
        Ok(())
    }

    async fn look_further(&self, fleet: &Fleet<'_>, survey: &mut Survey<'_>) {
        self.apply.look_further(fleet, survey).await;
    }

    fn drift(&self, survey: &Survey) -> Vec<Diagnostic> {
        self.apply.drift(survey)
    }

    async fn faults(&self, fleet: &Fleet<'_>, survey: &Survey<'_>, plan: &Plan<'_>) -> Vec<Diagnostic> {
        self.apply.faults(fleet, survey, plan).await
    }

    fn verifies(&self, survey: &Survey, outcome: &Outcome) -> bool {
        self.apply.verifies(survey, outcome)
    }
}
