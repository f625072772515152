//! The host tier: real SSH servers in namespaces, with real kubeadm, containerd, etcd and API server.
//! systemd and the kubelet are stand-ins. docs/testing.md says what that can and cannot prove.
#![allow(clippy::unwrap_used, clippy::panic)]

mod building;
mod interruptions;
mod preflight;
mod preparing;
mod reconfiguring;
mod rig;
mod sources;
#[path = "../support/mod.rs"]
mod support;
mod transport;
