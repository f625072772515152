//! The gate before anything stops on a control plane or a member of etcd, whichever command or playbook asks.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::event::{Event, Limit};
use super::fleet::Fleet;
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::Machine;
use crate::facts::etcd::gateway;
use crate::kubeadm::scripts;
use crate::plan::disruption::{self, ApiServer};
use crate::resource::{Change, Restart};
use crate::shell::Script;
use crate::text::{https_url, joined};
use crate::transport::SHORT;

const PAUSE: Duration = Duration::from_secs(2);

async fn ask(fleet: &Fleet<'_>, host: &str, script: Script) -> ApiServer {
    let answer = async { fleet.session(host)?.run_long(&script.with("seconds", 10), SHORT).await };
    match answer.await.map(|output| output.text()).as_deref().map(str::trim) {
        Ok("ready") => ApiServer::Ready,
        Ok("unready") => ApiServer::Unready,
        Ok("down") => ApiServer::Down,
        _ => ApiServer::Unknown,
    }
}

async fn state_of(fleet: &Fleet<'_>, plane: Machine<'_>) -> ApiServer {
    let helpers = plane.kubectl().then(gateway(plane.address())).then(scripts::processes());
    let script = helpers.then(sh!("gate"));
    ask(fleet, plane.name(), script.with("is_stacked", plane.inventory.has_stacked_etcd())).await
}

/// A peer that kprov has no connection to is asked over the network, from `machine`.
async fn state_of_peer(
    fleet: &Fleet<'_>,
    machine: Machine<'_>,
    (name, address): (&str, IpAddr),
) -> ApiServer {
    if let Some(peer) = machine.survey.control_plane_machines().find(|plane| plane.name() == name) {
        return state_of(fleet, peer).await;
    }
    let script = Script::new("kube get --raw /readyz >/dev/null; echo ready");
    let server = https_url(address, machine.inventory.cluster.api_port());
    ask(fleet, machine.name(), machine.kubectl().then(script.with("server", server))).await
}

/// Whether the host's API server is down already, and the change leaves etcd alone. Nothing is then left to protect.
pub async fn is_down(fleet: &Fleet<'_>, machine: Machine<'_>, change: &Change) -> bool {
    machine.host.is_control_plane()
        && !change.restarts.iter().any(Restart::stops_etcd)
        && state_of(fleet, machine).await == ApiServer::Down
}

/// Fails unless the API goes on without this host, through a control plane that `stays`.
pub async fn check_stand_in(
    fleet: &Fleet<'_>,
    machine: Machine<'_>,
    stays: impl Fn(&str) -> bool,
) -> Result<()> {
    let peers: Vec<_> = disruption::peers(machine).filter(|(name, _)| stays(name)).collect();
    if peers.is_empty() {
        return Ok(());
    }
    let asked = join_all(peers.iter().map(|peer| state_of_peer(fleet, machine, *peer)));
    let (own, states) = tokio::join!(state_of(fleet, machine), asked);
    if disruption::may_stop(own, &states) {
        return Ok(());
    }
    let describe = |((name, _), state): (&(&str, IpAddr), &ApiServer)| match state {
        ApiServer::Down => format!("{name}'s is down"),
        ApiServer::Unknown => format!("{name}'s does not answer"),
        _ => format!("{name}'s is not ready"),
    };
    Err(Diagnostic::new("no other API server could stand in for this host's")
        .caused_by(joined(peers.iter().zip(&states).map(describe), ", "))
        .hint("bring another back first, or remove those that are gone; `kprov doctor` looks for the cause"))
}

/// Returns once the change may begin. Another API server is waited for, since the run itself may be repairing it.
pub async fn pass(fleet: &Fleet<'_>, machine: Machine<'_>, task: &str, change: &Change) -> Result<()> {
    // A drain is the start of a restart, so it is refused before it has moved any pod.
    let needs_stand_in =
        disruption::stops_api_server(machine, change) || change.drains() && machine.host.is_control_plane();
    let began = Instant::now();
    loop {
        if let Err(error) = super::etcd::check_can_spare(fleet, machine, change).await {
            return if is_down(fleet, machine, change).await { Ok(()) } else { Err(error) };
        }
        let verdict = if needs_stand_in { check_stand_in(fleet, machine, |_| true).await } else { Ok(()) };
        if verdict.is_ok() || began.elapsed() > machine.timeout() {
            return verdict;
        }
        let until = Some(Limit::since(began, machine.timeout()));
        (fleet.tell)(Event::waiting(
            machine.name(),
            task,
            "waiting for another API server to stand in",
            until,
        ));
        tokio::time::sleep(PAUSE).await;
    }
}
