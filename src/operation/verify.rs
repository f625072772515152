//! Verification, by itself and at the end of a run.

use std::time::Instant;

use super::{Pipeline, Result};
use crate::diagnostic::Diagnostic;
use crate::engine::fleet::Fleet;
use crate::engine::{Outcome, Scope};
use crate::facts::survey::Survey;
use crate::inventory::Inventory;
use crate::verify::{Check, Verifier};

/// Also returns an error for each host that does not answer.
pub async fn run(
    pipeline: &Pipeline<'_>,
    inventory: &Inventory,
    scope: &Scope<'_>,
) -> Result<(Vec<Check>, Vec<Diagnostic>)> {
    let began = Instant::now();
    let (fleet, surveyed) = pipeline.survey_cluster(inventory, scope).await?;
    pipeline.phase("verify");
    let checks = Verifier::new(&fleet, &surveyed.survey, |_| true).checks(began, true).await;
    Ok((checks, surveyed.unreachable.clone()))
}

/// Checks the hosts that got through, unless the cluster itself is in doubt.
pub(super) async fn after_run(
    pipeline: &Pipeline<'_>,
    fleet: &Fleet<'_>,
    survey: &Survey<'_>,
    outcome: &Outcome,
    began: Instant,
) -> Vec<Check> {
    let has_failed = |name: &str| outcome.errors.iter().any(|error| error.host.as_deref() == Some(name));
    if outcome.halted || survey.state_holders().any(|machine| has_failed(machine.name())) {
        return Vec::new();
    }
    let mut verifier = Verifier::new(fleet, survey, |name| !has_failed(name));
    verifier.expects_drift = outcome.left_pending > 0;
    let has_changed = outcome.changes > 0;
    if has_changed {
        pipeline.phase("ready");
        // What keeps it from waiting will fail a check.
        let _ = verifier.await_ready().await;
    }
    pipeline.phase("verify");
    verifier.checks(if has_changed { Instant::now() } else { began }, has_changed).await
}
