//! No cluster is created behind an endpoint or virtual IP at which another already answers.

use crate::diagnostic::{Diagnostic, Result};
use crate::facts::HostState;
use crate::facts::probe::{Observation, Probe};
use crate::facts::survey::Machine;
use crate::shell::Script;
use crate::text::https_url;

const TAKEN: &str = "endpoints that answer";

/// For the host that is to run init. After a failed attempt, or in a restore, the API that answers may be its own.
pub fn probe(lead: Machine) -> Probe {
    let cluster = &lead.inventory.cluster;
    let endpoint = cluster.endpoint.as_ref().map(|_| super::endpoint_url(lead));
    let virtual_ip = cluster.virtual_ip.as_ref().map(|vip| https_url(vip.address.0, cluster.api_port()));
    let urls: indexmap::IndexSet<String> = endpoint.into_iter().chain(virtual_ip).collect();
    match urls.is_empty() || lead.facts.state != HostState::Blank || lead.facts.has_staged_backup() {
        true => Probe::default(),
        false => Probe::default().command(TAKEN, Script::new(include_str!("vacancy.sh")).over(urls)),
    }
}

pub fn check(seen: &Observation) -> Result<()> {
    seen.output(TAKEN)
        .or_fail("cannot tell whether a cluster answers at the endpoint")?
        .text()
        .lines()
        .next()
        .map_or(Ok(()), |url| {
            Err(Diagnostic::new(format!(
                "a cluster answers at {url} already, and none of its control planes is in the inventory"
            ))
            .hint("list that cluster's control planes, or give the new one another endpoint or virtual IP"))
        })
}
