//! The signals that ask a run to end.

use tokio::signal::unix::{Signal, SignalKind, signal};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Request {
    CtrlC,
    /// SIGTERM or SIGHUP. Supervisors and closing terminals send these more than once.
    Termination,
}

/// From its creation on, a signal is kept until `next` is asked, and no longer ends the process.
pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hang_up: Option<Signal>,
}

/// As under `nohup`, whose point is that the run outlives its terminal.
fn is_hang_up_ignored() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|ignored| ignored & 1 == 1)
}

impl Signals {
    pub fn listen() -> std::io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hang_up: (!is_hang_up_ignored()).then(|| signal(SignalKind::hangup())).transpose()?,
        })
    }

    pub async fn next(&mut self) -> Request {
        tokio::select! {
            _ = self.interrupt.recv() => Request::CtrlC,
            _ = self.terminate.recv() => Request::Termination,
            Some(()) = async { self.hang_up.as_mut()?.recv().await } => Request::Termination,
        }
    }
}
