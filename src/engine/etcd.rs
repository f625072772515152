//! Asking etcd, changing its members, and the guard before a member stops.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::fleet::Fleet;
use super::retry;
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::facts::etcd::{Etcd, Member, MemberList, gateway};
use crate::facts::{Machine, Probe, Survey};
use crate::kubeadm::etcd::{listing, repair};
use crate::resource::change::EtcdMember;
use crate::resource::{Change, Restart};
use crate::shell::Script;
use crate::text::{https_url, joined};

/// etcd refuses to change its members for some seconds after any such change.
const SETTLING: Duration = Duration::from_secs(60);

/// Asks every host that may hold a member, also those that joined during this run.
pub async fn look(fleet: &Fleet<'_>, survey: &Survey<'_>) -> Etcd {
    with_unlisted(fleet, survey, look_among(fleet, survey.etcd_machines()).await).await
}

pub async fn look_among<'a>(fleet: &Fleet<'_>, machines: impl Iterator<Item = Machine<'a>>) -> Etcd {
    ask_all(fleet, machines, |_| Probe::default()).await
}

/// As `look`, and at each member's data and log too.
pub async fn look_closely(fleet: &Fleet<'_>, survey: &Survey<'_>) -> Etcd {
    with_unlisted(fleet, survey, ask_all(fleet, survey.etcd_machines(), repair::probe).await).await
}

/// Asks the members that the inventory lacks, from a host whose own member has answered.
async fn with_unlisted(fleet: &Fleet<'_>, survey: &Survey<'_>, mut etcd: Etcd) -> Etcd {
    let Some(asker) = etcd.statuses.keys().next().cloned() else { return etcd };
    let started =
        listing::unlisted_members(survey, &etcd).into_iter().filter(|member| !member.name.is_empty());
    let unlisted: Vec<(String, IpAddr)> =
        started.filter_map(|member| Some((member.name.clone(), member.addresses().next()?))).collect();
    for (name, address) in unlisted {
        let seen = fleet.observe(&asker, Etcd::probe(address)).await;
        etcd.learn(&name, seen);
    }
    etcd
}

/// Also takes the lead from a control plane whose member has lost its data, as its API may still answer from its cache.
pub async fn learn_for_repairs<'a>(fleet: &Fleet<'_>, mut survey: Survey<'a>) -> Survey<'a> {
    let etcd = look_closely(fleet, &survey).await;
    let damaged = survey.machine(survey.lead).filter(|lead| repair::damage(&etcd, *lead).is_some());
    let donor =
        damaged.and_then(|lead| repair::donor(&etcd, lead)).filter(|donor| donor.host.is_control_plane());
    if let Some((donor, host)) =
        donor.and_then(|donor| Some((donor, survey.inventory.hosts.get(donor.name())?)))
    {
        let view = fleet.view_from(donor, Instant::now()).await.ok();
        survey = survey.seen_through(host, view);
    }
    survey.with_etcd(etcd)
}

async fn ask_all<'a>(
    fleet: &Fleet<'_>,
    machines: impl Iterator<Item = Machine<'a>>,
    more: fn(Machine) -> Probe,
) -> Etcd {
    let ask = async |machine: Machine<'a>| {
        let probe = Etcd::probe(machine.address()).and(more(machine));
        (machine.name(), fleet.observe(machine.name(), probe).await)
    };
    let mut etcd = Etcd::default();
    join_all(machines.map(ask)).await.into_iter().for_each(|(host, seen)| etcd.learn(host, seen));
    etcd
}

/// Fails unless etcd can do without the host for the length of the change.
pub async fn check_can_spare(fleet: &Fleet<'_>, machine: Machine<'_>, change: &Change) -> Result<()> {
    let planes = machine.survey.nodes().filter(|node| node.is_control_plane());
    let has_unlisted_peer = machine.inventory.has_stacked_etcd() && planes.count() > 1;
    let members = machine.inventory.etcd_members().count() + machine.survey.etcd_leavers.len();
    if !machine.holds_etcd() || members < 2 && !has_unlisted_peer {
        return Ok(());
    }
    let etcd = look(fleet, machine.survey).await;
    // Two members cannot lose one, but may restart what is not etcd itself.
    match etcd.all_are_healthy() && !change.restarts.iter().any(Restart::stops_etcd) {
        true => Ok(()),
        false => etcd.check_can_stop(machine.name()),
    }
}

/// One request to the member at `address`, from `machine` and with its certificate.
async fn call(
    fleet: &Fleet<'_>,
    machine: Machine<'_>,
    address: IpAddr,
    path: &str,
    body: Value,
) -> Result<String> {
    let script =
        gateway(address).then(Script::new("etcd_api").arg(format!("cluster/member/{path}")).arg(body));
    Ok(fleet
        .session(machine.name())?
        .run(script)
        .await?
        .or_fail(format!("etcd refuses to {path} a member"))?
        .text())
}

async fn members(fleet: &Fleet<'_>, machine: Machine<'_>, address: IpAddr) -> Result<Vec<Member>> {
    let answer = call(fleet, machine, address, "list", json!({})).await?;
    serde_json::from_str::<MemberList>(&answer).map(|list| list.members).context("cannot read etcd's members")
}

/// Returns the member, if there was one to remove.
pub async fn remove_member(
    fleet: &Fleet<'_>,
    survey: &Survey<'_>,
    which: &EtcdMember,
) -> Result<Option<Member>> {
    let etcd = look(fleet, survey).await;
    etcd.require_members()?;
    let refusal = |message: String| Diagnostic::new(message).caused_by(etcd.describe());
    let member = match which {
        EtcdMember::At(address) => etcd.member_at(*address)?,
        EtcdMember::WithId(id) => etcd.members.iter().find(|member| member.id == *id),
    };
    let Some(member) = member else {
        return if etcd.leader.is_some() { Ok(None) } else { Err(refusal("etcd has no leader".into())) };
    };
    let stays = |machine: &Machine| {
        etcd.member_running_on(machine.name())
            .is_some_and(|other| other != member && !other.is_learner && etcd.is_healthy(other))
    };
    let Some(survivor) = survey.etcd_machines().find(stays).filter(|_| etcd.can_remove(member)) else {
        return Err(refusal(format!(
            "etcd has no quorum with which to remove its member at {}",
            member.place()
        ))
        .hint("bring a member back, or see `kprov etcd restore --from-member`"));
    };
    // etcd may apply a change that it fails to confirm, so the list decides.
    let remove = async || {
        let removed = call(fleet, survivor, survivor.address(), "remove", json!({"ID": member.id})).await;
        match members(fleet, survivor, survivor.address()).await?.iter().any(|other| other.id == member.id) {
            true => removed.and(Err(Diagnostic::new("etcd still lists the member"))),
            false => Ok(Some(member.clone())),
        }
    };
    retry(SETTLING, remove).await
}

/// A learner has no vote, so a member that never starts cannot cost the quorum. Returns its `--initial-cluster`.
pub async fn add_learner(fleet: &Fleet<'_>, machine: Machine<'_>, via: IpAddr) -> Result<String> {
    let add = async || {
        let peer = https_url(machine.address(), 2380);
        let added = call(fleet, machine, via, "add", json!({"peerURLs": [peer], "isLearner": true})).await;
        let members = members(fleet, machine, via).await?;
        let is_new = |member: &Member| member.is_learner && member.is_at(machine.address());
        if !members.iter().any(is_new) {
            return added.and(Err(Diagnostic::new("etcd does not list the new member")));
        }
        let peers = members.iter().flat_map(|member| {
            let name = if is_new(member) { machine.name() } else { &member.name };
            member.peer_urls.iter().map(move |url| format!("{name}={url}"))
        });
        Ok(joined(peers, ","))
    };
    retry(SETTLING, add).await
}

pub async fn promote_learner(fleet: &Fleet<'_>, machine: Machine<'_>, via: IpAddr) -> Result<()> {
    let promote = async || match members(fleet, machine, via)
        .await?
        .iter()
        .find(|member| member.is_at(machine.address()))
    {
        Some(member) if member.is_learner => {
            call(fleet, machine, via, "promote", json!({"ID": member.id})).await.map(drop)
        }
        Some(_) => Ok(()),
        None => Err(Diagnostic::new("etcd no longer lists the new member")),
    };
    retry(machine.timeout(), promote).await
}

/// A change of members needs a quorum, so it goes through a member that has one. A lone member is its own.
pub async fn move_member(fleet: &Fleet<'_>, machine: Machine<'_>, from: &[IpAddr]) -> Result<()> {
    let update = async || {
        let etcd = look_among(fleet, machine.survey.etcd_machines()).await;
        let is_own =
            |member: &&Member| member.name == machine.name() || from.iter().any(|old| member.is_at(*old));
        let member = etcd.member_running_on(machine.name()).or_else(|| etcd.members.iter().find(is_own));
        let unknown =
            || Diagnostic::new("cannot give etcd the member's new address").caused_by(etcd.describe());
        let member = member.ok_or_else(unknown)?;
        if member.is_at(machine.address()) || !member.has_address() {
            return Ok(());
        }
        let has_quorum =
            |peer: &Machine| etcd.member_running_on(peer.name()).is_some_and(|one| etcd.is_healthy(one));
        let peers = machine.survey.etcd_machines().filter(has_quorum);
        let via = peers.min_by_key(|peer| peer.name() == machine.name()).ok_or_else(unknown)?;
        let request = json!({"ID": member.id, "peerURLs": [https_url(machine.address(), 2380)]});
        call(fleet, via, via.address(), "update", request).await.map(drop)
    };
    retry(machine.timeout(), update).await
}
