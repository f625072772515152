//! The start of a run: connect, gather facts, and find a control plane whose API answers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::{Instant, SystemTime};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use super::event::timed;
use super::fleet::{Fleet, observe_on};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::survey::Survey;
use crate::facts::view::ClusterView;
use crate::facts::{Facts, Membership};
use crate::inventory::Inventory;
use crate::inventory::host::Host;
use crate::shell::Script;
use crate::transport::Session;

/// Whom a command is for.
#[derive(Default)]
pub struct Scope<'a> {
    pub selected: Vec<&'a Host>,
    /// Goes on without control planes that do not answer. Only a command that cannot mistake them for blank may.
    pub does_without_control_planes: bool,
    /// With this, the hosts that `remove` took out are left out, but for those named.
    pub rejoining: Option<&'a [String]>,
    /// Hosts that must not be the lead.
    pub leaving: &'a [String],
    /// Takes hosts of a cluster that kprov did not build.
    pub adopts: bool,
}

pub struct Surveyed<'a> {
    pub survey: Survey<'a>,
    /// The hosts that could not be reached, without which the run goes on.
    pub unreachable: Vec<Diagnostic>,
    /// Listed, but taken out by `remove`.
    pub removed: Vec<&'a str>,
}

async fn meet<'a>(fleet: &Fleet<'a>, host: &'a Host) -> Result<(Session<'a>, Facts)> {
    let session = timed(fleet.tell, &host.name, "log in", Session::open(&fleet.connector, &host.ssh)).await?;
    let mut seen =
        timed(fleet.tell, &host.name, "gather facts", observe_on(&session, &[Facts::probe()])).await?;
    let mut facts = Facts::parse(seen.pop().unwrap_or_default());
    if host.is_dedicated_etcd() && facts.runs_etcd_service() {
        facts.membership = Membership::Member;
    }
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    facts.clock_offset = facts.time.saturating_sub_unsigned(now.as_secs());
    Ok((session, facts))
}

/// Every control plane is asked, selected or not, since one that is not heard from may hold the cluster.
pub async fn survey<'a>(
    fleet: &mut Fleet<'a>,
    inventory: &'a Inventory,
    scope: &Scope<'a>,
) -> Result<Surveyed<'a>, Vec<Diagnostic>> {
    let names: BTreeSet<&str> = scope.selected.iter().map(|host| host.name.as_str()).collect();
    let hosts = inventory
        .hosts
        .values()
        .filter(|host| host.holds_cluster_state() || names.contains(host.name.as_str()));
    let meetings = stream::iter(hosts).map(async |host| (host, meet(fleet, host).await));
    let mut meetings: Vec<_> = meetings.buffer_unordered(fleet.parallel).collect().await;
    meetings.sort_by_key(|(host, _)| inventory.hosts.get_index_of(&host.name));
    let (mut facts, mut absent) = (BTreeMap::new(), Vec::new());
    for (host, meeting) in meetings {
        match meeting {
            Ok((session, known)) => {
                fleet.sessions.insert(&host.name, session);
                facts.insert(host.name.as_str(), known);
            }
            Err(error) => absent.push((host, error.on(&host.name).during("connect"))),
        }
    }
    let new_survey = |facts| Survey::new(inventory, facts, &scope.selected).map_err(|error| vec![error]);
    let mut survey = new_survey(facts)?;
    let (lead, view) = find_api(fleet, &mut survey, scope).await;

    let is_left_out =
        |name: &&str| scope.rejoining.is_some_and(|wanted| !wanted.iter().any(|other| other == name));
    let removed = view.iter().flat_map(|view| view.removed_hosts()).filter(is_left_out);
    let removed: Vec<&str> =
        removed.filter_map(|name| Some(inventory.hosts.get(name)?.name.as_str())).collect();
    survey.facts.retain(|name, _| !removed.contains(name));
    absent.retain(|(host, _)| !removed.contains(&host.name.as_str()));
    let is_fatal =
        !scope.does_without_control_planes && absent.iter().any(|(host, _)| host.holds_cluster_state());
    let unreachable = absent.into_iter().map(|(_, error)| error).collect();
    if is_fatal {
        return Err(unreachable);
    }
    let mut survey = new_survey(survey.facts)?;
    (survey.lead, survey.view) = (lead.unwrap_or(survey.lead), view);
    survey.rejoining = scope.rejoining.unwrap_or_default().to_vec();
    Ok(Surveyed { survey, unreachable, removed })
}

/// The first control plane whose API answers, and what it shows.
async fn find_api<'a>(
    fleet: &Fleet<'a>,
    survey: &mut Survey<'a>,
    scope: &Scope<'a>,
) -> (Option<&'a Host>, Option<Rc<ClusterView>>) {
    let is_member = |host: &&Host| survey.machine(host).is_some_and(|machine| machine.facts.is_node());
    let members = survey.control_planes.iter().copied().filter(is_member);
    let mut candidates: VecDeque<&Host> =
        members.filter(|host| !scope.leaving.contains(&host.name)).collect();
    while let Some(host) = candidates.pop_front() {
        survey.lead = host;
        match timed(fleet.tell, &host.name, "read the cluster", fleet.view(survey, Instant::now())).await {
            Ok(view) if view.removed_hosts().all(|name| name != host.name) => {
                return (Some(host), Some(view));
            }
            _ => {}
        }
        // All at once, since each that hangs takes its time.
        let is_ready = async |host: &&'a Host| {
            let ask = survey
                .machine(host)?
                .kubectl()
                .then(Script::new("kube get --raw /readyz"))
                .with("seconds", 8);
            fleet.session(&host.name).ok()?.run(ask).await.ok()?.succeeded().then_some(*host)
        };
        candidates = join_all(candidates.iter().map(is_ready)).await.into_iter().flatten().collect();
    }
    (None, None)
}
