//! `import kubespray`, with ansible-core as the judge of parsing and kubeadm as the judge of the result.
#![allow(clippy::unwrap_used, clippy::panic)]

mod ansible;
mod corpus;
mod downloads;
mod effects;
mod features;
mod fidelity;
mod flat;
mod folder;
mod generated;
mod hooks;
mod judge;
mod layouts;
mod limits;
mod losses;
mod reading;
mod releases;
mod report;
mod result;
mod secrets;
#[path = "../support/mod.rs"]
mod support;
mod table;
mod templates;
