//! `certs renew`: new certificates from the CAs on the control planes. It needs no working API to begin.

mod resources;

use self::resources::{
    Certificates, KubeletBootstrapped, KubeletCredentials, is_stranded, restart_control_plane,
};
use super::guards;
use super::{Operation, Result, Start};
use crate::engine::Scope;
use crate::facts::{Machine, Survey};
use crate::kubeadm::pki::rotating;
use crate::plan::review::Purpose;
use crate::playbook::{Task, boxed, in_stages};

fn stages() -> Vec<Task> {
    let is_plane = |machine: Machine| machine.facts.is_node() && machine.host.is_control_plane();
    let stages = [
        Task::of_command("renew", |machine| {
            let holds_keys = machine.facts.is_node() && machine.host.holds_cluster_state();
            Ok(holds_keys.then(|| boxed(Certificates(machine))))
        }),
        Task::of_command("cross-certificate", move |machine| {
            Ok(rotating::CrossCertificate::new(machine)?.filter(|_| is_plane(machine)).map(boxed))
        }),
        // A control plane's pods restart only under a kubelet that runs.
        Task::of_command("kubelet", move |machine| {
            Ok((is_plane(machine) && is_stranded(machine)).then(|| boxed(KubeletCredentials(machine))))
        }),
        Task::of_command("restart", move |machine| {
            Ok(is_plane(machine).then(|| boxed(restart_control_plane(machine))))
        }),
        Task::of_command("kubelet", move |machine| {
            Ok(match machine.facts.is_node() && !machine.host.is_dedicated_etcd() {
                true if is_stranded(machine) && !is_plane(machine) => {
                    Some(boxed(KubeletCredentials(machine)))
                }
                true => Some(boxed(KubeletBootstrapped(machine))),
                false => None,
            })
        }),
    ];
    in_stages(stages.map(|task| vec![task]))
}

pub struct Renew<'a> {
    pub scope: Scope<'a>,
}

impl Operation for Renew<'_> {
    fn purpose(&self, _: &Survey) -> Option<Purpose> {
        Some(String::from("Renew: the certificates and kubeconfigs, from the same CAs.").into())
    }

    fn scope(&self) -> Scope<'_> {
        self.scope.clone()
    }

    async fn tasks(&self, Start { surveyed, .. }: Start<'_>) -> Result<Vec<Task>> {
        guards::require_cluster(surveyed)?;
        Ok(stages())
    }
}
