//! The cluster tier: servers with their own kernel, systemd and kubelet. Run it with `tests/run cluster`.
#![allow(clippy::unwrap_used, clippy::panic)]

mod add_ons;
mod availability;
mod building;
mod hosts;
mod interruptions;
mod lab;
mod life_cycle;
mod moving;
mod operators;
mod reconfiguring;
#[path = "../support/mod.rs"]
mod support;
