//! `import kubespray`, with ansible-core as the judge of parsing and kubeadm as the judge of the result.
#![allow(clippy::unwrap_used, clippy::panic)]

mod ansible;
mod corpus;
mod effects;
mod folder;
mod generated;
mod limits;
mod reading;
mod result;
mod secrets;
#[path = "../support/mod.rs"]
mod support;
mod table;
