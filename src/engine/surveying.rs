//! The start of a run: connect, gather facts, and find a control plane whose API answers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::{Instant, SystemTime};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use super::event::{Event, timed};
use super::fleet::{Fleet, observe_on};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::bundle::Bundle;
use crate::facts::survey::Losses;
use crate::facts::{ClusterView, Facts, Machine, Probe, Survey};
use crate::inventory::{Host, Inventory};
use crate::kubeadm::etcd::storage;
use crate::transport::Session;

/// Whom a command is for.
#[derive(Clone)]
pub struct Scope<'a> {
    pub inventory: &'a Inventory,
    pub selected: Vec<&'a Host>,
    /// Goes on without control planes that do not answer. Only a command that cannot mistake them for blank may.
    pub does_without_control_planes: bool,
    /// If set, the hosts that `remove` took out are left out, but for those named.
    pub rejoining: Option<&'a [String]>,
    /// Hosts that must not be the lead.
    pub leaving: &'a [String],
    /// Takes hosts of a cluster that kprov did not build.
    pub adopts: bool,
    /// If no control plane has a cluster, every listed host is asked whether it belongs to one.
    pub may_create_cluster: bool,
    pub losses: Losses,
    pub bundle: Option<Rc<Bundle>>,
}

impl<'a> Scope<'a> {
    /// Every host that has not been removed.
    pub fn of(inventory: &'a Inventory) -> Self {
        let (does_without_control_planes, leaving, adopts, may_create_cluster, losses, bundle) =
            Default::default();
        let (selected, rejoining) = (inventory.hosts.values().collect(), Some(&[][..]));
        Self {
            inventory,
            selected,
            does_without_control_planes,
            rejoining,
            leaving,
            adopts,
            may_create_cluster,
            losses,
            bundle,
        }
    }
}

pub struct Surveyed<'a> {
    pub survey: Survey<'a>,
    /// The hosts that could not be reached, without which the run goes on.
    pub unreachable: Vec<Diagnostic>,
    /// Listed, but taken out by `remove`.
    pub removed: Vec<&'a str>,
}

async fn meet<'a>(fleet: &Fleet<'a>, host: &'a Host, probe: &Probe) -> Result<(Session<'a>, Facts)> {
    let session = timed(fleet.tell, &host.name, "log in", Session::open(&fleet.connector, host)).await?;
    let facts = gather(fleet, &session, host, probe).await?;
    Ok((session, facts))
}

async fn gather(fleet: &Fleet<'_>, session: &Session<'_>, host: &Host, probe: &Probe) -> Result<Facts> {
    let gather = observe_on(session, std::slice::from_ref(probe));
    let seen = timed(fleet.tell, &host.name, "gather facts", gather).await?.pop().unwrap_or_default();
    let mut facts = Facts::parse(seen, host.is_dedicated_etcd())?;
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    facts.clock_offset = facts.time.saturating_sub_unsigned(now.as_secs());
    Ok(facts)
}

/// Returns the facts of the hosts that answer, and an error for each of the others.
async fn meet_all<'a>(
    fleet: &mut Fleet<'a>,
    hosts: Vec<&'a Host>,
    probe: &Probe,
) -> (BTreeMap<&'a str, Facts>, Vec<(&'a Host, Diagnostic)>) {
    let meetings = stream::iter(hosts.into_iter().enumerate())
        .map(async |(place, host)| (place, host, meet(fleet, host, probe).await));
    let mut meetings: Vec<_> = meetings.buffer_unordered(fleet.parallel).collect().await;
    meetings.sort_by_key(|(place, ..)| *place);
    let (mut facts, mut absent) = (BTreeMap::new(), Vec::new());
    for (_, host, meeting) in meetings {
        match meeting {
            Ok((session, known)) => {
                fleet.sessions.insert(&host.name, session);
                facts.insert(host.name.as_str(), known);
            }
            Err(error) => absent.push((host, error.on(&host.name).during("connect"))),
        }
    }
    (facts, absent)
}

/// Every control plane is asked, selected or not, since one that is not heard from may hold the cluster.
pub async fn survey<'a>(fleet: &mut Fleet<'a>, scope: &Scope<'a>) -> Result<Surveyed<'a>, Vec<Diagnostic>> {
    let inventory = scope.inventory;
    let names: BTreeSet<&str> = scope.selected.iter().map(|host| host.name.as_str()).collect();
    let (asked, others) = inventory
        .hosts
        .values()
        .partition(|host| host.holds_cluster_state() || names.contains(host.name.as_str()));
    let probe = Facts::probe(&storage::configured_data_dir(inventory).map_err(|error| vec![error])?);
    let (mut facts, mut absent) = meet_all(fleet, asked, &probe).await;
    let is_blank = |host: &Host| facts.get(host.name.as_str()).is_some_and(|facts| !facts.is_node());
    if scope.may_create_cluster && inventory.control_planes().all(is_blank) {
        let (found, silent) = meet_all(fleet, others, &probe).await;
        facts.extend(found.into_iter().filter(|(_, facts)| facts.is_node()));
        for (host, error) in silent {
            let warning = Diagnostic::new("cannot tell whether the host belongs to a cluster already")
                .caused_by(error.in_one_line());
            (fleet.tell)(Event::Warning { warning: &warning.on(&host.name) });
        }
    }
    let new_survey = |facts| Survey::new(inventory, facts, &scope.selected).map_err(|error| vec![error]);
    let mut survey = new_survey(facts)?;
    let (lead, view) = find_api(fleet, &survey, scope.leaving).await;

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
    let survey = new_survey(survey.facts)?.given(
        scope.bundle.clone(),
        scope.losses,
        scope.rejoining.unwrap_or_default(),
    );
    let lead = lead.unwrap_or(survey.lead);
    let survey = survey.seen_through(lead, view);
    Ok(Surveyed { survey, unreachable, removed })
}

/// The same hosts and their cluster as they are now, over the connections that are open.
pub async fn survey_again<'a>(fleet: &Fleet<'_>, earlier: &Survey<'a>) -> Result<Surveyed<'a>> {
    let inventory = earlier.inventory;
    let probe = Facts::probe(&storage::configured_data_dir(inventory)?);
    let hosts = inventory.hosts.values().filter(|host| earlier.facts.contains_key(host.name.as_str()));
    let look = async |host: &'a Host| {
        let facts = async { gather(fleet, fleet.session(&host.name)?, host, &probe).await };
        (host.name.as_str(), facts.await)
    };
    let (mut facts, mut unreachable) = (BTreeMap::new(), Vec::new());
    for (name, found) in stream::iter(hosts).map(look).buffered(fleet.parallel).collect::<Vec<_>>().await {
        match found {
            Ok(found) => drop(facts.insert(name, found)),
            Err(error) => unreachable.push(error.on(name)),
        }
    }
    let selected: Vec<&Host> =
        earlier.selected.iter().filter_map(|name| inventory.hosts.get(*name)).collect();
    let survey = Survey::new(inventory, facts, &selected)?;
    let (lead, view) = find_api(fleet, &survey, &[]).await;
    let lead = lead.unwrap_or(survey.lead);
    let survey = survey.seen_through(lead, view);
    Ok(Surveyed { survey, unreachable, removed: Vec::new() })
}

/// The first control plane whose API answers, and what it shows.
async fn find_api<'a>(
    fleet: &Fleet<'_>,
    survey: &Survey<'a>,
    leaving: &[String],
) -> (Option<&'a Host>, Option<Rc<ClusterView>>) {
    let is_member = |host: &&Host| survey.machine(host).is_some_and(|machine| machine.facts.is_node());
    let members = survey.control_planes.iter().copied().filter(is_member);
    let mut candidates: VecDeque<&Host> = members.filter(|host| !leaving.contains(&host.name)).collect();
    // An API server whose etcd is down hangs, and would be waited for.
    let lacks_etcd = |machine: Machine| machine.runs_etcd_pod() && !machine.facts.is_running("etcd");
    candidates.make_contiguous().sort_by_key(|host| survey.machine(host).is_some_and(lacks_etcd));
    while let Some(host) = candidates.pop_front() {
        let Some(lead) = survey.machine(host) else { continue };
        match timed(fleet.tell, &host.name, "read the cluster", fleet.view_from(lead, Instant::now())).await {
            Ok(view) if view.removed_hosts().all(|name| name != host.name) => {
                return (Some(host), Some(view));
            }
            _ => {}
        }
        // All at once, since each that hangs takes its time.
        let is_ready = async |host: &&'a Host| {
            let ask = survey.machine(host)?.kubectl().then("kube get --raw /readyz").with("seconds", 8);
            fleet.session(&host.name).ok()?.run(ask).await.ok()?.succeeded().then_some(*host)
        };
        candidates = join_all(candidates.iter().map(is_ready)).await.into_iter().flatten().collect();
    }
    (None, None)
}
