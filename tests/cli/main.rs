//! The commands that reach no host, with the real kubeadm and containerd as judges of what they render.
#![allow(clippy::unwrap_used, clippy::panic)]

mod add_ons;
mod check;
mod containerd;
mod crio;
mod dns;
mod editors;
mod kubeadm;
mod layers;
mod patches;
mod playbooks;
mod project;
#[path = "../support/mod.rs"]
mod support;
