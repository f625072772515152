//! When an API server may stop, and when its stop is an outage that the plan must state.

use std::net::IpAddr;

use crate::facts::Machine;
use crate::kubeadm::version;
use crate::resource::{Change, Restart};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApiServer {
    Ready,
    /// It runs, and is slow or fails a check. It may well be serving.
    Unready,
    /// It has no process, or its own member of etcd has no leader.
    Down,
    /// It could not be asked.
    Unknown,
}

/// `peers` are the cluster's other API servers.
pub fn may_stop(own: ApiServer, peers: &[ApiServer]) -> bool {
    own == ApiServer::Down
        || peers.is_empty()
        || peers.contains(&ApiServer::Ready)
        // None is better off, and they go one at a time.
        || own == ApiServer::Unready && peers.contains(&ApiServer::Unready)
}

/// The other control planes that are in the cluster, listed or not.
pub fn peers<'a>(machine: Machine<'a>) -> impl Iterator<Item = (&'a str, IpAddr)> {
    let survey = machine.survey;
    let is_peer = move |name: &str| {
        name != machine.name() && survey.facts.get(name).is_none_or(|facts| facts.is_node())
    };
    survey.api_servers().filter(move |(name, _)| is_peer(name))
}

/// A kubelet of another version may start the static pods anew.
fn replaces_kubelet(machine: Machine, change: &Change) -> bool {
    change.restarts.contains(&Restart::Kubelet) && version::is_upgrading(machine)
}

/// Whether it may take the host's API server away. One that is stacked on etcd has no other member to turn to.
pub fn stops_api_server(machine: Machine, change: &Change) -> bool {
    let stops = |restart: &Restart| {
        matches!(restart, Restart::ApiServer | Restart::Host)
            || restart.stops_etcd() && machine.inventory.has_stacked_etcd()
    };
    machine.host.is_control_plane()
        && (change.restarts.iter().any(stops) || replaces_kubelet(machine, change))
}

/// The warning for a change during which clients have no API.
pub fn outage(machine: Machine, change: &Change) -> Option<String> {
    let (facts, survey) = (machine.facts, machine.survey);
    let stops_api = stops_api_server(machine, change) && facts.is_running("kube-apiserver");
    let stops_only_member = change.restarts.iter().any(Restart::stops_etcd)
        && machine.holds_etcd()
        && facts.is_running("etcd")
        && !machine.inventory.has_stacked_etcd()
        && survey.etcd_machines().filter(|member| member.facts.is_node()).count() == 1;
    let is = if change.restarts.iter().any(Restart::stops_api) { "is" } else { "may be" };
    if stops_only_member || stops_api && peers(machine).next().is_none() {
        return Some(format!(
            "no other host can stand in for this one, so the API {is} down during the restart"
        ));
    }
    let is_endpoint = machine.inventory.cluster.endpoint().host.parse() == Ok(machine.address());
    (stops_api && is_endpoint).then(|| {
        format!(
            "cluster.endpoint is this host's address, so the API {is} down for its clients during the restart"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::ApiServer::{Down, Ready, Unknown, Unready};
    use super::*;
    use crate::facts::fixture::Fixture;

    #[test]
    fn the_last_api_server_that_may_be_serving_does_not_stop() {
        let cases: [(ApiServer, &[ApiServer], bool); 9] = [
            (Ready, &[], true),
            (Ready, &[Down, Ready], true),
            (Ready, &[Down, Down], false),
            (Ready, &[Unready, Unknown], false),
            (Unready, &[Down, Down], false),
            (Unready, &[Unready, Down], true),
            (Unknown, &[Unready, Unready], false),
            (Unknown, &[Ready], true),
            (Down, &[Down, Unknown], true),
        ];

        for (own, peers, verdict) in cases {
            assert_eq!(may_stop(own, peers), verdict, "{own:?} beside {peers:?}");
        }
    }

    fn outage_of(cluster: &mut Fixture, restart: Restart) -> Option<String> {
        cluster.run("cp1", "kube-apiserver");
        let survey = cluster.survey(&[]);
        outage(survey.machines().next().unwrap(), &Change { restarts: vec![restart], ..Change::default() })
    }

    #[test]
    fn the_plan_states_the_outage_of_a_lone_control_plane_and_of_the_endpoints_host() {
        let mut lone = Fixture::of(&["cp1", "w1"]);
        for restart in [Restart::ApiServer, Restart::Etcd, Restart::Host] {
            assert!(outage_of(&mut lone, restart).unwrap().contains("the API is down"));
        }
        assert_eq!(outage_of(&mut lone, Restart::Scheduler), None);

        lone.nodes.push(("cp2".into(), 9));
        assert_eq!(outage_of(&mut lone, Restart::ApiServer), None, "an unlisted control plane stands in");

        let mut pinned = Fixture::with(&["cp1", "cp2"], "cluster.endpoint = '192.0.2.1:6443'");
        assert!(outage_of(&mut pinned, Restart::ApiServer).unwrap().contains("cluster.endpoint"));
    }
}
