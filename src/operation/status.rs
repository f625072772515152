//! What `status` shows. All but readiness comes from the hosts, so it is known when the API is down.

use super::guards::{self, Rules};
use super::{Pipeline, Result};
use crate::diagnostic::{Diagnostic, Findings};
use crate::engine::{self, Scope, Surveyed};
use crate::facts::etcd::Etcd;
use crate::inventory::Inventory;
use crate::{preflight, user_data};

pub struct ClusterStatus<'a> {
    pub surveyed: Surveyed<'a>,
    pub etcd: Etcd,
    /// With what would stop a command that changes hosts.
    pub warnings: Vec<Diagnostic>,
}

pub async fn read<'a>(
    pipeline: &'a Pipeline<'_>,
    inventory: &'a Inventory,
    scope: &Scope<'a>,
) -> Result<ClusterStatus<'a>> {
    let (fleet, surveyed) = pipeline.survey(inventory, scope).await?;
    let survey = &surveyed.survey;
    let etcd = engine::etcd::look(&fleet, survey).await;
    let mut findings = Findings { warnings: surveyed.unreachable.clone(), ..Findings::default() };
    preflight::check_expiry(survey, &mut findings);
    guards::identity::check(survey, &mut findings);
    guards::unfinished::check(survey, Rules::default(), &[], &mut findings);
    let warnings = [
        findings.warnings,
        findings.errors,
        guards::missing_files::warnings(survey),
        user_data::token::warnings(survey),
    ]
    .concat();
    warnings.iter().for_each(|warning| pipeline.warn(warning));
    Ok(ClusterStatus { surveyed, etcd, warnings })
}
