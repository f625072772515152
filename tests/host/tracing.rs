//! The arguments of every program that a run starts, here or on cp1, however briefly it lives.

use std::fs;
use std::process::{Child, Command, Stdio};

use crate::rig::Rig;
use crate::support::{KPROV, Ran, eventually, in_project, run};

const STRACE: [&str; 8] = ["-f", "-qq", "-s", "1000000", "-e", "trace=execve,execveat", "-A", "-o"];
const PID_FILE: &str = "/run/traced.pid";

pub struct Tracing<'a> {
    rig: &'a Rig,
    server: Child,
}

impl<'a> Tracing<'a> {
    /// Starts the sshd whose logins are traced, on port 2200.
    pub fn start(rig: &'a Rig, options: &[&str]) -> Self {
        let server = Command::new("strace")
            .args(STRACE)
            .args([rig.path("started-there"), in_project("tests/rig/hosts"), "run".into(), rig.path("")])
            .args(["cp1", "/usr/sbin/sshd", "-D", "-p2200", &format!("-oPidFile={PID_FILE}")])
            .args(options)
            .stdin(Stdio::null())
            .spawn()
            .unwrap();
        eventually("sshd listens", || rig.try_on("cp1", &format!("test -s {PID_FILE}")).status == 0);
        Self { rig, server }
    }

    /// `words` name the inventory themselves.
    pub fn kprov(&self, words: &str) -> Ran {
        run(self.rig.outside("strace").args(STRACE).args(["started-here", KPROV]).args(words.split(' ')))
    }

    /// All that was started, and kprov's logs.
    pub fn finish(self) -> String {
        self.rig.on("cp1", &format!("kill $(cat {PID_FILE})"));
        let logs =
            fs::read_dir(self.rig.path(".local/state/kprov/logs")).unwrap().map(|log| log.unwrap().path());
        let traces = ["started-here", "started-there"].map(|name| self.rig.path(name));
        logs.chain(traces).map(|file| fs::read_to_string(file).unwrap()).collect()
    }
}

/// strace would stay for as long as any daemon that a login started.
impl Drop for Tracing<'_> {
    fn drop(&mut self) {
        drop(self.server.kill().and_then(|()| self.server.wait()));
    }
}
