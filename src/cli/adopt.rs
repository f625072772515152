//! `adopt`: offers an inventory with the live values, takes the hosts over, and applies it.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use console::Style;
use futures_util::future::try_join_all;

use super::acting::{Actor, Wording};
use super::arguments::Remote;
use super::planning::Request;
use super::{CommandResult, Status, apply, bad_input, load, reach, unless_errors};
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::engine::Scope;
use crate::engine::event::Event;
use crate::engine::fleet::Fleet;
use crate::facts::probe::Observation;
use crate::inventory::Inventory;
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::tasks::control_plane;
use crate::lifecycle::adopt::{self, LiveCluster, LiveHost, Offer};
use crate::plan::review::unified;
use crate::report::{self, clean};

#[derive(clap::Args)]
pub struct Adopt {
    #[command(flatten)]
    pub remote: Remote,
    /// Go on though pods of the control plane or of kube-proxy would restart
    #[arg(long)]
    allow_restarts: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

fn everyone<'a>(remote: &Remote, inventory: &'a Inventory) -> CommandResult<Scope<'a>> {
    Ok(Scope {
        does_without_control_planes: false,
        adopts: true,
        ..reach::whoever_answers(remote, inventory)?
    })
}

/// The manifests that the host's own kubeadm makes of the offer.
async fn generated(
    fleet: &Fleet<'_>,
    offer: &Offer,
    live: &LiveCluster,
    host: &LiveHost,
) -> Result<Observation> {
    let inventory = offer.inventory()?;
    let survey = live.survey(&inventory)?;
    let Some(machine) = survey.machine(inventory.host(&host.name)?) else {
        return Ok(Observation::default());
    };
    let output = fleet.session(&host.listed_as)?.run(control_plane::generate(machine, Stage::Off)?).await?;
    control_plane::generated(output).map_err(|error| error.on(&host.listed_as))
}

/// `None` if the cluster is kprov's already. Also returns an error for each pod that would restart.
async fn study(
    arguments: &Adopt,
    inventory: &Inventory,
    actor: &Actor,
) -> CommandResult<Option<(LiveCluster, Offer, Vec<Diagnostic>)>> {
    let (remote, tell) = (&arguments.remote, |event: Event| actor.progress.tell(event));
    let (fleet, surveyed) =
        reach::survey(remote, inventory, &everyone(remote, inventory)?, &actor.progress, &tell).await?;
    unless_errors(surveyed.unreachable.clone(), Status::Failed)?;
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

    let mut offer = Offer::of(&remote.local.inventory)?;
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
    Ok(Some((live, offer, restarts)))
}

/// Beside the original, since its paths are relative, and with its mode, since it may hold secrets.
fn save(original: &Path, text: &str) -> std::io::Result<PathBuf> {
    let is_free =
        |path: &PathBuf| !path.exists() || std::fs::read(path).is_ok_and(|old| old == text.as_bytes());
    let mut names = (1..).map(|count| {
        original.with_extension(if count == 1 { "live.toml".into() } else { format!("live{count}.toml") })
    });
    let mut draft = crate::draft::beside(original)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(original.metadata()?.permissions())?;
    let path = names.find(is_free).unwrap_or_default();
    draft.persist(&path).map(|_| path).map_err(|error| error.error)
}

pub async fn run(arguments: &Adopt) -> CommandResult {
    let (remote, file) = (&arguments.remote, &arguments.remote.local.inventory);
    if !remote.limit.is_empty() {
        return Err(bad_input(Diagnostic::new("a cluster is adopted whole").hint("leave --limit out")));
    }
    let ((mut inventory, _), actor) = (load(file)?, Actor::new(remote.local.wants_json()));
    let Some((live, offer, restarts)) = study(arguments, &inventory, &actor).await? else {
        let wording = Wording { done: "is kprov's already", next: "plan FILE", retry: "adopt FILE" };
        return Ok(actor.conclude(&inventory, &Default::default(), &[], &wording));
    };
    if let Some((before, after)) = offer.change() {
        let path = save(file, &after).context("cannot write the inventory with the live values")?;
        let diff = report::plan::diff_text(&unified(before, &after), &Style::new().for_stderr());
        let names = (inventory.file(), path.display());
        actor.progress.print(&format!(
            "{}\n{diff}\n",
            clean(&format!(
                "The cluster differs from {}. {} has its live values, and is the one to use:",
                names.0, names.1
            ))
        ));
        inventory = load(&path)?.0;
    }
    unless_errors(if arguments.allow_restarts { Vec::new() } else { restarts }, Status::BadInput)?;

    let mut outcome = {
        let tell = |event: Event| actor.progress.tell(event);
        let (fleet, surveyed) =
            reach::survey(remote, &inventory, &everyone(remote, &inventory)?, &actor.progress, &tell).await?;
        unless_errors(surveyed.unreachable.clone(), Status::Failed)?;
        let procedure = adopt::procedure(&surveyed.survey, &live)?;
        actor.perform(&fleet, &surveyed.survey, &procedure, arguments.yes).await?
    };
    let mut checks = Vec::new();
    if actor.has_succeeded(&outcome) {
        let plain = Request::plain(&inventory, remote, everyone(remote, &inventory)?);
        let request = Request { spares_pods: !arguments.allow_restarts, ..plain };
        let (applied, verified) = apply::converge(&actor, &request, arguments.yes, None).await?;
        outcome.add(applied);
        checks = verified;
    }
    let wording =
        Wording { done: "is adopted and passed verification", next: "plan FILE", retry: "adopt FILE" };
    Ok(actor.conclude(&inventory, &outcome, &checks, &wording))
}
