//! kprov turns Linux servers that answer on SSH into a Kubernetes cluster. docs/architecture.md has the map.

#[macro_use]
mod shell;

mod addon;
mod cli;
mod crypto;
mod diagnostic;
mod document;
mod draft;
mod engine;
mod facts;
#[cfg(any(test, fuzzing))]
#[path = "../tests/fuzz/mod.rs"]
mod fuzz;
mod health;
mod history;
mod import;
mod inventory;
mod kubeadm;
mod limits;
mod operation;
mod plan;
mod playbook;
mod preflight;
mod report;
mod resource;
mod secret;
mod text;
mod transport;
mod user_data;
mod verify;

pub use cli::run;
