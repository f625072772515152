//! Rebooting a host, and taking up its connection and its lock again.

use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

use super::fleet::Fleet;
use super::lock;
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::Machine;
use crate::shell::Script;
use crate::transport::{Session, Unreached};

/// A host that is going down may leave a request unanswered.
const ANSWER: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_secs(2);
/// A good login may be refused while the host's user database starts. sshd holds each refusal against us for 5 s.
const REFUSALS: usize = 3;
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(10);

async fn boot_id(session: &Session<'_>) -> Result<String> {
    let read = timeout(ANSWER, session.run(Script::new("cat /proc/sys/kernel/random/boot_id"))).await;
    let output = read.map_err(|_| Diagnostic::new("it does not answer"))??;
    Ok(output.or_fail("cannot read the boot's id")?.text())
}

async fn await_other_boot(session: &Session<'_>, old: &str, time_limit: Duration) -> Result<()> {
    let (began, mut refusals) = (Instant::now(), 0);
    loop {
        sleep(PAUSE).await;
        let error = match session.reconnect().await {
            Ok(()) => match boot_id(session).await {
                Ok(id) if id != old => return Ok(()),
                Ok(_) => Diagnostic::new("it has not gone down"),
                Err(error) => error,
            },
            Err(Unreached::Silent(error)) => error,
            Err(Unreached::Refused(error)) if refusals == REFUSALS => return Err(error),
            Err(Unreached::Refused(error)) => {
                refusals += 1;
                sleep(PAUSE_AFTER_REFUSAL).await;
                error
            }
        };
        if began.elapsed() > time_limit {
            let waited = humantime::format_duration(time_limit);
            return Err(Diagnostic::new(format!("the host is not back from its reboot after {waited}"))
                .caused_by(&error.message)
                .hint("look at its console, or raise the reboot's `timeout`"));
        }
    }
}

pub async fn reboot(fleet: &Fleet<'_>, machine: Machine<'_>, time_limit: Duration) -> Result<()> {
    let session = fleet.session(machine.name())?;
    let old = boot_id(session).await?;
    // The connection may go before the answer comes, and the shell be ended by a signal.
    if let Ok(Ok(output)) = timeout(ANSWER, session.run(Script::new("systemctl reboot"))).await
        && output.status < 128
    {
        output.or_fail("cannot reboot")?;
    }
    await_other_boot(session, &old, time_limit).await?;
    lock::take_again(fleet, machine).await?;
    // A unit that failed is for the health checks to judge.
    let boot =
        Script::new("timeout").arg(time_limit.as_secs()).args(["systemctl", "is-system-running", "--wait"]);
    session.run_long(&boot, time_limit + ANSWER).await?;
    // The host may have been their bastion.
    for other in machine.survey.machines() {
        if let Some(session) = fleet.sessions.get(other.name()).filter(|session| session.is_closed()) {
            let resumed = async {
                session.reconnect().await?;
                lock::take_again(fleet, other).await
            };
            resumed.await.map_err(|error| error.on(other.name()))?;
        }
    }
    Ok(())
}
