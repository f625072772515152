//! `etcd restore`: from a backup, or from the data of a member that survived.

use super::acting::{Actor, Wording};
use super::arguments::Restore;
use super::planning::Request;
use super::{CommandError, CommandResult, Status, apply, bad_input, load, reach};
use crate::diagnostic::{Diagnostic, Result};
use crate::engine::event::Event;
use crate::engine::{self, Scope, Surveyed};
use crate::inventory::Inventory;
use crate::kubeadm::version;
use crate::lifecycle::archive::Backup;
use crate::lifecycle::restore::{self, Source};

fn check_fit(inventory: &Inventory, arguments: &Restore, backup: Option<&Backup>) -> Result<()> {
    let cluster = &inventory.cluster;
    let refusal = |message: &str, hint: &str| Err(Diagnostic::new(message).hint(hint));
    if cluster.etcd.external.is_some() {
        return refusal(
            "kprov does not manage an external etcd",
            "restore etcd.db from the backup with that etcd's own tools",
        );
    }
    if !arguments.remote.limit.is_empty() {
        return refusal("a restore is of the whole cluster", "leave --limit out");
    }
    if let Some(name) = &arguments.from_member
        && !inventory.holds_etcd(inventory.host(name)?)
    {
        return refusal(&format!("{name} holds no etcd"), "name a member that survived");
    }
    match backup {
        Some(backup) if backup.cluster != *cluster.name => refusal(
            &format!("the backup is of the cluster `{}`", backup.cluster),
            "use that cluster's inventory",
        ),
        Some(backup) if backup.encrypted && !cluster.encrypt_secrets => refusal(
            "the backup's Secrets are encrypted",
            "set cluster.encrypt_secrets = true; it can be turned off afterwards",
        ),
        _ => Ok(()),
    }
}

pub async fn run(arguments: &Restore) -> CommandResult {
    let remote = &arguments.remote;
    let (mut inventory, _) = load(&remote.local.inventory)?;
    let backup = arguments.backup.as_deref().map(Backup::read).transpose().map_err(bad_input)?;
    check_fit(&inventory, arguments, backup.as_ref()).map_err(bad_input)?;
    let actor = Actor::new(remote.local.wants_json());

    let (mut outcome, kubernetes, absent) = {
        let tell = |event: Event| actor.progress.tell(event);
        let scope = Scope { rejoining: None, ..reach::whoever_answers(remote, &inventory)? };
        let (fleet, Surveyed { survey, unreachable, .. }) =
            reach::survey(remote, &inventory, &scope, &actor.progress, &tell).await?;
        let is_absent = |host: &&crate::inventory::host::Host| {
            host.holds_cluster_state() && survey.machine(host).is_none()
        };
        let absent: Vec<String> =
            inventory.hosts.values().filter(is_absent).map(|host| host.name.clone()).collect();
        for name in &absent {
            let warning = Diagnostic::new("it does not answer, and is removed from the cluster").on(name);
            actor.progress.warn(
                &warning
                    .hint("keep it off until it is wiped: with its old data it could form a second cluster"),
            );
        }
        let survivor =
            arguments.from_member.as_ref().and_then(|name| survey.machine(inventory.hosts.get(name)?));
        let (source, kubernetes) = match (arguments.backup.as_deref().zip(backup.as_ref()), survivor) {
            (Some((path, backup)), _) => (Source::Archive(path, backup), backup.kubernetes),
            (None, Some(machine)) if machine.facts.is_node() && survey.has_cluster() => {
                if engine::etcd::look(&fleet, &survey).await.leader.is_some() {
                    return Err(Diagnostic::new("etcd has a quorum, so there is nothing to recover")
                        .hint("`kprov remove` takes a dead member out")
                        .into());
                }
                if crate::kubeadm::encryption::Encryption::new(&survey)?.is_changing {
                    return Err(bad_input(
                        Diagnostic::new("cluster.encrypt_secrets is not as the cluster has it")
                            .hint("put it back for the restore"),
                    ));
                }
                (
                    Source::Member(machine),
                    version::of_cluster(&survey).unwrap_or(inventory.cluster.kubernetes),
                )
            }
            _ => {
                let none = Diagnostic::new("that host does not answer, or is no member")
                    .hint("name one that survived, or restore a backup");
                return Err(CommandError {
                    status: Status::Failed,
                    errors: unreachable.into_iter().chain([none]).collect(),
                });
            }
        };
        if kubernetes != inventory.cluster.kubernetes {
            let warning =
                Diagnostic::new(format!("the cluster comes back at {kubernetes}, the version of its data"));
            actor
                .progress
                .warn(&warning.hint("set cluster.kubernetes to that, or the next apply will upgrade it"));
        }
        let procedure = restore::procedure(&survey, &source, kubernetes)?;
        (actor.perform(&fleet, &survey, &procedure, arguments.yes).await?, kubernetes, absent)
    };

    let mut checks = Vec::new();
    if actor.has_succeeded(&outcome) {
        inventory.cluster.kubernetes = kubernetes;
        inventory.forget(&absent);
        let everyone: Vec<String> = inventory.hosts.keys().cloned().collect();
        let scope = Scope {
            does_without_control_planes: false,
            rejoining: Some(&everyone),
            ..reach::whoever_answers(remote, &inventory)?
        };
        let request = Request::plain(&inventory, remote, scope);
        let (grown, verified) = apply::converge(&actor, &request, true, None).await?;
        outcome.add(grown);
        checks = verified;
    }
    Ok(actor.conclude(
        &inventory,
        &outcome,
        &checks,
        &Wording { done: "is restored and passed verification", next: "status FILE", retry: "apply FILE" },
    ))
}
