//! One run at a time on a host. The lock is the kernel's, held by a process that ends with the connection.

use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, future, stream};

use super::event::timed;
use super::fleet::{Fleet, Locks};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::{Machine, Survey, migration, paths};
use crate::transport::{Process, SHORT, timed_out};

const HEARTBEAT: Duration = Duration::from_secs(10);

fn refusal(machine: Machine, holder: &str) -> Diagnostic {
    Diagnostic::new(format!("another run holds this host: {}", holder.trim()))
        .hint("wait for it to end; the lock of a run that died is gone within a minute")
        .on(machine.name())
}

pub fn held_by_another<'a>(survey: &'a Survey) -> impl Iterator<Item = Diagnostic> + 'a {
    survey
        .machines()
        .filter(|machine| machine.facts.is_locked)
        .map(|machine| refusal(machine, &machine.facts.seen.text(paths::LOCK)))
}

enum Attempt {
    Locked(Process),
    /// Another run has the host, or has had it since the facts were gathered.
    Contested(Diagnostic),
}

/// An error is the host's own fault.
async fn take(fleet: &Fleet<'_>, machine: Machine<'_>, holder: &str, last_seen: &str) -> Result<Attempt> {
    let is_plane = machine.host.is_control_plane() && machine.is_provisioned();
    let uid = fleet.identity.get().filter(|_| is_plane).map_or("", |identity| &identity.uid);
    let script = migration::function(machine.facts)
        .then(sh!("lock"))
        .with("holder", holder)
        .with("uid", uid)
        .with("last_seen", last_seen.trim())
        .with("cluster", &machine.inventory.cluster.name)
        .with("is_foreign", machine.facts.awaits_adoption())
        .with("format", paths::STATE_FORMAT);
    let mut process = fleet.session(machine.name())?.start(&script.to_string(), true).await?;
    let printed = &mut process.printed;
    let answer = async {
        while !printed.stdout.ends_with(b"\n") && printed.more().await? {}
        Ok::<_, Diagnostic>(())
    };
    tokio::time::timeout(SHORT, answer).await.map_err(|_| timed_out(SHORT))??;
    let answer = String::from_utf8_lossy(&printed.stdout).into_owned();
    Ok(match answer.trim().split_once(' ').unwrap_or((answer.trim(), "")) {
        ("locked", _) => Attempt::Locked(process),
        ("held", other) => Attempt::Contested(refusal(machine, other)),
        ("overtaken", other) => Attempt::Contested(
            Diagnostic::new(format!("another run has been here since the plan was made: {other}"))
                .hint("run again"),
        ),
        _ => {
            return Err(Diagnostic::new(format!("cannot lock {}", paths::LOCK))
                .quoting("error output", &String::from_utf8_lossy(&printed.stderr))
                .hint("see that its disk has room and can be written"));
        }
    })
}

/// After a reboot. It fails if another run has been there meanwhile.
pub async fn take_again(fleet: &Fleet<'_>, machine: Machine<'_>) -> Result<()> {
    let holder = fleet.locks.lock().await.holder.clone();
    if !fleet.locks.lock().await.held.contains_key(machine.name()) {
        return Ok(());
    }
    let process = match take(fleet, machine, &holder, &holder).await? {
        Attempt::Locked(process) => process,
        Attempt::Contested(error) => return Err(error),
    };
    fleet.locks.lock().await.held.insert(machine.name().into(), process);
    Ok(())
}

/// Fails if the process that held the host's lock has ended, as it does after a minute without a heartbeat.
pub async fn check_held(fleet: &Fleet<'_>, host: &str) -> Result<()> {
    let mut locks = fleet.locks.lock().await;
    match locks.held.get_mut(host).is_some_and(|process| process.printed.has_ended()) {
        true => {
            Err(Diagnostic::new("this run has lost its lock on the host, so another run may be changing it")
                .hint("run again")
                .on(host))
        }
        false => Ok(()),
    }
}

/// Does `work` while the hosts that it `concerns` are locked in the name of `run`. A worker that cannot be locked is given up.
pub async fn with_locks<T>(
    fleet: &Fleet<'_>,
    survey: &Survey<'_>,
    run: &str,
    concerns: impl Fn(Machine) -> bool,
    work: impl Future<Output = T>,
) -> Result<T> {
    let since = humantime::format_rfc3339_seconds(SystemTime::now());
    let holder = format!("{run}, process {}, since {since}", std::process::id());
    let lock = async |machine: Machine| {
        let (last_seen, blame) = (machine.facts.seen.text(paths::LOCK), |error: Diagnostic| {
            error.on(machine.name()).during("lock")
        });
        match timed(fleet.tell, machine.name(), "lock", take(fleet, machine, &holder, &last_seen)).await {
            Ok(Attempt::Locked(process)) => Ok(Some((machine.name().to_owned(), process))),
            Ok(Attempt::Contested(error)) => Err(blame(error)),
            Err(error) => fleet.give_up(machine, blame(error)).map(|()| None),
        }
    };
    // The lead comes first, so that of two runs one gets all.
    let mut held = Vec::new();
    if let Some(lead) = survey.machine(survey.lead).filter(|lead| concerns(*lead)) {
        held.extend(lock(lead).await?);
    }
    let others = survey
        .machines()
        .filter(|machine| !machine.is_lead() && concerns(*machine) && !fleet.has_given_up(*machine));
    for process in stream::iter(others).map(lock).buffer_unordered(fleet.parallel).collect::<Vec<_>>().await {
        held.extend(process?);
    }
    *fleet.locks.lock().await = Locks { holder: holder.clone(), held: held.into_iter().collect() };
    let heartbeat = async {
        loop {
            let locks = fleet.locks.lock().await;
            future::join_all(
                locks.held.values().map(|process| tokio::time::timeout(HEARTBEAT, process.input.send("."))),
            )
            .await;
            drop(locks);
            tokio::time::sleep(HEARTBEAT).await;
        }
    };
    let result = tokio::select! {
        result = work => result,
        never = heartbeat => never,
    };
    // Waited for, so that the next command does not find them still held.
    let mut held = std::mem::take(&mut fleet.locks.lock().await.held);
    let release = held.values_mut().map(async |process| {
        let _ = process.input.end().await;
        let _ = process.printed.until_exit().await;
    });
    let _ = tokio::time::timeout(Duration::from_secs(5), future::join_all(release)).await;
    Ok(result)
}
