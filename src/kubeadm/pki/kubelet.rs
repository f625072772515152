//! New credentials for a kubelet that has lost its own, or whose own have run out.

use super::{Remedy, bad_files};
use crate::diagnostic::Result;
use crate::document;
use crate::facts::Machine;
use crate::facts::certificates::KUBELET_CLIENT;
use crate::kubeadm::config;
use crate::kubeadm::encryption::Stage;
use crate::kubeadm::scripts::kubeadm_with;
use crate::resource::{Action, Change, Restart, Step, Unconditional, unit};

pub fn bootstrap(machine: Machine) -> Result<Change> {
    bootstrap_with(machine, "")
}

/// `edit` is a program for sed, which the kubeconfig from the lead goes through.
pub fn bootstrap_with(machine: Machine, edit: &str) -> Result<Change> {
    let cluster = document::to_yaml(&config::cluster(machine.inventory, Stage::Off)?.document)?;
    let user = format!("system:node:{}", machine.name());
    let words =
        ["kubeconfig", "user", "--org", "system:nodes", "--client-name", &user, "--validity-period", "2h"];
    let mut change =
        Change::new("give the kubelet short-lived credentials, with which it gets a new certificate");
    change.then(Action::Relay {
        from: machine.survey.lead.name.clone(),
        produce: kubeadm_with(&cluster, &words),
        consume: sh!("bootstrap_kubelet").with("edit", edit).then(unit::restart_afresh("kubelet")),
    });
    change.restarts.push(Restart::Kubelet);
    change.creates.extend(["/etc/kubernetes/kubelet.conf", KUBELET_CLIENT].map(String::from));
    change.reasons = reasons(machine);
    change.quote_journal("kubelet");
    change.proves_itself = true;
    Ok(change)
}

pub fn await_certificate(machine: Machine) -> Step {
    let check = sh!("is_bootstrapped").with("certificate", KUBELET_CLIENT);
    Step::wait("waiting for the kubelet's certificate", machine.timeout(), check)
}

/// What is wrong with the credentials that the kubelet has.
pub fn reasons(machine: Machine) -> Vec<String> {
    let mut files = bad_files(machine);
    files.retain(|file| matches!(file.remedy(machine), Some(Remedy::BootstrapKubelet)));
    files.iter().map(ToString::to_string).collect()
}

pub fn repair(machine: Machine) -> Result<Option<Unconditional>> {
    if reasons(machine).is_empty() {
        return Ok(None);
    }
    let mut change = bootstrap(machine)?;
    change.then(await_certificate(machine));
    Ok(Some(Unconditional(change)))
}
