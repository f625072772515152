//! The settings of a production inventory: each takes effect on a live cluster, and is undone when it is removed.

mod cloud;
mod control_plane;
mod data_dirs;
mod hardening;
mod hosts;

use crate::rig::Rig;

/// Applies the inventory, which must leave nothing to do.
#[track_caller]
fn converge(rig: &Rig, settings: &str) {
    rig.set(settings);
    rig.kprov("apply --yes").exits(0);
    rig.kprov("plan --exit-code").exits(0);
}
