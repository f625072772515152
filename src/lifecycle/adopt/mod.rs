//! Taking over a cluster that kubeadm or kubespray made.
//!
//! The inventory is first brought to the cluster, until the two mean the same. Then the hosts
//! are brought to kprov's layout, which restarts their kubelets and runtimes but no pod.

pub mod add_ons;
mod control_plane;
mod kubelets;
mod live;
mod offer;
mod plain;
mod programs;
mod registries;
mod take_over;

pub use self::control_plane::{Restart, add_hand_edits, restarts};
pub use self::live::{LiveCluster, LiveHost};
pub use self::offer::Offer;
pub use self::take_over::{afterwards, tasks};
use crate::diagnostic::Result;

/// Everything that is known without asking a host again.
pub fn bring_to_cluster(offer: &mut Offer, live: &LiveCluster) -> Result<()> {
    plain::hosts(offer, live)?;
    plain::cluster(offer, live)?;
    plain::network(offer, live)?;
    plain::check_etcd(offer, live)?;
    registries::settings(offer, live)?;
    control_plane::arguments(offer, live)?;
    control_plane::the_rest(offer, live)?;
    kubelets::settings(offer, live)
}
