//! `upgrade-check`: all that would block or break an upgrade, in one go. It only reads.

use super::apply::{readiness, route};
use super::{Pipeline, Result, guards};
use crate::diagnostic::{Diagnostic, Findings};
use crate::engine::supply::Supplier;
use crate::engine::{self, Scope};
use crate::inventory::Version;
use crate::kubeadm::tasks::turn::{Drain, Purpose};
use crate::kubeadm::{self, version};
use crate::plan::edits::Edits;
use crate::plan::review::Upgrade;
use crate::playbook;
use crate::resource::Resource;

/// The scope's inventory has the version to go to. Blockers go into `findings` as errors.
pub async fn run(pipeline: &Pipeline<'_>, scope: &Scope<'_>, findings: &mut Findings) -> Result<Upgrade> {
    let (fleet, surveyed) = pipeline.survey_cluster(scope).await?;
    findings.errors.extend(surveyed.unreachable.iter().map(|error| {
        Diagnostic::new("the host does not answer, so nothing is known of it")
            .on(error.host.as_deref().unwrap_or_default())
    }));
    let survey = &engine::with_archived_images(surveyed.survey, Edits::Pending)?;
    let from: Version = version::of_cluster(survey).filter(|_| survey.view.is_some()).ok_or_else(|| {
        Diagnostic::new("the API does not answer, so nothing can be checked")
            .hint("`kprov doctor` looks for the cause")
    })?;
    pipeline.phase("examine");
    kubeadm::route::check_skew(survey, true, findings);
    kubeadm::etcd::version::check(survey, findings);
    guards::preflight(survey, findings);

    let mut add_ons =
        playbook::wanted_add_ons(survey).map_err(|error| findings.error(error)).unwrap_or_default();
    findings
        .errors
        .extend(Supplier::new(&survey.inventory.shared, survey.bundle.as_deref()).load(&mut add_ons).await);
    let Findings { errors, warnings } = readiness::check(&fleet, survey, &add_ons).await;
    errors.into_iter().for_each(|error| findings.error(error));
    warnings.into_iter().for_each(|warning| findings.warn(warning));

    let placement = Some(fleet.recent_placement(survey).await?);
    for machine in survey.selected_machines().filter(|machine| version::is_upgrading(*machine)) {
        let seen = crate::facts::Observation { placement: placement.clone(), ..Default::default() };
        let drain = Drain(machine, Purpose::Upgrade).plan(&seen)?;
        findings.errors.extend(drain.change().into_iter().flat_map(|change| change.blockers.clone()));
    }
    let route = route::legs(survey, findings).into_iter().map(|leg| leg.waypoint).collect();
    Ok(Upgrade { from, to: survey.inventory.cluster.kubernetes, route })
}
