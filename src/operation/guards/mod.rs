//! The guards that every command passes before it changes a host. One that cannot learn its answer refuses.

pub mod belonging;
pub mod endpoint;
pub mod identity;
pub mod missing_files;
pub mod older;
#[cfg(test)]
mod preflight_tests;
pub mod unfinished;

use super::{ErrorKind, Pipeline, Result, unless_errors};
use crate::diagnostic::Diagnostic;
use crate::diagnostic::Findings;
use crate::engine::{self, Fleet, Scope, Surveyed};
use crate::facts::Survey;
use crate::inventory::Version;
use crate::kubeadm::etcd::storage;
use crate::plan::Plan;
use crate::playbook;
use crate::preflight::{self, Wanted};
use crate::resource::restart::Restart;

/// The ways in which operations differ for the pipeline. The default is the strictest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rules {
    /// It takes hosts apart whatever their roles and the cluster's health, and judges their CAs by itself.
    pub tears_down: bool,
    /// It finishes a restore that is under way, or ends the cluster.
    pub allows_unfinished_restore: bool,
    pub finishes_upgrade: bool,
    pub rotates_cas: bool,
    /// Any other operation's verification passes over blank hosts, and settings that the next `apply` would change.
    pub applies_edits: bool,
    pub imports_images: bool,
    /// It keeps `cluster.rollout.pause` between nodes.
    pub pauses: bool,
    /// It changes nothing, so it takes no lock and passes no guard.
    pub only_collects: bool,
}

/// From the facts alone. A dry run only warns of another run's lock.
pub fn check_hosts(
    pipeline: &Pipeline,
    survey: &Survey,
    scope: &Scope,
    rules: Rules,
    is_dry: bool,
) -> Result<()> {
    if rules.only_collects {
        return Ok(());
    }
    pipeline.guard(ErrorKind::BadInput, |findings| identity::check(survey, findings))?;
    pipeline
        .guard(ErrorKind::Failed, |findings| unfinished::check(survey, rules, scope.leaving, findings))?;
    pipeline.guard(ErrorKind::Failed, |findings| {
        if !rules.tears_down {
            belonging::check(survey, findings);
        }
        let list = if is_dry { &mut findings.warnings } else { &mut findings.errors };
        list.extend(engine::held_by_another(survey).take(1));
    })
}

/// From the plan: what is known before the first change to stop a restart is refused now, and not after a drain.
pub async fn check_restarts(
    pipeline: &Pipeline<'_>,
    fleet: &Fleet<'_>,
    survey: &Survey<'_>,
    plan: &Plan<'_>,
) -> Result<()> {
    let mut changes: Vec<_> = plan.changes().collect();
    let on_hosts: Vec<_> = changes.iter().map(|(_, machine, change)| (*machine, *change)).collect();
    pipeline.guard(ErrorKind::Failed, |findings| missing_files::check_restarts(&on_hosts, findings))?;

    changes.retain(|(_, machine, change)| {
        machine.holds_etcd() && machine.facts.is_node() && change.restarts.iter().any(Restart::stops_etcd)
    });
    if changes.is_empty() || survey.etcd_machines().filter(|member| member.facts.is_node()).count() < 2 {
        return Ok(());
    }
    let etcd = engine::etcd::look(fleet, survey).await;
    // With a member down, the run itself may bring it back in time. Each restart is judged again at its turn.
    if etcd.all_are_healthy() || etcd.members.is_empty() {
        for (task, machine, _) in changes {
            etcd.check_can_stop(machine.name())
                .map_err(|error| error.on(machine.name()).during(&task.name))?;
        }
    }
    Ok(())
}

pub fn require_cluster(surveyed: &Surveyed) -> Result<()> {
    if surveyed.survey.has_cluster() {
        return Ok(());
    }
    let file = surveyed.survey.inventory.file();
    let hint = match surveyed.unreachable.is_empty() {
        true => {
            format!("`kprov apply {file}` makes a new one, and `kprov etcd restore` brings a backup back")
        }
        false => "bring the control planes that do not answer back".into(),
    };
    let none = Diagnostic::new("no control plane that answers has a cluster").hint(hint);
    unless_errors(surveyed.unreachable.iter().cloned().chain([none]).collect(), ErrorKind::Failed)
}

pub fn preflight(survey: &Survey, findings: &mut Findings) {
    let add_ons = playbook::wanted_add_ons(survey).unwrap_or_default();
    let cilium =
        add_ons.iter().find(|add_on| add_on.name == "cilium").and_then(|one| Version::parse(&one.version));
    match storage::configured_data_dir(survey.inventory) {
        Ok(etcd_data_dir) => preflight::check(survey, &Wanted { etcd_data_dir, cilium }, findings),
        Err(error) => findings.error(error),
    }
}
