//! kprov turns Linux servers that answer on SSH into a Kubernetes cluster. docs/architecture.md has the map.

mod cli;
mod diagnostic;
mod document;
mod engine;
mod facts;
mod import;
#[allow(dead_code)]
mod inventory;
mod kubeadm;
mod lifecycle;
mod plan;
mod playbook;
mod preflight;
mod report;
mod resource;
mod secret;
mod shell;
mod text;
mod transport;
mod verify;

fn main() -> std::process::ExitCode {
    cli::run()
}
