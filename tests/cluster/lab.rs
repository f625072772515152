//! The one lab. A test leaves it up, and the next takes it over if it is still as built.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::{KPROV, Ran, in_project, merged, part, run};

pub struct Lab;

/// Builds the parts that are not built yet.
pub fn install(parts: &[&str]) {
    assert!(Command::new(in_project("tests/parts/install")).args(parts).status().unwrap().success());
}

/// Puts a release of Kubernetes into the lab's mirror, and returns the archive of its images.
pub fn release(version: &str) -> PathBuf {
    install(&[&format!("release@{version}"), &format!("images@{version}")]);
    part(&format!("images-{version}.tar"))
}

/// The settings of a cluster at that release, which can be upgraded.
pub fn at_release(version: &str) -> String {
    format!("cluster.kubernetes = '{version}'\nall.images.archives = [{:?}]", release(version))
}

pub fn nodes() -> Command {
    Command::new(in_project("tests/lab/nodes"))
}

impl Lab {
    /// Bare servers, each with the given owner of resolv.conf.
    pub fn bare(flavours: &[&str]) -> Self {
        run(nodes().arg("down")).exits(0);
        run(nodes().args(["up", &flavours.len().to_string()]).args(flavours)).exits(0);
        Self.set("");
        Self
    }

    /// Bare servers with a second interface, through which their SSH ports are forwarded.
    pub fn behind_nat(count: u8) -> Self {
        Self::wired("NAT", count)
    }

    /// Two bare servers on two subnets.
    pub fn routed() -> Self {
        Self::wired("ROUTED", 2)
    }

    fn wired(way: &str, count: u8) -> Self {
        run(nodes().arg("down")).exits(0);
        run(nodes().args(["up", &count.to_string()]).env(way, "1")).exits(0);
        Self.set("");
        Self
    }

    /// cp1 and w1, as the lab's inventory makes them.
    pub fn cluster() -> Self {
        Self::built(2, "")
    }

    pub fn built(nodes: usize, settings: &str) -> Self {
        if part("").join("run/inventory.toml").exists() {
            Self.set(settings);
            if Self.kprov("plan --exit-code").status == 0 {
                return Self;
            }
        }
        let lab = Self::bare(&vec!["plain"; nodes]);
        lab.set(settings);
        lab.kprov("apply").exits(0);
        lab
    }

    /// The nodes' numbers.
    pub fn all(&self) -> impl Iterator<Item = u8> {
        (1..).take_while(|node| part("run").join(format!("n{node}.disk")).exists())
    }

    pub fn set(&self, settings: &str) {
        let base = run(&mut Command::new(in_project("tests/lab/inventory"))).exits(0).stdout;
        fs::write(part("run").join("inventory.toml"), merged(&base, settings)).unwrap();
    }

    /// Takes a key out of the inventory, until the next `set`.
    pub fn unset(&self, table: &str, key: &str) {
        crate::support::unset(&part("run/inventory.toml"), table, key);
    }

    pub fn unset_local_sources(&self) {
        self.unset("/all/sources", "folder");
        self.unset("/all", "images");
    }

    /// Puts the inventory after the command's name.
    pub fn command(&self, words: &str) -> Command {
        let mut words: Vec<&str> = words.split(' ').collect();
        words.insert(if matches!(words[0], "certs" | "etcd" | "keys") { 2 } else { 1 }, "inventory.toml");
        let mut command = nodes();
        command.args(["outside", KPROV]).args(words).current_dir(part("run"));
        command.env("XDG_CACHE_HOME", part("run").join("cache")).env("NO_PROXY", "*");
        command.env("HOME", part("run"));
        command
    }

    /// Leaves each run's output and critical path in the scenario's log.
    pub fn kprov(&self, words: &str) -> Ran {
        println!("=== kprov {words}");
        let ran = run(self.command(words).args((!words.starts_with("bundle")).then_some("--timings")));
        // The user-data holds a token, and is long.
        println!("{}{}", ran.stderr, if words.starts_with("user-data") { "" } else { &ran.stdout });
        ran
    }

    /// A program on the operator's side of the lab's network.
    pub fn outside(&self, program: &str) -> Command {
        let mut command = nodes();
        command.args(["outside", program]).current_dir(part("run"));
        command
    }

    pub fn power_off(&self, node: u8) {
        run(nodes().args(["power-off", &node.to_string()])).exits(0);
    }

    #[track_caller]
    pub fn on(&self, node: u8, script: &str) -> String {
        self.try_on(node, script).exits(0).stdout.trim().into()
    }

    pub fn try_on(&self, node: u8, script: &str) -> Ran {
        run(nodes().args(["ssh", &node.to_string(), &format!("set -e; {script}")]))
    }

    #[track_caller]
    pub fn kubectl(&self, words: &str) -> String {
        self.kubectl_on(1, words)
    }

    #[track_caller]
    pub fn kubectl_on(&self, node: u8, words: &str) -> String {
        self.on(node, &format!("kubectl --kubeconfig /etc/kubernetes/admin.conf {words}"))
    }

    pub fn reboot(&self, node: u8) {
        run(nodes().args(["reboot", &node.to_string()])).exits(0);
    }

    /// The ids of every process of the cluster's own.
    pub fn processes(&self) -> [String; 2] {
        [1, 2].map(|node| self.on(node, "pgrep -l '^(containerd|kubelet|etcd|kube-.*|coredns.*)$'"))
    }
}
