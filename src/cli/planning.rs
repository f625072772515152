//! The way to a plan, which `plan` and `apply` share.

use std::path::Path;

use super::arguments::{Remote, Steering};
use super::{CommandResult, Status, bad_input, reach, unless_errors};
use crate::addon::AddOn;
use crate::addon::removal::Removals;
use crate::diagnostic::{Diagnostic, Findings};
use crate::engine::Scope;
use crate::engine::event::Event;
use crate::engine::fleet::Fleet;
use crate::engine::supply::Supplier;
use crate::facts::paths;
use crate::facts::survey::{Losses, Survey};
use crate::inventory::Inventory;
use crate::inventory::network::Plugin;
use crate::kubeadm::encryption::Encryption;
use crate::kubeadm::tasks::finish::has_late_join_patches;
use crate::plan::Plan;
use crate::plan::graph::Graph;
use crate::playbook::{Declared, Task};
use crate::report::progress::Progress;
use crate::resource::firewall;
use crate::text::joined;
use crate::{engine, kubeadm, playbook, preflight};

pub struct Planned<'a> {
    pub fleet: &'a Fleet<'a>,
    pub survey: &'a Survey<'a>,
    pub plan: &'a Plan<'a>,
    /// Already reported.
    pub unreachable: Vec<Diagnostic>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Look,
    Change,
}

pub struct Request<'a> {
    pub inventory: &'a Inventory,
    pub remote: &'a Remote,
    pub scope: Scope<'a>,
    pub tags: &'a [String],
    pub skip_tags: &'a [String],
    pub losses: Losses,
    pub removals: Removals,
    pub bundle: Option<&'a Path>,
    /// Refuses a plan that drains a node or restarts a workload.
    pub spares_pods: bool,
}

impl<'a> Request<'a> {
    pub fn new(inventory: &'a Inventory, remote: &'a Remote, steering: &'a Steering) -> CommandResult<Self> {
        steering.rejoin.iter().try_for_each(|name| inventory.host(name).map(drop)).map_err(bad_input)?;
        let scope = Scope {
            does_without_control_planes: false,
            rejoining: Some(&steering.rejoin),
            ..reach::whoever_answers(remote, inventory)?
        };
        Ok(Self {
            inventory,
            remote,
            scope,
            tags: &steering.tags,
            skip_tags: &steering.skip_tags,
            losses: steering.losses,
            removals: steering.removals.clone(),
            bundle: steering.bundle.as_deref(),
            spares_pods: false,
        })
    }

    /// Every task, with nothing to lose or remove.
    pub fn plain(inventory: &'a Inventory, remote: &'a Remote, scope: Scope<'a>) -> Self {
        let (losses, removals) = Default::default();
        Self {
            inventory,
            remote,
            scope,
            tags: &[],
            skip_tags: &[],
            losses,
            removals,
            bundle: None,
            spares_pods: false,
        }
    }

    fn tasks(&self, add_ons: Vec<AddOn>) -> CommandResult<Vec<Task>> {
        let mut tasks = playbook::tasks()?;
        playbook::add_ons::insert(&mut tasks, add_ons, &self.removals);
        playbook::custom::hooks::insert(&mut tasks, self.inventory).map_err(bad_input)?;
        playbook::select(&mut tasks, self.tags, self.skip_tags).map_err(bad_input)?;
        Ok(tasks)
    }

    pub fn is_partial(&self) -> bool {
        !self.tags.is_empty() || !self.skip_tags.is_empty()
    }
}

pub async fn with_plan<T>(
    request: &Request<'_>,
    progress: &Progress,
    intent: Intent,
    then: impl AsyncFnOnce(Planned) -> CommandResult<T>,
) -> CommandResult<T> {
    // For the mistakes in --tags and the bundle, which need no connection to show.
    let outline =
        request.tasks(playbook::add_ons::of_blank_cluster(request.inventory).map_err(bad_input)?)?;
    let bundle =
        request.bundle.or(request.inventory.shared.sources.bundle.as_ref().map(|path| path.0.as_path()));
    let bundle = bundle.map(engine::bundle::open).transpose().map_err(bad_input)?;
    let tell = |event: Event| progress.tell(event);
    let (fleet, mut surveyed) =
        reach::survey(request.remote, request.inventory, &request.scope, progress, &tell).await?;
    surveyed.unreachable.iter().for_each(|error| tell(Event::Failed { error }));
    for host in
        surveyed.removed.iter().filter(|host| !request.scope.leaving.iter().any(|other| other == *host))
    {
        let warning = Diagnostic::new("the host was removed from the cluster, and is left alone").on(host);
        progress.warn(
            &warning.hint(format!("take it out of the inventory, or bring it back with --rejoin {host}")),
        );
    }

    progress.phase("plan");
    surveyed.survey.losses = request.losses;
    surveyed.survey.bundle = bundle;
    surveyed.survey.archives = engine::archived_images(&surveyed.survey).map_err(bad_input)?;
    let survey = &surveyed.survey;
    reach::check(progress, Status::Failed, |findings| {
        preflight::check_belonging(survey, findings);
        preflight::check_expiry(survey, findings);
        let list = if intent == Intent::Look { &mut findings.warnings } else { &mut findings.errors };
        list.extend(engine::held_by_another(survey).take(1));
    })?;
    reach::check(progress, Status::BadInput, |findings| {
        kubeadm::check_immutable(survey, findings);
        kubeadm::version::check_skew(survey, findings);
        check_scope(survey, findings);
    })?;
    reach::check(progress, Status::Failed, |findings| preflight::check(survey, findings))?;

    let tasks = request.tasks(load_add_ons(request, survey, &outline, progress).await?)?;
    let encryption = Encryption::new(survey)?;
    let mut graph = Graph::new(&tasks, survey, &encryption).map_err(bad_input)?;
    let mut findings = Findings::default();
    let seen = engine::observe(&fleet, &mut graph, &mut findings).await;
    unless_errors(std::mem::take(&mut findings.errors), Status::Failed)?;
    let plan = Plan::new(&graph, seen, &mut findings);
    unless_errors(findings.errors, Status::Failed)?;
    reach::check(progress, Status::BadInput, |findings| engine::check_local_files(&plan, findings))?;
    let mut changes = plan.work().filter_map(|(_, need)| need.change()).filter(|_| request.spares_pods);
    if let Some(change) =
        changes.find(|change| change.drains || change.restarts.iter().any(|part| part.contains('/')))
    {
        let error = Diagnostic::new(format!("pods would restart, as it is necessary to {}", change.summary));
        return Err(error.hint("run again with --allow-restarts").into());
    }
    then(Planned { fleet: &fleet, survey, plan: &plan, unreachable: surveyed.unreachable.clone() }).await
}

async fn load_add_ons(
    request: &Request<'_>,
    survey: &Survey<'_>,
    outline: &[Task],
    progress: &Progress,
) -> CommandResult<Vec<AddOn>> {
    let mut add_ons = playbook::wanted_add_ons(survey).map_err(bad_input)?;
    // All or none, since one may take over the objects of another.
    if outline.iter().any(|task| matches!(task.resource, Some(Declared::ClusterAddOn(_)))) {
        let supplier = Supplier::new(&survey.inventory.shared, survey.bundle.as_ref());
        unless_errors(supplier.load(&mut add_ons).await, Status::BadInput)?;
    }
    reach::check(progress, Status::BadInput, |findings| {
        request.removals.check(survey, &add_ons, findings);
        survey
            .bundle
            .iter()
            .for_each(|bundle| engine::bundle::check_complete(bundle, survey, &add_ons, findings));
    })?;
    Ok(add_ons)
}

/// Says what this run will leave undone.
fn check_scope(survey: &Survey, findings: &mut Findings) {
    let inventory = survey.inventory;
    let strangers = survey.view.iter().flat_map(|view| view.nodes()).filter(|node| {
        !inventory.hosts.contains_key(node.name())
            && !node.group().is_some_and(|group| inventory.has_group(group))
    });
    for node in strangers {
        let warning =
            Diagnostic::new(format!("the node {} is in the cluster but not in the inventory", node.name()));
        findings
            .warn(warning.hint("it is left alone; list it, or take it out with `kprov remove --unlisted`"));
    }
    let removed = survey.view.iter().flat_map(|view| view.removed_hosts());
    for machine in removed
        .filter_map(|name| survey.machine(inventory.hosts.get(name)?))
        .filter(|machine| machine.facts.is_node())
    {
        let error =
            Diagnostic::new("the host was removed while it did not answer, and still has its old state");
        findings.error(
            error
                .on(machine.name())
                .hint(format!("wipe it first, with `kprov reset --limit {}`", machine.name())),
        );
    }
    for machine in survey.selected_machines().filter(|machine| has_late_join_patches(*machine)) {
        let warning = Diagnostic::new(
            "the kubeadm-init and kubeadm-join patches are not those that this node joined with",
        );
        findings.warn(
            warning.on(machine.name()).hint("kubeadm reads them only once, so the change has no effect here"),
        );
    }
    for machine in survey.selected_machines().filter(|machine| machine.facts.seen.has(paths::PLAYBOOK_TURN)) {
        let warning = Diagnostic::new("a playbook was cut off during this host's turn").on(machine.name());
        findings.warn(warning.hint("run that playbook again, which uncordons the node"));
    }
    if !survey.has_cluster() && !survey.selected.contains(survey.lead.name.as_str()) {
        let error = Diagnostic::new(format!(
            "there is no cluster yet, and --limit leaves out {}, which would create it",
            survey.lead.name
        ));
        findings.error(error.hint("add it to --limit"));
        return;
    }
    let members = survey.view.iter().flat_map(|view| view.nodes()).map(|node| node.name());
    let left_out: Vec<&str> = members.filter(|name| !survey.selected.contains(name)).collect();
    if survey.is_growing && !left_out.is_empty() && survey.machines().any(firewall::is_managed) {
        let warning = Diagnostic::new(format!(
            "the firewalls of {} may shut the new nodes out",
            joined(&left_out, ", ")
        ));
        findings.warn(warning.hint("run `kprov apply` on every host afterwards"));
    }
    if survey.is_growing && inventory.network.plugin == Plugin::Bridge && !left_out.is_empty() {
        let warning =
            Diagnostic::new(format!("{} will have no route to the new nodes' pods", joined(left_out, ", ")));
        findings.warn(warning.hint("run `kprov apply` on every host afterwards"));
    }
}
