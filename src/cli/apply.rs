//! `apply`: plan, ask if live members would change, change, and verify.

use std::time::Instant;

use super::acting::{Actor, Wording};
use super::arguments::Apply;
use super::planning::{Intent, Planned, Request, with_plan};
use super::{CommandResult, bad_input, load};
use crate::engine::{self, Consent, Outcome};
use crate::plan::review::Review;
use crate::verify::{Check, Verifier};

pub async fn run(arguments: &Apply) -> CommandResult {
    let saved = arguments.plan.as_deref().map(super::plan::read).transpose().map_err(bad_input)?;
    let (inventory, _) = load(&arguments.remote.local.inventory)?;
    let request = Request::new(&inventory, &arguments.remote, &arguments.steering)?;
    let actor = Actor::new(arguments.remote.local.wants_json());
    let (outcome, checks) = converge(&actor, &request, arguments.yes, saved.as_ref()).await?;
    let (done, next) = match checks.is_empty() {
        true => ("was not verified, as only some tasks were selected", "apply FILE"),
        false => ("matches the inventory and passed verification", "kubeconfig FILE"),
    };
    Ok(actor.conclude(&inventory, &outcome, &checks, &Wording { done, next, retry: "apply FILE" }))
}

/// Brings the hosts to the inventory. `remove` and `etcd restore` end with this too.
pub async fn converge(
    actor: &Actor,
    request: &Request<'_>,
    yes: bool,
    saved: Option<&Review>,
) -> CommandResult<(Outcome, Vec<Check>)> {
    let began = Instant::now();
    let carry_out = async |planned: Planned| {
        let Planned { fleet, survey, plan, .. } = planned;
        let review = || Review::of(plan, &survey.inventory.cluster.name);
        match saved {
            Some(saved) => review().confirm_is(saved).map_err(bad_input)?,
            None if plan.changes_live_members() => actor.confirm(&review(), yes).await?,
            None => {}
        }
        let consent = if yes && saved.is_none() { Consent::Anything } else { Consent::Planned };
        let work = async {
            let mut outcome = Outcome::so_far(fleet);
            if !plan.is_empty() {
                actor.progress.phase("change");
                outcome = engine::with_locks(
                    fleet,
                    survey,
                    engine::apply(fleet, survey, plan, consent, &actor.stop),
                )
                .await?;
            }
            let checks = match request.is_partial() {
                true => Vec::new(),
                false => {
                    actor.stop.unless(verify(actor, &planned, &outcome, began)).await.unwrap_or_default()
                }
            };
            outcome.errors.extend(planned.unreachable.iter().cloned());
            Ok((outcome, checks))
        };
        actor.interruptibly(work).await
    };
    with_plan(request, &actor.progress, Intent::Change, carry_out).await
}

/// Checks the hosts that got through, unless the cluster itself is in doubt.
async fn verify(
    actor: &Actor,
    Planned { fleet, survey, .. }: &Planned<'_>,
    outcome: &Outcome,
    began: Instant,
) -> Vec<Check> {
    let has_failed = |name: &str| outcome.errors.iter().any(|error| error.host.as_deref() == Some(name));
    if outcome.halted
        || survey.machines().any(|machine| machine.host.holds_cluster_state() && has_failed(machine.name()))
    {
        return Vec::new();
    }
    let verifier = Verifier::new(fleet, survey, |name| !has_failed(name));
    let has_changed = outcome.changes > 0;
    if has_changed {
        actor.progress.phase("ready");
        // What keeps it from waiting will fail a check.
        let _ = verifier.await_ready().await;
    }
    actor.progress.phase("verify");
    verifier.checks(if has_changed { Instant::now() } else { began }, has_changed).await
}
