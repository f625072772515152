//! `plan` and `apply`: bringing the hosts to the inventory.

mod drift;
pub mod readiness;
pub mod route;
mod scope;

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::rc::Rc;

use super::guards::{Rules, missing_files};
use super::{Approval, ErrorKind, Operation, Pipeline, Result, Start, bad_input, unless_errors};
use crate::addon::AddOn;
use crate::addon::requested::Removals;
use crate::diagnostic::{Diagnostic, Findings};
use crate::engine::supply::Supplier;
use crate::engine::{self, Fleet, Outcome, Scope};
use crate::facts::Survey;
use crate::facts::bundle::Bundle;
use crate::inventory::Inventory;
use crate::kubeadm::encryption::{Encryption, Stage};
use crate::plan::Plan;
use crate::plan::graph::Vertex;
use crate::plan::review::Waypoint;
use crate::playbook::{self, Declared, Task};
use crate::resource::Need;
use crate::resource::restart::Restart;
use crate::{kubeadm, preflight};

/// Which of the tasks run.
#[derive(Clone, Default)]
pub struct Selection {
    pub tags: Vec<String>,
    pub skip_tags: Vec<String>,
    pub removals: Removals,
}

pub struct Apply<'a> {
    scope: Scope<'a>,
    selection: Selection,
    /// Unless the selection leaves every add-on out, all are loaded, since one may take over the objects of another.
    has_add_ons: bool,
    /// Refuses a plan that drains a node or restarts a workload.
    pub spares_pods: bool,
    /// Whether it may stop at the minors between the cluster's and the inventory's.
    pub crosses_minors: bool,
    /// Set when it is one part of such a route, which has been judged and agreed to as a whole.
    is_on_route: bool,
    /// If set, it leaves all other add-ons as they are.
    only_add_ons: Option<Vec<String>>,
    /// Set when the API is out of reach until a control plane has its new address.
    awaits_address: Cell<bool>,
    legs: RefCell<Vec<route::Leg>>,
    blockers: RefCell<Vec<Diagnostic>>,
}

/// The one that `--bundle` names, or else the inventory's.
pub fn open_bundle(inventory: &Inventory, named: Option<&Path>) -> Result<Option<Rc<Bundle>>> {
    let path = named.or(inventory.shared.sources.bundle.as_ref().map(|path| path.0.as_path()));
    Ok(path.map(engine::bundle::open).transpose().map_err(bad_input)?.map(Rc::new))
}

impl Selection {
    pub fn is_partial(&self) -> bool {
        !self.tags.is_empty() || !self.skip_tags.is_empty()
    }

    fn tasks(&self, inventory: &Inventory, add_ons: Vec<AddOn>) -> Result<Vec<Task>> {
        let mut tasks = playbook::tasks()?;
        playbook::add_ons::insert(&mut tasks, add_ons, &self.removals);
        playbook::custom::hooks::insert(&mut tasks, inventory).map_err(bad_input)?;
        playbook::select(&mut tasks, &self.tags, &self.skip_tags).map_err(bad_input)?;
        Ok(tasks)
    }
}

impl<'a> Apply<'a> {
    /// Finds the mistakes in the selection, which need no connection to show.
    pub fn new(scope: Scope<'a>, selection: Selection) -> Result<Self> {
        let inventory = scope.inventory;
        let outline =
            selection.tasks(inventory, playbook::add_ons::of_blank_cluster(inventory).map_err(bad_input)?)?;
        let has_add_ons = outline.iter().any(|task| matches!(task.resource, Some(Declared::ClusterAddOn(_))));
        let (spares_pods, crosses_minors, is_on_route, only_add_ons, legs, blockers) = Default::default();
        Ok(Self {
            scope,
            selection,
            has_add_ons,
            spares_pods,
            crosses_minors,
            is_on_route,
            only_add_ons,
            awaits_address: Cell::new(false),
            legs,
            blockers,
        })
    }

    pub fn is_partial(&self) -> bool {
        self.selection.is_partial()
    }

    /// Reads or fetches every manifest, chart and secret that the selected tasks need.
    pub async fn load_tasks(&self, pipeline: &Pipeline<'_>, survey: &Survey<'_>) -> Result<Vec<Task>> {
        self.tasks_with(self.load_add_ons(pipeline, survey).await?)
    }

    fn tasks_with(&self, add_ons: Vec<AddOn>) -> Result<Vec<Task>> {
        let mut tasks = self.selection.tasks(self.scope.inventory, add_ons)?;
        self.only_add_ons.iter().for_each(|names| playbook::add_ons::keep_only(&mut tasks, names));
        Ok(tasks)
    }

    async fn load_add_ons(&self, pipeline: &Pipeline<'_>, survey: &Survey<'_>) -> Result<Vec<AddOn>> {
        let mut add_ons = playbook::wanted_add_ons(survey).map_err(bad_input)?;
        if self.has_add_ons {
            let supplier = Supplier::new(&survey.inventory.shared, survey.bundle.as_deref());
            unless_errors(supplier.load(&mut add_ons).await, ErrorKind::BadInput)?;
        }
        pipeline.guard(ErrorKind::BadInput, |findings| {
            self.selection.removals.check(survey, &add_ons, findings);
            survey
                .bundle
                .iter()
                .for_each(|bundle| engine::bundle::check_complete(bundle, survey, &add_ons, findings));
        })?;
        Ok(add_ons)
    }

    /// No API server may write with a key that another lacks. A new one starts at the goal.
    fn check_encryption(&self, survey: &Survey, findings: &mut Findings) {
        let is_changing = match Encryption::new(survey) {
            Ok(encryption) => encryption.is_changing,
            Err(error) => return findings.error(error),
        };
        if Stage::goal(survey) != Stage::wanted_by(self.scope.inventory) {
            let warning = Diagnostic::new("Secrets stay encrypted, though the inventory does not ask for it");
            findings.warn(warning.hint("set cluster.encrypt_secrets to true, or to false to decrypt them"));
        }
        let nodes = survey
            .view
            .iter()
            .flat_map(|view| view.nodes())
            .filter(|node| is_changing && node.is_control_plane());
        for node in
            nodes.filter(|node| !node.is_silent() && !self.scope.inventory.hosts.contains_key(node.name()))
        {
            let error = Diagnostic::new(format!(
                "every API server must follow cluster.encrypt_secrets, and {} is not in the inventory",
                node.name()
            ));
            findings.error(error.hint("list it, or take it out with `kprov remove --unlisted`"));
        }
        let planes = || survey.control_plane_machines();
        let leaves_one_out = self.selection.is_partial()
            || planes().any(|plane| plane.facts.is_node() && !plane.is_selected());
        if let Some(new) = planes()
            .find(|plane| is_changing && leaves_one_out && plane.is_selected() && !plane.facts.is_node())
        {
            let error = Diagnostic::new(
                "a control plane cannot join while the others have yet to follow cluster.encrypt_secrets",
            );
            findings.error(
                error.on(new.name()).hint("apply to every control plane, with no --tags or --skip-tags"),
            );
        }
    }
}

impl Operation for Apply<'_> {
    fn scope(&self) -> Scope<'_> {
        self.scope.clone()
    }

    fn rules(&self) -> Rules {
        Rules {
            finishes_upgrade: true,
            imports_images: true,
            applies_edits: true,
            pauses: true,
            ..Rules::default()
        }
    }

    fn approval(&self) -> Approval<'_> {
        match () {
            () if self.is_on_route => Approval::OfRoute,
            () if self.awaits_address.get() => Approval::IfLiveForAllTasks,
            () => Approval::IfLive,
        }
    }

    async fn tasks(&self, Start { pipeline, fleet, surveyed }: Start<'_>) -> Result<Vec<Task>> {
        let survey = &surveyed.survey;
        for host in &surveyed.removed {
            let warning =
                Diagnostic::new("the host was removed from the cluster, and is left alone").on(host);
            pipeline.warn(
                &warning.hint(format!("take it out of the inventory, or bring it back with --rejoin {host}")),
            );
        }
        pipeline.guard(ErrorKind::Failed, |findings| {
            preflight::check_expiry(survey, findings);
            survey.etcd.iter().for_each(|etcd| drift::check_etcd_data(survey, etcd, findings));
        })?;
        pipeline.guard(ErrorKind::BadInput, |findings| {
            kubeadm::check_immutable(survey, &[], findings);
            kubeadm::address::check(survey, &self.scope.selected, self.is_partial(), findings);
            kubeadm::route::check_skew(survey, self.crosses_minors, findings);
            if findings.errors.is_empty() {
                kubeadm::etcd::version::check(survey, findings);
            }
            kubeadm::etcd::membership::check(survey, findings);
            kubeadm::endpoint::check(survey, self.is_partial(), findings);
            scope::check(survey, findings);
        })?;
        pipeline.guard(ErrorKind::Failed, |findings| {
            super::guards::preflight(survey, findings);
            missing_files::check_joins(survey, findings);
            self.check_encryption(survey, findings);
        })?;
        self.awaits_address
            .set(survey.is_api_down() && survey.control_plane_machines().any(|plane| plane.is_moving()));
        let add_ons = self.load_add_ons(pipeline, survey).await?;
        if !self.is_on_route {
            let mut found = readiness::check(fleet, survey, &add_ons).await;
            self.legs.replace(route::legs(survey, &mut found));
            found.warnings.iter().for_each(|warning| pipeline.warn(warning));
            self.blockers.replace(found.errors);
        }
        let mut tasks = self.tasks_with(add_ons)?;
        if survey.endpoint_move()?.is_some() {
            tasks.extend(playbook::endpoint_move()?);
        }
        Ok(tasks)
    }

    async fn gather_extra_facts<'s>(&self, fleet: &Fleet<'_>, survey: Survey<'s>) -> Survey<'s> {
        if drift::needs_look_at_etcd(&survey) {
            engine::etcd::learn_for_repairs(fleet, survey).await
        } else {
            survey
        }
    }

    fn blockers(&self) -> Vec<Diagnostic> {
        self.blockers.borrow().clone()
    }

    fn route(&self) -> Vec<Waypoint> {
        self.legs.borrow().iter().map(|leg| leg.waypoint.clone()).collect()
    }

    fn drift(&self, survey: &Survey) -> Vec<Diagnostic> {
        drift::of_settings(survey)
    }

    async fn faults(&self, fleet: &Fleet<'_>, survey: &Survey<'_>, plan: &Plan<'_>) -> Vec<Diagnostic> {
        drift::of_faults(fleet, survey, plan).await
    }

    fn check_plan(&self, plan: &Plan) -> Result<()> {
        let upgrading =
            plan.changes().find(|(task, ..)| matches!(task.resource, Some(Declared::KubeadmUpgrade)));
        upgrading
            .map(|(_, machine, _)| scope::check_canary(machine.survey))
            .transpose()
            .map_err(bad_input)?;
        let is_add_on = |task: &Task| matches!(task.resource, Some(Declared::ClusterAddOn(_)));
        let is_known = |(node, need): (&Vertex, &Need)| !is_add_on(node.task) || need.change().is_some();
        if plan.unknown_tasks().is_empty() && plan.work().all(is_known) {
            let deletions = plan.changes().flat_map(|(.., change)| &change.deletions).map(String::as_str);
            self.selection.removals.check_effect(&Vec::from_iter(deletions)).map_err(bad_input)?;
        }
        let is_workload = |restart: &Restart| matches!(restart, Restart::Workload(_));
        let mut changes = plan.changes().map(|(_, _, change)| change).filter(|_| self.spares_pods);
        let Some(change) = changes.find(|change| change.drains() || change.restarts.iter().any(is_workload))
        else {
            return Ok(());
        };
        let error = Diagnostic::new(format!("pods would restart, as it is necessary to {}", change.summary));
        Err(error.hint("run again with --allow-restarts").into())
    }

    fn verifies(&self, _: &Survey, _: &Outcome) -> bool {
        !self.selection.is_partial()
    }
}
