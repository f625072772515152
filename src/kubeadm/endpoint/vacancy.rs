//! No cluster is created behind an endpoint or virtual IP at which another already answers.

use crate::diagnostic::{Diagnostic, Result};
use crate::facts::{HostState, Machine, Observation, Probe};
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
        false => Probe::default().command(TAKEN, sh!("vacancy").over(urls)),
    }
}

pub fn check(seen: &Observation) -> Result<()> {
    let answering = seen
        .has_asked(TAKEN)
        .then(|| seen.printed_or(TAKEN, "cannot tell whether a cluster answers at the endpoint"));
    let answering = answering.transpose()?.unwrap_or_default();
    let Some(url) = answering.lines().next() else { return Ok(()) };
    Err(Diagnostic::new(format!(
        "a cluster answers at {url} already, and none of its control planes is in the inventory"
    ))
    .hint("list that cluster's control planes, or give the new one another endpoint or virtual IP"))
}
