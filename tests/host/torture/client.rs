//! The client that writes throughout, and the record of what the cluster owes it.

use std::collections::BTreeSet;
use std::fs;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use crate::rig::Rig;
use crate::support::{in_project, run};

const ADMIN: &str = r"sed -n 's/^ *client-\(certificate\|key\)-data: //p' /etc/kubernetes/admin.conf | while read -r line; do echo $line | base64 -d; done";

pub type Writes = BTreeSet<String>;

pub struct Client {
    writer: Child,
    poller: Child,
    /// How much of the poller's output has been read.
    polled: usize,
    owed: Writes,
    /// How many of the writer's acknowledgements have been taken into `owed`.
    counted: usize,
}

fn command(rig: &Rig, verb: &str) -> Command {
    let mut command = rig.outside("python3");
    command.arg("-B").arg(in_project("tests/rig/client.py")).args([verb, "."]);
    command
}

impl Client {
    /// It keeps these credentials, so a new CA shuts it out.
    pub fn start(rig: &Rig, addresses: &[String], owed: Writes) -> Self {
        fs::write(rig.path("ca.crt"), rig.on("cp1", "cat /etc/kubernetes/pki/ca.crt")).unwrap();
        fs::write(rig.path("client.pem"), rig.on("cp1", ADMIN) + "\n").unwrap();
        let acknowledged = fs::File::create(rig.path("acknowledged")).unwrap();
        let writer = command(rig, "write").args(addresses).stdout(acknowledged).spawn().unwrap();
        let failed = fs::File::create(rig.path("failed")).unwrap();
        let poller = command(rig, "poll").args(addresses).stdout(failed).spawn().unwrap();
        Self { writer, poller, polled: 0, owed, counted: 0 }
    }

    /// The calls that have failed after a retry, since this was last asked.
    pub fn failed_calls(&mut self, rig: &Rig) -> String {
        assert!(self.poller.try_wait().unwrap().is_none(), "the poller has ended");
        let log = fs::read_to_string(rig.path("failed")).unwrap();
        log[std::mem::replace(&mut self.polled, log.len())..].into()
    }

    /// Every write that has been acknowledged so far, and that no restore has taken back.
    pub fn owed(&mut self, rig: &Rig) -> Writes {
        let log = fs::read_to_string(rig.path("acknowledged")).unwrap();
        let whole: Vec<&str> = log.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).collect();
        self.owed.extend(whole[self.counted..].iter().map(|line| (*line).to_owned()));
        self.counted = whole.len();
        self.owed.clone()
    }

    /// After a restore, the cluster owes only what it did when the backup began.
    pub fn rewind(&mut self, rig: &Rig, to: Writes) {
        self.owed(rig);
        self.owed = to;
    }

    /// Panics unless this API server returns all that is owed. It has two minutes to answer at all.
    pub fn assert_nothing_is_lost(&mut self, rig: &Rig, address: &str) -> usize {
        let (owed, began) = (self.owed(rig), Instant::now());
        let answer = loop {
            let answer = run(command(rig, "read").arg(address));
            if answer.status == 0 {
                break answer.stdout;
            }
            assert!(
                began.elapsed() < Duration::from_secs(120),
                "LOST: nothing can be read from {address}: {}",
                answer.stderr
            );
            std::thread::sleep(Duration::from_secs(2));
        };
        let read: Writes = answer.lines().map(String::from).collect();
        let lost: Vec<&String> = owed.difference(&read).collect();
        assert!(lost.is_empty(), "LOST: {} of {} acknowledged writes: {lost:?}", lost.len(), owed.len());
        owed.len()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        for child in [&mut self.writer, &mut self.poller] {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
