//! `adopt`: reading a running cluster into an inventory, taking its hosts over, and applying that inventory.
//!
//! The inventory is first brought to the cluster, until the two mean the same. Then the hosts
//! are brought to kprov's layout, which restarts their kubelets and runtimes but no pod.

mod add_ons;
mod control_plane;
mod kubelets;
mod live;
mod offer;
mod operations;
mod plain;
mod programs;
mod registries;
mod take_over;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::Path;

use futures_util::future::try_join_all;

pub use self::add_ons::Part;
use self::control_plane::Restart;
use self::live::{LiveCluster, LiveHost};
pub use self::offer::Offer;
use self::operations::{ApplyAsShown, TakeOver};
use super::apply::{self, Apply, Selection};
use super::{ErrorKind, Pipeline, Report, Result, bad_input, unless_errors};
use crate::diagnostic::{self, Diagnostic};
use crate::engine::{Fleet, Scope};
use crate::facts::Observation;
use crate::inventory::Inventory;
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::manifests;
use crate::plan::review::unified;

pub struct Study {
    pub live: LiveCluster,
    pub offer: Offer,
    /// An error for each pod that would restart.
    pub restarts: Vec<Diagnostic>,
}

fn everyone(inventory: &Inventory) -> Scope<'_> {
    Scope { adopts: true, ..Scope::of(inventory) }
}

/// Everything that is known without asking a host again.
fn bring_to_cluster(offer: &mut Offer, live: &LiveCluster) -> diagnostic::Result<()> {
    plain::hosts(offer, live)?;
    plain::cluster(offer, live)?;
    plain::network(offer, live)?;
    plain::check_etcd(offer, live)?;
    registries::settings(offer, live)?;
    control_plane::arguments(offer, live)?;
    control_plane::the_rest(offer, live)?;
    kubelets::settings(offer, live)
}

/// The manifests that the host's own kubeadm makes of the offer.
async fn generated(
    fleet: &Fleet<'_>,
    offer: &Offer,
    live: &LiveCluster,
    host: &LiveHost,
) -> diagnostic::Result<Observation> {
    let inventory = offer.inventory()?;
    let survey = live.survey(&inventory)?;
    let Some(machine) = survey.machine(inventory.host(&host.name)?) else {
        return Ok(Observation::default());
    };
    let output = fleet.session(&host.listed_as)?.run(manifests::generate(machine, Stage::Off)?).await?;
    manifests::generated(output).map_err(|error| error.on(&host.listed_as))
}

/// Changes nothing. `None` if the cluster is kprov's already.
pub async fn study(pipeline: &Pipeline<'_>, inventory: &Inventory, file: &Path) -> Result<Option<Study>> {
    let (fleet, surveyed) = pipeline.survey(&everyone(inventory)).await?;
    unless_errors(surveyed.unreachable.clone(), ErrorKind::Failed)?;
    let survey = &surveyed.survey;
    if survey.has_cluster() && !survey.machines().any(|machine| machine.facts.awaits_adoption()) {
        return Ok(None);
    }
    let members =
        survey.machines().filter(|machine| machine.facts.is_node() || machine.facts.runs_etcd_service());
    let looks = members.map(async |machine| {
        fleet.observe(machine.name(), LiveHost::probe(machine)).await.map(|seen| (machine.name(), seen))
    });
    let live = LiveCluster::new(survey, BTreeMap::from_iter(try_join_all(looks).await?))?;

    let mut offer = Offer::of(file)?;
    bring_to_cluster(&mut offer, &live)?;
    let made = generated(&fleet, &offer, &live, &live.hosts[0]).await?;
    control_plane::add_hand_edits(&mut offer, &live.hosts[0], &made)?;
    offer.warnings.iter().for_each(|warning| pipeline.warn(warning));
    let mut restarts = Vec::new();
    for host in live.hosts.iter().filter(|host| host.is_control_plane()) {
        for Restart { pod, before, after } in
            control_plane::restarts(host, &generated(&fleet, &offer, &live, host).await?)?
        {
            let error = Diagnostic::new(format!(
                "{} would restart, as its manifest has what no inventory key gives",
                pod.name()
            ));
            let error = error.quoting("what would change", &unified(&before, &after)).on(&host.name);
            restarts
                .push(error.hint("add a patch for it to the inventory, or run again with --allow-restarts"));
        }
    }
    Ok(Some(Study { live, offer, restarts }))
}

pub async fn run(
    pipeline: &Pipeline<'_>,
    inventory: &Inventory,
    live: &LiveCluster,
    allows_restarts: bool,
) -> Result<Report> {
    let scope = Scope { bundle: apply::open_bundle(inventory, None)?, ..everyone(inventory) };
    let mut apply = Apply::new(scope, Selection::default())?;
    apply.spares_pods = !allows_restarts;
    let shown = OnceCell::new();
    let report = pipeline.run(&TakeOver { live, apply: &apply, shown: &shown }).await?;
    let shown = shown.into_inner().unwrap_or_default();
    Ok(pipeline.then(report, &ApplyAsShown { apply: &apply, shown, covered: OnceCell::new() }).await)
}

/// The inventory with which kprov manages these parts of a cluster that is adopted already. Changes nothing.
pub async fn study_add_ons(
    pipeline: &Pipeline<'_>,
    inventory: &Inventory,
    file: &Path,
    parts: &[Part],
) -> Result<Offer> {
    let (fleet, surveyed) = pipeline.survey_cluster(&Scope::of(inventory)).await?;
    let survey = &surveyed.survey;
    let (Some(lead), Some(view)) = (survey.machine(survey.lead), &survey.view) else {
        return Err(Diagnostic::new("the API does not answer on any control plane")
            .hint("`kprov doctor` looks for the cause")
            .into());
    };
    let (seen, mut offer) = (fleet.observe(lead.name(), add_ons::probe(lead)).await?, Offer::of(file)?);
    add_ons::take_over(&mut offer, parts, view, &seen).map_err(bad_input)?;
    offer.warnings.iter().for_each(|warning| pipeline.warn(warning));
    Ok(offer)
}

/// With the inventory of `study_add_ons`, this is `apply`.
pub async fn take_over_add_ons(pipeline: &Pipeline<'_>, inventory: &Inventory) -> Result<Report> {
    let scope = Scope { bundle: apply::open_bundle(inventory, None)?, ..Scope::of(inventory) };
    pipeline.run(&Apply::new(scope, Selection::default())?).await
}
