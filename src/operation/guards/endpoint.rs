//! The host behind `cluster.endpoint` does not leave a cluster that goes on.

use std::net::IpAddr;

use crate::diagnostic::{Diagnostic, Result};
use crate::engine::Fleet;
use crate::facts::{Probe, Survey};
use crate::shell::Script;

/// As the lead resolves it.
async fn addresses_of(fleet: &Fleet<'_>, survey: &Survey<'_>, host: &str) -> Result<Vec<IpAddr>> {
    if let Ok(address) = host.parse() {
        return Ok(vec![address]);
    }
    let probe = Probe::default().command("addresses", Script::new("getent ahosts").arg(host));
    let printed = fleet
        .observe(&survey.lead.name, probe)
        .await?
        .printed_or("addresses", format!("cannot tell where the endpoint {host} leads"))?;
    Ok(printed.lines().filter_map(|line| line.split(' ').next()?.parse().ok()).collect())
}

/// A host that is dead may go: the nodes have lost it already, and the endpoint cannot move while it is listed.
pub async fn check_stays(fleet: &Fleet<'_>, survey: &Survey<'_>, leaving: &[&str]) -> Result<()> {
    let planes = leaving.iter().filter_map(|name| survey.node(name)).filter(|node| node.is_control_plane());
    let is_alive = |name: &str| survey.facts.get(name).map(|facts| facts.is_node());
    let planes: Vec<_> = planes.filter(|node| is_alive(node.name()).unwrap_or(!node.is_silent())).collect();
    let host = match survey.endpoint_move()? {
        Some(moving) => Some(moving.old_host().to_owned()),
        None => survey.inventory.cluster.endpoint.as_ref().map(|endpoint| endpoint.host.clone()),
    };
    let Some(host) = host.filter(|_| !planes.is_empty()) else { return Ok(()) };
    let ways = addresses_of(fleet, survey, &host).await?;
    let holder = |way: &IpAddr| planes.iter().find(|node| node.addresses().contains(way));
    match ways.iter().map(holder).collect::<Option<Vec<_>>>().as_deref() {
        Some([node, ..]) => Err(Diagnostic::new(format!(
            "the cluster's endpoint {host} leads only to this host, so nodes would lose the API"
        ))
        .on(node.name())
        .hint("first move cluster.endpoint and apply, or point its name at a control plane that stays")),
        _ => Ok(()),
    }
}
