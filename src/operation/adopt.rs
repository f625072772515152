//! `adopt`: reading a running cluster into an inventory, taking its hosts over, and applying that inventory.

use std::collections::BTreeMap;
use std::path::Path;

use futures_util::future::try_join_all;

use super::apply::{self, Apply, Selection};
use super::guards::Rules;
use super::{Approval, ErrorKind, Operation, Pipeline, Report, Result, unless_errors};
use crate::diagnostic::{self, Diagnostic};
use crate::engine::fleet::Fleet;
use crate::engine::{Scope, Surveyed};
use crate::facts::probe::Observation;
use crate::inventory::Inventory;
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::tasks::control_plane;
use crate::lifecycle::adopt::{self, LiveCluster, LiveHost, Offer};
use crate::plan::review::unified;
use crate::playbook::Task;

pub struct Study {
    pub live: LiveCluster,
    pub offer: Offer,
    /// An error for each pod that would restart.
    pub restarts: Vec<Diagnostic>,
}

fn everyone(inventory: &Inventory) -> Scope<'_> {
    Scope {
        selected: inventory.hosts.values().collect(),
        rejoining: Some(&[]),
        adopts: true,
        ..Scope::default()
    }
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
    let output = fleet.session(&host.listed_as)?.run(control_plane::generate(machine, Stage::Off)?).await?;
    control_plane::generated(output).map_err(|error| error.on(&host.listed_as))
}

/// Changes nothing. `None` if the cluster is kprov's already.
pub async fn study(pipeline: &Pipeline<'_>, inventory: &Inventory, file: &Path) -> Result<Option<Study>> {
    let (fleet, surveyed) = pipeline.survey(inventory, &everyone(inventory)).await?;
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
    adopt::bring_to_cluster(&mut offer, &live)?;
    let made = generated(&fleet, &offer, &live, &live.hosts[0]).await?;
    adopt::add_hand_edits(&mut offer, &live.hosts[0], &made)?;
    let mut restarts = Vec::new();
    for host in live.hosts.iter().filter(|host| host.is_control_plane()) {
        for adopt::Restart { pod, before, after } in
            adopt::restarts(host, &generated(&fleet, &offer, &live, host).await?)?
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
    let mut apply = Apply::new(inventory, scope, Selection::default())?;
    apply.spares_pods = !allows_restarts;
    let report = pipeline.run(&TakeOver { live, apply: &apply }).await?;
    Ok(pipeline.then(report, &apply).await)
}

struct TakeOver<'a> {
    live: &'a LiveCluster,
    /// What follows, and asks again for what it would change.
    apply: &'a Apply<'a>,
}

impl Operation for TakeOver<'_> {
    fn inventory(&self) -> &Inventory {
        self.apply.inventory()
    }

    fn scope(&self) -> Scope<'_> {
        self.apply.scope()
    }

    fn rules(&self) -> Rules {
        self.apply.rules()
    }

    fn approval(&self) -> Approval<'_> {
        Approval::Always
    }

    async fn tasks(
        &self,
        pipeline: &Pipeline<'_>,
        _: &Fleet<'_>,
        surveyed: &Surveyed<'_>,
    ) -> Result<Vec<Task>> {
        unless_errors(surveyed.unreachable.clone(), ErrorKind::Failed)?;
        // For its secrets and charts, which must be there before the first change.
        self.apply.load_tasks(pipeline, &surveyed.survey).await?;
        Ok(adopt::tasks(&surveyed.survey, self.live)?)
    }
}
