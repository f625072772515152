//! An operator who takes the steps of a seed, mends what they broke, and then does what kprov tells them.

use std::collections::BTreeSet;
use std::time::Duration;

use regex::Regex;

use super::add_ons::AddOns;
use super::client::{Client, Writes};
use super::inventory::{NEW, OLD, Wanted};
use super::steps::{Operation, Step, Trouble};
use crate::rig::Rig;
use crate::support::{Ran, eventually};
use crate::trap::Fault;

const TRIES: usize = 5;

#[derive(Clone)]
struct Backup {
    file: String,
    holds: Writes,
    wanted: Wanted,
}

pub struct Operator {
    client: Option<Client>,
    pub rig: Rig,
    hosts: &'static [&'static str],
    pub wanted: Wanted,
    backups: Vec<Backup>,
}

fn pick<T: Clone>(choices: &[T], number: usize) -> Option<T> {
    choices.get(number % choices.len().max(1)).cloned()
}

/// The command that kprov's output says will finish the work. A hint that only names a way to give up is not one.
fn advice(ran: &Ran) -> Option<String> {
    let patterns = [r"finish it with `kprov ([^`]*)`", r"(?m)^Next: kprov (.*)$"]
        .map(|pattern| Regex::new(pattern).unwrap());
    // A rotation may rest at any stage, and every command says that it does.
    let said = ran.all().replace("finish it with `kprov certs rotate-ca", "");
    let found = patterns.iter().find_map(|pattern| Some(pattern.captures(&said)?[1].to_owned()))?;
    Some(format!("{} --yes", found.replace(" inventory.toml", "").replace('\'', "")))
}

impl Operator {
    /// With three control planes the worker is listed later, if at all.
    pub fn new(control_planes: usize) -> Self {
        let hosts: &[&str] = if control_planes == 1 { &["cp1", "w1"] } else { &["cp1", "cp2", "cp3", "w1"] };
        let rig = Rig::with_network(hosts);
        hosts.iter().for_each(|host| rig.install_trap(host));
        let listed = hosts.iter().copied().take(3).collect();
        let wanted = Wanted {
            listed,
            removed: BTreeSet::new(),
            add_ons: AddOns::default(),
            kubernetes: OLD,
            encrypts_secrets: false,
            edits: [0; 4],
            has_failing_add_on: false,
        };
        Self { client: None, rig, hosts, wanted, backups: Vec::new() }
    }

    fn address(&self, host: &str) -> String {
        format!("192.0.2.{}", 11 + self.hosts.iter().position(|one| *one == host).unwrap())
    }

    fn listed(&self) -> Vec<&'static str> {
        self.wanted.listed.iter().copied().collect()
    }

    /// On a control plane that is listed, whose API server may just be starting.
    pub fn kubectl(&self, words: &str) -> String {
        let script = format!("kubectl --kubeconfig /etc/kubernetes/admin.conf {words}");
        let host = self.wanted.control_planes()[0];
        eventually("the API answers", || self.rig.try_on(host, &script).status == 0);
        self.rig.on(host, &script)
    }

    pub fn check_add_ons(&self) {
        self.wanted.add_ons.assert_data_stays(|words| self.kubectl(words));
    }

    fn owed(&mut self) -> Writes {
        self.client.as_mut().unwrap().owed(&self.rig)
    }

    /// Edits what is wanted, and returns the command. An operation that has nothing to work on becomes another.
    fn command_for(&mut self, step: Step) -> String {
        let instead = |operation| Step { operation, ..step };
        match step.operation {
            Operation::Build => {}
            Operation::Edit => self.wanted.edits[step.subject % 4] += 1,
            Operation::Upgrade if self.wanted.kubernetes == NEW => {
                return self.command_for(instead(Operation::Edit));
            }
            Operation::Upgrade => self.wanted.kubernetes = NEW,
            Operation::SwitchEncryption => self.wanted.encrypts_secrets ^= true,
            Operation::Add => {
                let absent: Vec<&str> =
                    self.hosts.iter().copied().filter(|host| !self.wanted.listed.contains(host)).collect();
                let Some(host) = pick(&absent, step.subject) else {
                    return self.command_for(instead(Operation::Remove));
                };
                self.wanted.listed.insert(host);
                self.wanted.removed.remove(host);
                return format!("apply --yes --rejoin {host}");
            }
            Operation::Remove => {
                let planes = self.wanted.control_planes();
                let spare: Vec<&str> = self.listed().into_iter().filter(|host| planes != [*host]).collect();
                let Some(host) = pick(&spare, step.subject) else {
                    return self.command_for(instead(Operation::Add));
                };
                return format!("remove {host} --yes");
            }
            Operation::SwitchAddOn => {
                let flags = self.wanted.add_ons.switch(step.subject, step.victim.is_multiple_of(2));
                return format!("apply --yes{flags}");
            }
            Operation::Renew => return "certs renew --yes".into(),
            Operation::RotateCas => {
                let stage = ["trust", "reissue", "reissue", "distrust"][step.subject % 4];
                return format!("certs rotate-ca --to {stage} --yes");
            }
            Operation::RotateKey if self.wanted.encrypts_secrets => {
                return "keys rotate encryption --yes".into();
            }
            Operation::RotateKey => return "keys rotate service-account --now --yes".into(),
            Operation::BackUp => {
                let backup = Backup {
                    file: format!("backup{}.tar", self.backups.len()),
                    holds: self.owed(),
                    wanted: self.wanted.clone(),
                };
                self.backups.push(backup.clone());
                return format!("etcd backup --out {}", backup.file);
            }
            Operation::Restore => {
                if self.backups.is_empty() {
                    self.take(Step { trouble: Trouble::None, ..instead(Operation::BackUp) });
                }
                let backup = pick(&self.backups, step.subject).unwrap();
                self.wanted.kubernetes = backup.wanted.kubernetes;
                self.wanted.encrypts_secrets |= backup.wanted.encrypts_secrets;
                self.wanted.add_ons = backup.wanted.add_ons;
                self.wanted.removed.retain(|host| backup.wanted.removed.contains(host));
                return format!("etcd restore {} --yes", backup.file);
            }
            Operation::ResetHost => {
                return format!("reset --limit {} --yes", pick(&self.listed(), step.subject).unwrap());
            }
        }
        "apply --yes".into()
    }

    /// Whether kprov has refused or failed for a reason that is true of this cluster.
    fn is_true_reason(&self, command: &str, ran: &Ran) -> bool {
        let (said, planes) = (ran.all(), self.wanted.control_planes().len());
        let errors = || said.lines().filter(|line| line.starts_with("error:"));
        let resets_plane = command.starts_with("reset --limit cp");
        resets_plane && planes == 1 && said.contains("last copy")
            || resets_plane && planes > 1 && said.contains("member of an etcd that goes on")
            || resets_plane && self.wanted.listed.len() == 1 && said.contains("takes --all")
            // The run that was cut off had removed it.
            || said.contains("is no add-on that the inventory has dropped")
            || planes == 2 && said.contains("add a third member")
            || self.wanted.has_failing_add_on
                && errors().count() > 0
                && errors().all(|line| line.contains("addon/failing"))
    }

    /// Follows kprov's hints until the command's work is done, or there is a true reason why it cannot be.
    fn persist(&self, command: &str, mut ran: Ran) -> Ran {
        for _ in 0..TRIES {
            if ran.status == 0 || self.is_true_reason(command, &ran) {
                return ran;
            }
            std::thread::sleep(Duration::from_secs(2));
            // A run that was killed has said nothing, so they ask where things stand.
            let hint = advice(&ran).or_else(|| {
                Some(self.rig.kprov("status")).filter(|_| ran.status == -1).as_ref().and_then(advice)
            });
            let is_same = |hint: &String| {
                hint.split(' ').next() == command.split(' ').next() && !command.contains("restore")
            };
            let next = hint.filter(|hint| !is_same(hint)).unwrap_or(command.into());
            println!(
                "  after status {}: {}",
                ran.status,
                ran.stderr.lines().find(|line| line.starts_with("error:")).unwrap_or_default()
            );
            ran = self.rig.kprov(&next);
            if ran.status == 0 && next != command && !command.contains("restore") {
                ran = self.rig.kprov(command);
            }
        }
        assert!(
            ran.status == 0 || self.is_true_reason(command, &ran),
            "STUCK at `{command}`:\n{}",
            ran.all()
        );
        ran
    }

    /// Wipes and drops from the inventory the hosts that kprov says it has removed, as the runbook has it.
    fn drop_removed_hosts(&mut self) {
        let states = self.rig.status("state");
        for host in self.listed().into_iter().filter(|host| states.contains(&format!("{host}=removed"))) {
            let command = format!("reset --limit {host} --yes");
            self.persist(&command, self.rig.kprov(&command)).exits(0);
            self.wanted.listed.remove(host);
            self.wanted.removed.insert(host);
            self.wanted.write(&self.rig, Trouble::None, host);
        }
    }

    pub fn take(&mut self, step: Step) {
        self.slip(step.trouble);
        self.wanted.has_failing_add_on |= step.trouble == Trouble::FailingAddOn;
        let before = self.wanted.clone();
        let command = self.command_for(step);
        println!("{step:?}: kprov {command}");
        // A blank host under another name would just join under that name.
        let victims = if step.trouble == Trouble::RenamedHost {
            before.listed.iter().copied().collect()
        } else {
            self.listed()
        };
        let attempted = self.attempt(&command, step, pick(&victims, step.victim).unwrap());
        // A wrong backup that is accepted must show as the loss that it is.
        let is_restored =
            command.contains("restore") && !(step.trouble == Trouble::WrongBackup && attempted.status == 0);
        let ran = self.persist(&command, attempted);

        // A crash beside a restart takes the quorum, and the client keeps the credentials that `distrust` ends.
        let may_fail = before.control_planes().len() < 3
            || matches!(step.trouble, Trouble::Midway(Fault::Crash, _))
            || ["restore", "--to distrust"].iter().any(|words| command.contains(words));
        let failed = self.client.as_mut().map(|client| client.failed_calls(&self.rig)).unwrap_or_default();
        assert!(may_fail || failed.is_empty(), "DOWN: calls failed twice during `{command}`:\n{failed}");
        if command.starts_with("apply") && ran.status == 0 {
            self.wanted.add_ons.note_applied();
        }
        if ran.all().contains("add a third member") {
            self.wanted.kubernetes = before.kubernetes;
        }
        if is_restored {
            let holds = pick(&self.backups, step.subject).unwrap().holds;
            self.client.as_mut().unwrap().rewind(&self.rig, holds);
        }
        self.wanted.has_failing_add_on &= step.trouble == Trouble::FailingAddOn;
        self.wanted.write(&self.rig, Trouble::None, "");
        let has_new_cas = command.contains("--to distrust") && ran.status == 0;
        if has_new_cas {
            // They would bring the old CAs back.
            self.backups.clear();
        }
        if self.client.is_none() || has_new_cas {
            let planes: Vec<String> =
                self.wanted.control_planes().iter().map(|host| self.address(host)).collect();
            let owed = self.client.take().map(|mut client| client.owed(&self.rig)).unwrap_or_default();
            self.client = Some(Client::start(&self.rig, &planes, owed));
        }
        if command.starts_with("remove") || command.contains("restore") {
            self.drop_removed_hosts();
        }
        // Both leave work to `apply`, and say so.
        if command.starts_with("reset") && ran.status == 0 || is_restored {
            self.persist("apply --yes", self.rig.kprov("apply --yes"));
        }
        self.check_writes();
        self.check_add_ons();
        // Those of a step that may fail calls can come late.
        if may_fail {
            self.client.as_mut().unwrap().failed_calls(&self.rig);
        }
    }

    /// Through every API server. Returns how many writes are owed.
    fn check_writes(&mut self) -> usize {
        let addresses: Vec<String> =
            self.wanted.control_planes().iter().map(|host| self.address(host)).collect();
        let client = self.client.as_mut().unwrap();
        addresses.iter().map(|address| client.assert_nothing_is_lost(&self.rig, address)).max().unwrap()
    }

    /// The cluster must converge, with nothing left unfinished.
    pub fn finish(mut self) -> usize {
        self.wanted.has_failing_add_on = false;
        self.wanted.write(&self.rig, Trouble::None, "");
        self.persist("apply --yes", self.rig.kprov("apply --yes")).exits(0).says("passed verification");
        self.rig.kprov("plan --exit-code").exits(0).omits("is not finished");
        let writes = self.check_writes();
        assert!(writes > 0, "the client never wrote");
        writes
    }
}
