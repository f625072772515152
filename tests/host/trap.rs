//! Stopping a run at its Nth remote step on a host, for the sweep and the torture test.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crate::rig::Rig;
use crate::support::{Ran, run};

#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub enum Fault {
    /// kprov is killed.
    Kill,
    /// kprov gets SIGTERM, as from a cancelled CI job.
    Terminate,
    /// The host's SSH connections are cut.
    Cut,
    /// Every process of the host ends. It stays dead until `Rig::revive`.
    Crash,
}

#[derive(Clone, Copy, Debug, Hash)]
pub struct Point {
    pub host: &'static str,
    pub step: usize,
    pub fault: Fault,
}

impl Rig {
    pub fn install_trap(&self, host: &str) {
        self.on(host, include_str!("../support/trap.sh"));
    }

    fn trap_file(&self, host: &str, file: &str) -> PathBuf {
        self.path(&format!("{host}/upper/var/lib/trap/{file}"))
    }

    pub fn reset_trap(&self, host: &str) {
        self.on(host, "cd /var/lib/trap; rm -f at reached struck; : >steps");
    }

    /// How many remote steps the host has seen since `reset_trap`.
    pub fn steps_on(&self, host: &str) -> usize {
        fs::read_to_string(self.trap_file(host, "steps")).unwrap().lines().count()
    }

    /// Runs kprov, and says whether it got to the point. Its steps vary a little with what happens to be ready together.
    pub fn disturb(&self, words: &str, Point { host, step, fault }: Point) -> (Ran, bool) {
        self.reset_trap(host);
        fs::write(self.trap_file(host, "at"), step.to_string()).unwrap();
        // A plan can be longer than a pipe holds.
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| self.path(name));
        let mut command = self.command(words);
        command
            .stdin(std::process::Stdio::null())
            .stdout(fs::File::create(&stdout).unwrap())
            .stderr(fs::File::create(&stderr).unwrap());
        let mut running = command.spawn().unwrap();
        let is_reached = || self.trap_file(host, "reached").exists();
        while !is_reached() && running.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(10));
        }
        fs::remove_file(self.trap_file(host, "at")).unwrap();
        let was_reached = is_reached();
        if was_reached {
            match fault {
                Fault::Kill => running.kill().unwrap(),
                Fault::Terminate => drop(run(Command::new("kill").arg(running.id().to_string()))),
                Fault::Cut => drop(self.on(host, "pkill -KILL -x sshd-session")),
                Fault::Crash => self.kill(host),
            }
            fs::write(self.trap_file(host, "struck"), "").unwrap();
        }
        let status = running.wait().unwrap().code().unwrap_or(-1);
        let [stdout, stderr] = [stdout, stderr].map(|file| fs::read_to_string(file).unwrap());
        (Ran { status, stdout, stderr }, was_reached)
    }
}
