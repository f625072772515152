//! Reasons not to start, looked for on all hosts before the first change.

mod expiry;
mod kernel;
mod network;
mod peers;
mod system;
#[cfg(test)]
mod tests;

pub use expiry::check as check_expiry;
pub use network::check_tunnel_stays;
pub use peers::MAX_CLOCK_SKEW_SECONDS;
pub use system::ports;

use crate::diagnostic::{Diagnostic, Findings};
use crate::facts::survey::{Machine, Survey};
use crate::inventory::host::Check;

pub fn check(survey: &Survey, findings: &mut Findings) {
    survey.selected_machines().for_each(|machine| system::check(machine, findings));
    peers::check(survey, findings);
    network::check(survey, findings);
}

/// Reports a failed check, unless the inventory overrules it for this host.
fn fail(machine: Machine, check: Check, message: String, remedy: &str, findings: &mut Findings) {
    if !machine.host.preflight.ignore.contains(&check) {
        let hint = format!("{remedy}, or set preflight.ignore = [{}]", serde_json::json!(check));
        findings.error(Diagnostic::new(message).hint(hint).on(machine.name()).during("preflight"));
    }
}

pub fn refusal(machine: Machine, message: impl Into<String>, hint: impl Into<String>) -> Diagnostic {
    Diagnostic::new(message).hint(hint).on(machine.name()).during("preflight")
}
