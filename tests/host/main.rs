//! The host tier: real SSH servers in namespaces, with real kubeadm, containerd, etcd and API server.
//! systemd and the kubelet are stand-ins. docs/testing.md says what that can and cannot prove.
#![allow(clippy::unwrap_used, clippy::panic)]

mod add_ons;
mod adopting;
mod any_text;
mod availability;
mod bastions;
mod building;
mod bundles;
mod certificates;
mod compatibility;
mod distributions;
mod draining;
mod endpoint;
mod etcd;
mod etcd_layouts;
mod health;
mod history;
mod hooks;
mod images;
mod interruptions;
mod like_ssh;
mod logins;
mod misbehaving;
mod networks;
mod other_managers;
mod playbooks;
mod preflight;
mod preparing;
mod production;
mod reconfiguring;
mod resetting;
mod rig;
mod rotating_cas;
mod safety;
mod self_joining;
mod sources;
#[path = "../support/mod.rs"]
mod support;
mod sweep;
mod timing;
mod torture;
mod tracing;
mod transport;
mod trap;
mod upgrading;
