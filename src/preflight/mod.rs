//! Reasons not to start, looked for on all hosts before the first change.

mod expiry;
mod firewall;
mod kernel;
mod network;
mod peers;
mod system;

pub use expiry::check as check_expiry;
pub use network::check_tunnel_stays;
pub use peers::MAX_CLOCK_SKEW_SECONDS;
pub use system::ports;

use crate::diagnostic::{Diagnostic, Findings};
use crate::facts::{Machine, Survey};
use crate::inventory::Version;
use crate::inventory::host::Check;

/// What the hosts are to get, as far as only kubeadm's documents or the add-on catalogue tell it.
pub struct Wanted {
    pub etcd_data_dir: String,
    pub cilium: Option<Version>,
}

pub fn check(survey: &Survey, wanted: &Wanted, findings: &mut Findings) {
    survey.selected_machines().for_each(|machine| system::check(machine, wanted, findings));
    survey.selected_machines().for_each(|machine| firewall::check(machine, findings));
    peers::check(survey, findings);
    network::check(survey, findings);
}

/// Reports a failed check, unless the inventory overrules it for this host.
fn fail(machine: Machine, check: Check, message: String, remedy: &str, findings: &mut Findings) {
    if !machine.host.preflight.ignore.contains(&check) {
        let hint = format!("{remedy}, or set preflight.ignore = [{}]", serde_json::json!(check));
        findings.error(refusal(machine, message, hint));
    }
}

pub fn refusal(machine: Machine, message: impl Into<String>, hint: impl Into<String>) -> Diagnostic {
    Diagnostic::new(message).hint(hint).on(machine.name()).during("preflight")
}
