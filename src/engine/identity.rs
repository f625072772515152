//! Proving that a run is still on the cluster that it began on.

use super::fleet::Fleet;
use super::retry;
use crate::diagnostic::Result;
use crate::facts::Machine;
use crate::facts::identity::ClusterIdentity;

pub async fn read(fleet: &Fleet<'_>, plane: Machine<'_>) -> Result<ClusterIdentity> {
    ClusterIdentity::parse(&fleet.observe(plane.name(), ClusterIdentity::probe(plane)).await?)
}

/// Asks the API server on `plane`, which may be starting. There is nothing to compare if the run began with no API.
pub async fn confirm(fleet: &Fleet<'_>, plane: Machine<'_>) -> Result<()> {
    let Some(earlier) = fleet.identity.get() else { return Ok(()) };
    retry(plane.timeout(), async || read(fleet, plane).await).await?.check_continues(earlier)
}
