//! Verification, by itself and at the end of a run.

use super::guards::Rules;
use super::{Pipeline, Result};
use crate::diagnostic::Diagnostic;
use crate::engine::{Fleet, Outcome, Scope};
use crate::facts::{Machine, Survey};
use crate::health::Check;
use crate::verify::Verifier;

/// Also returns an error for each host that does not answer.
pub async fn run(pipeline: &Pipeline<'_>, scope: &Scope<'_>) -> Result<(Vec<Check>, Vec<Diagnostic>)> {
    let (fleet, surveyed) = pipeline.survey_cluster(scope).await?;
    let mut verifier = Verifier::new(&fleet, &surveyed.survey, Machine::is_selected);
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
    let is_meant = |machine: &Machine| {
        // A reset selects the hosts that go, and it is those that stay which must be well.
        machine.is_selected() != rules.tears_down
            && !has_failed(machine.name())
            && (rules.applies_edits || machine.facts.is_node())
    };
    let mut verifier = Verifier::new(fleet, survey, is_meant);
    verifier.expects_drift = outcome.left_pending > 0 || outcome.braked || !rules.applies_edits;
    verifier.has_restarted = outcome.restarts > 0;
    match outcome.changes {
        0 => verifier.of_unchanged(false).await,
        _ => verifier.after_changes(rules.applies_edits || outcome.restarts > 0).await,
    }
}
