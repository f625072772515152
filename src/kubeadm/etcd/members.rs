//! Making a member of an etcd that kubeadm does not manage, be it a pod or a service.

use crate::diagnostic::Result;
use crate::facts::Machine;
use crate::facts::etcd::gateway;
use crate::kubeadm::{config, scripts};
use crate::resource::{Action, Change};
use crate::shell::Script;

/// As kubeadm's phases name them.
pub const CERTIFICATES: [&str; 4] = ["etcd-ca", "etcd-server", "etcd-peer", "etcd-healthcheck-client"];

/// Copies etcd's CA from its first host, and issues `certificates` with it.
pub fn issue(machine: Machine, certificates: &[&str], change: &mut Change) -> Result<()> {
    if let Some(first) = machine.survey.first_etcd().filter(|first| first.name() != machine.name()) {
        let produce = Script::new("tar -c -C /etc/kubernetes pki/etcd/ca.crt pki/etcd/ca.key");
        let consume = Script::new(
            r#"mkdir -p /etc/kubernetes; printf %s "$relayed" | base64 -d | tar -x -C /etc/kubernetes"#,
        );
        change.then(Action::Relay { from: first.name().into(), produce, consume });
    }
    issue_here(machine, certificates, change)
}

pub fn issue_here(machine: Machine, certificates: &[&str], change: &mut Change) -> Result<()> {
    let cluster = config::cluster_with_local_etcd(machine.inventory, &[])?;
    for name in certificates {
        change.then(scripts::issue(machine, cluster.clone(), name)?);
    }
    Ok(())
}

pub fn has_leader(machine: Machine) -> Script {
    gateway(machine.address()).then(Script::new(
        r#"case $(etcd_field maintenance/status {} leader) in ''|0) fail "etcd has no leader" ;; esac"#,
    ))
}
