//! Verification, by itself and at the end of a run.

use super::guards::Rules;
use super::{Pipeline, Result};
use crate::diagnostic::Diagnostic;
use crate::engine::fleet::Fleet;
use crate::engine::{Outcome, Scope};
use crate::facts::Facts;
use crate::facts::survey::Survey;
use crate::health::Check;
use crate::inventory::Inventory;
use crate::verify::Verifier;

/// Also returns an error for each host that does not answer.
pub async fn run(
    pipeline: &Pipeline<'_>,
    inventory: &Inventory,
    scope: &Scope<'_>,
) -> Result<(Vec<Check>, Vec<Diagnostic>)> {
    let (fleet, surveyed) = pipeline.survey_cluster(inventory, scope).await?;
    let mut verifier = Verifier::new(&fleet, &surveyed.survey, |_| true);
    verifier.unreachable = &surveyed.unreachable;
    Ok((verifier.of_unchanged(true).await, surveyed.unreachable.clone()))
}

/// Checks the hosts that got through, unless the cluster itself is in doubt.
pub(super) async fn after_run(
    fleet: &Fleet<'_>,
    survey: &Survey<'_>,
    outcome: &Outcome,
    rules: Rules,
) -> Vec<Check> {
    let has_failed = |name: &str| outcome.errors.iter().any(|error| error.host.as_deref() == Some(name));
    if outcome.halted || survey.state_holders().any(|machine| has_failed(machine.name())) {
        return Vec::new();
    }
    let is_meant = |name: &str| !rules.applies_no_edits || survey.facts.get(name).is_some_and(Facts::is_node);
    let mut verifier = Verifier::new(fleet, survey, |name| !has_failed(name) && is_meant(name));
    verifier.expects_drift = outcome.left_pending > 0 || rules.applies_no_edits;
    if outcome.changes > 0 { verifier.after_changes().await } else { verifier.of_unchanged(false).await }
}
