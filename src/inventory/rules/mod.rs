//! Mistakes that show only when settings are held against each other.

mod availability;
mod cluster;
mod hosts;
mod network;
mod pins;
mod rollout;
mod routing;
mod sources;
mod versions;

use super::Inventory;
use crate::diagnostic::{Diagnostic, Findings, Location};

pub fn check(inventory: &Inventory, findings: &mut Findings) {
    cluster::check(inventory, findings);
    availability::check(inventory, findings);
    network::check(inventory, findings);
    routing::check(inventory, findings);
    hosts::check(inventory, findings);
    rollout::check(inventory, findings);
    versions::check(inventory, findings);
}

fn mistake(location: Location, message: impl Into<String>, hint: impl Into<String>) -> Diagnostic {
    Diagnostic::new(message).at(location).hint(hint)
}
