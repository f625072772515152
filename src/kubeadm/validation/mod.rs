//! What the kubelet, the control plane and kubeadm would refuse, found before any host changes.
//!
//! The rules judge each document as it is after its patches, so it does not matter whether a value came from a
//! key, an argument or a patch.

mod admission;
mod control_plane;
pub mod coredns;
pub mod files;
mod kubeadm;
mod kubelet;
pub mod kubelet_flags;
mod kubelet_overlay;
mod networking;
mod outdated;
pub mod removed;
mod types;

use std::rc::Rc;

pub use self::control_plane::removal_of_plugin;
use crate::diagnostic::{Diagnostic, Findings, Location};
use crate::facts::Machine;
use crate::inventory::Target;
use crate::inventory::patch::Patch;
use crate::inventory::patching::Patched;

/// One document, and where its faults go.
struct Review<'a> {
    machine: Machine<'a>,
    patched: &'a Patched,
    findings: &'a mut Findings,
}

impl Review<'_> {
    /// The last patch that changed anything at or below one of these dotted paths.
    fn patch_of(&self, paths: &[&str]) -> Option<Rc<Patch>> {
        let is_below =
            |leaf: &[String], path: &str| leaf.iter().zip(path.split('.')).all(|(key, part)| key == part);
        let applied = self.patched.trace.iter().rev().find(|applied| {
            applied.differences.iter().any(|leaf| paths.iter().any(|path| is_below(&leaf.path, path)))
        });
        applied.map(|applied| applied.patch.clone())
    }

    fn refuse(&mut self, at: Location, message: impl Into<String>, hint: impl Into<String>) {
        self.findings.error(Diagnostic::new(message).at(at).hint(hint));
    }

    fn warn(&mut self, at: Location, message: impl Into<String>, hint: impl Into<String>) {
        self.findings.warn(Diagnostic::new(message).at(at).hint(hint));
    }
}

pub fn check(machine: Machine, target: Target, patched: &Patched, findings: &mut Findings) {
    let review = &mut Review { machine, patched, findings };
    outdated::check_patches(review, target);
    match target {
        Target::Kubelet => kubelet::check(review),
        Target::KubeadmCluster => {
            kubeadm::check(review);
            control_plane::check(review);
            outdated::check_cluster_keys(review);
        }
        Target::KubeadmInit | Target::KubeadmJoin | Target::KubeProxy => kubeadm::check(review),
        _ => {}
    }
}
