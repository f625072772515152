//! The guard before a control plane restarts: etcd must be able to lose it.

use futures_util::future::join_all;

use super::fleet::Fleet;
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::survey::Site;
use crate::resource::joined;
use crate::shell::Script;

async fn is_healthy(fleet: &Fleet<'_>, plane: Site<'_>) -> bool {
    let ask = plane.kubectl().then(Script::new("kube get --raw /readyz/etcd --request-timeout 10s"));
    let Ok(session) = fleet.session(plane.name()) else { return false };
    session.run(ask).await.is_ok_and(|output| output.succeeded())
}

pub async fn check(fleet: &Fleet<'_>, site: Site<'_>, restarts: &[String]) -> Result<()> {
    let members: Vec<Site> =
        site.survey.control_plane_sites().filter(|plane| plane.facts.is_node()).collect();
    if members.len() < 2 {
        return Ok(());
    }
    let health = join_all(members.iter().map(|plane| is_healthy(fleet, *plane))).await;
    let unhealthy: Vec<&str> =
        members.iter().zip(health).filter(|(_, is_up)| !is_up).map(|(plane, _)| plane.name()).collect();
    let lost =
        unhealthy.len() + usize::from(restarts.iter().any(|part| part == "etcd") || !unhealthy.is_empty());
    // A member that is down already costs nothing more, and mending it is the way out.
    if unhealthy.contains(&site.name()) || members.len().saturating_sub(lost) > members.len() / 2 {
        return Ok(());
    }
    let error = Diagnostic::new("etcd could not keep its quorum without this host");
    Err(match unhealthy.is_empty() {
        true => error.caused_by("two members cannot lose one").hint("add a third control plane first"),
        false => {
            error.caused_by(format!("not healthy: {}", joined(unhealthy, ", "))).hint("mend those first")
        }
    })
}
