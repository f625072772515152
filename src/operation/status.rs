//! What `status` shows. All but readiness comes from the hosts, so it is known when the API is down.

use super::guards::{self, Rules};
use super::{Pipeline, Result, doctor};
use crate::diagnostic::Findings;
use crate::engine::{self, Scope, Surveyed};
use crate::health::Examination;
use crate::{preflight, user_data};

/// Also warns of what would stop a command that changes hosts.
pub async fn read<'a>(pipeline: &'a Pipeline<'_>, scope: &Scope<'a>) -> Result<(Surveyed<'a>, Examination)> {
    let (surveyed, examination) = doctor::examine(pipeline, scope).await?;
    let survey = &surveyed.survey;
    let mut findings = Findings { warnings: surveyed.unreachable.clone(), ..Findings::default() };
    findings.warnings.extend(engine::held_by_another(survey).take(1));
    preflight::check_expiry(survey, &mut findings);
    guards::identity::check(survey, &mut findings);
    guards::unfinished::check(survey, Rules::default(), &[], &mut findings);
    let warnings = [
        findings.warnings,
        findings.errors,
        guards::missing_files::warnings(survey),
        user_data::token::warnings(survey),
    ];
    warnings.iter().flatten().for_each(|warning| pipeline.warn(warning));
    Ok((surveyed, examination))
}
