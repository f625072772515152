//! Whether the cluster is between two ways to its API.

use super::view::{ClusterView, RECORDS};
use crate::diagnostic::Result;
use crate::inventory::Inventory;

/// The key, in kprov's ConfigMap, of the endpoint that a move began from. It stays until every client has moved.
pub const MOVE_RECORD: &str = "endpoint-move";

#[derive(Clone, Debug)]
pub struct EndpointMove {
    /// As `HOST:PORT`.
    pub from: String,
    /// If so, some clients may have moved already.
    pub has_begun: bool,
}

impl EndpointMove {
    pub fn of(inventory: &Inventory, view: &ClusterView) -> Result<Option<Self>> {
        if let Some(from) = view.stored(RECORDS, MOVE_RECORD)?.as_str() {
            return Ok(Some(Self { from: from.into(), has_begun: true }));
        }
        // After a restore, only kprov's own record is still the backup's.
        let configs =
            [view.stored(RECORDS, "kubeadm-config")?, view.stored("kubeadm-config", "ClusterConfiguration")?];
        let from = configs.iter().find_map(|config| config["controlPlaneEndpoint"].as_str());
        let (network, cluster) = (view.stored(RECORDS, "network")?, &inventory.cluster);
        let changes_loopback = !network.is_null() && (network["loopback"] == true) != cluster.uses_loopback();
        let from = from.filter(|from| changes_loopback || *from != cluster.endpoint().to_string());
        Ok(from.map(|from| Self { from: from.into(), has_begun: false }))
    }

    pub fn old_host(&self) -> &str {
        self.from.rsplit_once(':').map_or(&*self.from, |(host, _)| host).trim_matches(['[', ']'])
    }
}
