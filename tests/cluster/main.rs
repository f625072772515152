//! The cluster tier: servers with their own kernel, systemd and kubelet. Run it with `tests/run cluster`.
#![allow(clippy::unwrap_used, clippy::panic)]

mod add_ons;
mod addresses;
mod availability;
mod building;
mod day_two;
mod health;
mod hosts;
mod interruptions;
mod lab;
mod life_cycle;
mod moving;
mod networks;
mod operators;
mod production;
mod reconfiguring;
mod releases;
mod rotating;
mod servers;
#[path = "../support/mod.rs"]
mod support;
mod upgrading;
mod upstream;
mod workload;
