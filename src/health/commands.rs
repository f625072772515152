//! The command lines that findings offer.

use crate::facts::{Machine, Survey};
use crate::inventory::Inventory;
use crate::shell::{quote, quote_if_needed};

pub fn kprov(inventory: &Inventory, command: &str) -> String {
    format!("kprov {command} {}", quote_if_needed(inventory.file()))
}

pub fn apply(inventory: &Inventory) -> String {
    kprov(inventory, "apply")
}

/// Lacks the command to run.
pub fn exec_as_root(inventory: &Inventory, host: &str) -> String {
    format!("{} --limit {host} --sudo --", kprov(inventory, "exec"))
}

/// `line` is shell code.
pub fn on_host(machine: Machine, line: &str) -> String {
    format!("{} {}", exec_as_root(machine.inventory, machine.name()), quote(line))
}

pub fn kubectl(survey: &Survey, words: &[&str]) -> String {
    let words: Vec<String> = words.iter().map(|word| quote_if_needed(word)).collect();
    let exec = exec_as_root(survey.inventory, &survey.lead.name);
    format!("{exec} kubectl --kubeconfig /etc/kubernetes/admin.conf {}", words.join(" "))
}

pub fn then_apply(inventory: &Inventory, first: String) -> String {
    format!("{first} && {}", apply(inventory))
}
