//! The faults and slips that the operator brings upon a step.

use std::fs;
use std::sync::LazyLock;

use super::add_ons::grant;
use super::inventory::OLD;
use super::operator::Operator;
use super::steps::{Step, Trouble};
use crate::rig::Rig;
use crate::support::Ran;
use crate::trap::{Fault, Point};

const API_MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const FULL_FOLDERS: [&str; 2] = ["/var/backups", "/var/lib/kprov/staging"];

/// Of another cluster with the same name.
static FOREIGN_BACKUP: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let rig = Rig::built(&["cp1"], &format!("cluster.kubernetes = '{OLD}'"));
    rig.kprov("etcd backup --out backup.tar").exits(0);
    fs::read(rig.path("backup.tar")).unwrap()
});

impl Operator {
    /// The slips that come before a step's own command, and that may do no harm.
    pub fn slip(&self, trouble: Trouble) {
        let rig = &self.rig;
        if trouble == Trouble::OldInventory {
            let encrypts = || {
                rig.arguments_of(self.wanted.control_planes()[0], "kube-apiserver")
                    .contains("encryption-provider")
            };
            let encrypted = encrypts();
            self.wanted.write(rig, trouble, "");
            rig.kprov("apply --yes");
            assert!(encrypts() || !encrypted, "HARM: an old inventory decrypted the Secrets");
            for host in &self.wanted.removed {
                let is_back = rig.try_on(host, "test -e /etc/kubernetes/kubelet.conf").status == 0;
                assert!(!is_back, "HARM: an old inventory brought {host} back");
            }
            self.check_add_ons();
        } else if trouble == Trouble::StalePlan {
            self.wanted.write(rig, trouble, "");
            rig.kprov("plan --out stale.plan").exits(0);
            grant(rig, "cluster-admin");
            rig.kprov("apply --plan stale.plan");
            let granted = self.kubectl("get clusterrolebinding devs --ignore-not-found");
            assert_eq!(granted, "", "HARM: a saved plan applied what it did not show");
        }
    }

    fn with_one_api_server(&self, step: Step, work: impl FnOnce() -> Ran) -> Ran {
        let mut planes = self.wanted.control_planes();
        planes.retain(|host| self.rig.try_on(host, &format!("test -e {API_MANIFEST}")).status == 0);
        planes.remove(step.victim % planes.len());
        for host in &planes {
            self.rig.on(
                host,
                &format!(
                    "mv {API_MANIFEST} /root; while pgrep -r D,R,S -x kube-apiserver; do sleep 0.2; done"
                ),
            );
        }
        let ran = work();
        // The run may have repaired it, or wiped the host.
        let back = format!(
            "[ ! -e /etc/kubernetes/manifests/etcd.yaml ] || [ -e {API_MANIFEST} ] || mv /root/kube-apiserver.yaml {API_MANIFEST}"
        );
        // One at a time, since a server that is starting answers 403, and two would fail a call and its retry.
        let is_ready = "kubectl --kubeconfig /etc/kubernetes/admin.conf --server https://127.0.0.1:6443 --tls-server-name kubernetes get --raw /readyz";
        let wait =
            format!("for _ in $(seq 60); do [ -e {API_MANIFEST} ] && ! {is_ready} || break; sleep 1; done");
        planes.iter().for_each(|host| drop(self.rig.on(host, &format!("{back}; {wait}"))));
        ran
    }

    /// Runs the command in its trouble, and then takes the trouble away.
    pub fn attempt(&self, command: &str, step: Step, victim: &'static str) -> Ran {
        let rig = &self.rig;
        self.wanted.write(rig, step.trouble, victim);
        let ran = match step.trouble {
            Trouble::Midway(fault, at) => {
                let locks = || {
                    Vec::from_iter(
                        self.wanted
                            .listed
                            .iter()
                            .map(|host| rig.try_on(host, "cat /var/lib/kprov/lock").stdout),
                    )
                };
                let before = locks();
                let (ran, was_reached) = rig.disturb(command, Point { host: victim, step: at, fault });
                if was_reached && fault == Fault::Crash {
                    rig.revive(victim);
                }
                // Until it locks a host, kprov has nothing to undo.
                let was_ended = fault == Fault::Terminate && ran.status == -1;
                assert!(!was_ended || locks() == before, "SIGTERM ended kprov with no undo");
                ran
            }
            Trouble::OldInventory | Trouble::StalePlan => {
                self.wanted.write(rig, Trouble::None, victim);
                rig.kprov(command)
            }
            Trouble::PeersDown => self.with_one_api_server(step, || rig.kprov(command)),
            Trouble::DeadHost => {
                rig.kill(victim);
                let ran = rig.kprov(command);
                rig.revive(victim);
                ran
            }
            Trouble::FullDisk => {
                let folder = FULL_FOLDERS[step.subject % FULL_FOLDERS.len()];
                rig.on(
                    victim,
                    &format!(
                        "mkdir -p {folder}; mount -t tmpfs -o size=4k tmpfs {folder}; echo >{folder}/full"
                    ),
                );
                let ran = rig.kprov(command);
                rig.on(victim, &format!("umount -l {folder}"));
                ran
            }
            Trouble::WrongBackup => {
                fs::write(rig.path("foreign.tar"), &*FOREIGN_BACKUP).unwrap();
                rig.kprov("etcd restore foreign.tar --yes")
            }
            _ => rig.kprov(command),
        };
        self.wanted.write(rig, Trouble::None, victim);
        ran
    }
}
