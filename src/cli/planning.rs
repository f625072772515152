//! The way to a plan, which `plan` and `apply` share.

use super::arguments::{Remote, Tags};
use super::{Ending, Status, bad_input, load, reach, unless_errors};
use crate::diagnostic::{Diagnostic, Findings};
use crate::engine::event::Event;
use crate::engine::fleet::Fleet;
use crate::facts::survey::Survey;
use crate::inventory::network::Plugin;
use crate::kubeadm::encryption::Encryption;
use crate::kubeadm::tasks::finish::has_late_join_patches;
use crate::plan::Plan;
use crate::plan::graph::Graph;
use crate::report::progress::Progress;
use crate::resource::joined;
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

pub async fn with_plan(
    remote: &Remote,
    tags: &Tags,
    progress: &Progress,
    intent: Intent,
    then: impl AsyncFnOnce(Planned) -> Ending,
) -> Ending {
    let (inventory, _) = load(&remote.local.inventory)?;
    let mut tasks = playbook::tasks()?;
    playbook::select(&mut tasks, &tags.tags, &tags.skip_tags).map_err(bad_input)?;
    let tell = |event: Event| progress.tell(event);
    let (fleet, mut surveyed) = reach::survey(remote, &inventory, progress, &tell).await?;
    surveyed.unreachable.iter().for_each(|error| tell(Event::Failed { error }));

    progress.phase("plan");
    surveyed.read_archives().map_err(bad_input)?;
    let survey = &surveyed.survey;
    let check = |status, run: &mut dyn FnMut(&mut Findings)| {
        let mut findings = Findings::default();
        run(&mut findings);
        findings.warnings.iter().for_each(|warning| progress.warn(warning));
        unless_errors(findings.errors, status)
    };
    check(Status::Failed, &mut |findings| match intent {
        Intent::Look => findings.warnings.extend(engine::held_by_another(survey).take(1)),
        Intent::Change => findings.errors.extend(engine::held_by_another(survey).take(1)),
    })?;
    check(Status::BadInput, &mut |findings| kubeadm::check_immutable(survey, findings))?;
    check(Status::Failed, &mut |findings| preflight::check(survey, findings))?;
    check(Status::BadInput, &mut |findings| check_scope(survey, findings))?;

    let encryption = Encryption::new(survey)?;
    let graph = Graph::new(&tasks, survey, &encryption).map_err(bad_input)?;
    let mut findings = Findings::default();
    let seen = engine::observe(&fleet, &graph, &mut findings).await;
    unless_errors(std::mem::take(&mut findings.errors), Status::Failed)?;
    let plan = Plan::new(&graph, seen, &mut findings);
    unless_errors(findings.errors, Status::Failed)?;
    check(Status::BadInput, &mut |findings| engine::check_local_files(&plan, findings))?;
    then(Planned { fleet: &fleet, survey, plan: &plan, unreachable: surveyed.unreachable.clone() }).await
}

/// Says what this run will leave undone.
fn check_scope(survey: &Survey, findings: &mut Findings) {
    let inventory = survey.inventory;
    let strangers = survey
        .view
        .iter()
        .flat_map(|view| view.nodes())
        .filter(|node| !inventory.hosts.contains_key(node.name()));
    for node in strangers {
        let warning =
            Diagnostic::new(format!("the node {} is in the cluster but not in the inventory", node.name()));
        findings.warn(warning.hint("it is left alone; list it, or delete it with kubectl"));
    }
    for site in survey.selected_sites().filter(|site| has_late_join_patches(*site)) {
        let warning = Diagnostic::new(
            "the kubeadm-init and kubeadm-join patches are not those that this node joined with",
        );
        findings.warn(
            warning.on(site.name()).hint("kubeadm reads them only once, so the change has no effect here"),
        );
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
    if survey.is_growing && inventory.network.plugin == Plugin::Bridge && !left_out.is_empty() {
        let warning =
            Diagnostic::new(format!("{} will have no route to the new nodes' pods", joined(left_out, ", ")));
        findings.warn(warning.hint("run `kprov apply` on every host afterwards"));
    }
}
