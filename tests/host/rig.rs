//! Test hosts, and an inventory for them. A name that starts with `cp` is a control plane's, one with `etcd` etcd's.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{KPROV, Ran, in_project, merged, part, run, version_of};

pub struct Rig {
    folder: TempDir,
    base: String,
    /// The kprov under test. `$KPROV_PROGRAM` names another than this build's.
    pub program: String,
}

impl Rig {
    pub fn up(names: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        crate::images::write(&folder.path().join("images.tar"));
        let mut base = json!({
                   "cluster": {
                       "name": "test", "kubernetes": "1.34.3", "image_repository": "rig.test", "etcd": {"image_tag": "3.5.16-0"},
                       // The stand-in kubelet runs only static pods.
                       "skip_phases": ["addon"],
        "rollout": {"timeout": "90s"},
                   },
                   "network": {"plugin": "none"},
                   "all": {
                       "ssh": {"user": "ops", "key": part("key"), "known_hosts": "known_hosts"},
                       "sources": {"folder": part("launchers")},
                       "images": {"archives": ["images.tar"]},
                       "containerd": {"version": version_of("containerd2")},
                       "runc": {"version": version_of("runc")},
                       "cni_plugins": {"version": version_of("cni")},
                       // Debian's etcd is older than kubeadm wants an external one to be.
                       "preflight": {"ignore": ["cpus", "disk"], "kubeadm_ignore": ["ExternalEtcdVersion"]},
                   },
               });
        for (index, name) in names.iter().enumerate() {
            let role = match name.trim_end_matches(char::is_numeric) {
                "cp" => "control-plane",
                "etcd" => "etcd",
                _ => "worker",
            };
            base["hosts"][name] = json!({"address": format!("192.0.2.{}", 11 + index), "roles": [role]});
        }
        let program = std::env::var("KPROV_PROGRAM").unwrap_or(KPROV.into());
        let rig = Self { folder, base: toml::to_string(&base).unwrap(), program };
        run(rig.hosts("up").args(names)).exits(0);
        rig.set("");
        rig
    }

    pub fn built(names: &[&str], settings: &str) -> Self {
        let rig = Self::up(names);
        rig.set(settings);
        rig.kprov("apply").exits(0);
        rig
    }

    /// Like `up`, but the nodes report Ready once they have joined, as if somebody had installed a pod network.
    pub fn with_network(names: &[&str]) -> Self {
        let rig = Self::up(names);
        for name in names {
            rig.on(name, "mkdir -p /etc/cni/net.d; echo {} >/etc/cni/net.d/10-rig.conflist");
        }
        rig
    }

    /// Leaves the host with none of Kubernetes' files or processes, as a lost disk would.
    pub fn reinstall(&self, host: &str) {
        let wipe = "systemctl stop kubelet; pkill -9 '^(etcd|kube-)' || true
            rm -rf /etc/kubernetes /var/lib/etcd /var/lib/kubelet /var/lib/kprov /var/backups/kprov";
        self.on(host, wipe);
    }

    /// Makes the ConfigMap by which a test knows its cluster again.
    pub fn mark(&self) {
        self.kubectl("create configmap mark --from-literal kept=yes");
    }

    #[track_caller]
    pub fn assert_marked(&self) {
        assert_eq!(self.kubectl("get configmap mark -o jsonpath={.data.kept}"), "yes");
    }

    /// Without a backup, `doctor` has a warning.
    #[track_caller]
    pub fn back_up(&self) {
        self.kprov("etcd backup").exits(0);
    }

    #[track_caller]
    pub fn assert_healthy_and_untouched(&self, host: &str) {
        self.back_up();
        // The backup mounted etcd's image, whose snapshot containerd would otherwise collect at a time of its own.
        self.on(host, "ctr -n k8s.io leases create --id sweep && ctr -n k8s.io leases delete --sync sweep");
        let before = self.tree(host);
        self.kprov("doctor").exits(0).says("is healthy");
        assert_eq!(self.tree(host), before);
    }

    /// Ends every process of the host. Connections to it are then refused.
    pub fn kill(&self, host: &str) {
        self.on(host, "ip address show dev eth0 | sed -n 's|.*inet \\(.*/32\\).*|\\1|p' | xargs -rI % ip address delete % dev eth0; kill -9 -1");
    }

    /// Starts a killed host's services, as a boot would.
    pub fn revive(&self, host: &str) {
        let start = r#"rm -f /run/sshd.pid /run/stand-in/pods/*; /usr/sbin/sshd -E /run/stand-in/sshd.log
            for unit in containerd kubelet; do ! systemctl -q is-enabled $unit || systemctl restart $unit || true; done
            until [ -s /run/sshd.pid ]; do sleep 0.01; done"#;
        self.on(host, start);
    }

    /// Puts a script in front of the host's program of that name.
    pub fn wrap(&self, host: &str, program: &str, script: &str) {
        self.on(host, &format!("cat >/usr/local/sbin/{program} <<'END'\n#!/bin/sh\n{script}\nEND\nchmod +x /usr/local/sbin/{program}"));
    }

    /// Starts another sshd on the host.
    pub fn serve_ssh(&self, host: &str, port: u16, options: &str) {
        let start = format!("set -f; /usr/sbin/sshd -p {port} -o PidFile=/run/sshd-{port}.pid {options}");
        self.on(host, &format!("{start}; until [ -s /run/sshd-{port}.pid ]; do sleep 0.01; done"));
    }

    /// A column of `status`, as `HOST=VALUE` words.
    pub fn status(&self, column: &str) -> String {
        let status = self.kprov("status --output json").exits(0).json();
        let cell = |row: &Value| {
            format!("{}={}", row["host"].as_str().unwrap(), row[column].as_str().unwrap_or("-"))
        };
        status["hosts"].as_array().unwrap().iter().map(cell).collect::<Vec<_>>().join(" ")
    }

    /// The members of etcd that are healthy, whoever leads.
    pub fn etcd(&self) -> String {
        self.status("etcd").replace("leader", "up").replace("follower", "up")
    }

    pub fn hosts(&self, verb: &str) -> Command {
        let mut command = Command::new(in_project("tests/rig/hosts"));
        command.arg(verb).arg(self.folder.path()).current_dir(self.folder.path());
        // Nothing of the machine's own SSH set-up, cache or proxy may take part.
        command
            .env("HOME", self.folder.path())
            .env_remove("SSH_AUTH_SOCK")
            .env_remove("XDG_CACHE_HOME")
            .env_remove("XDG_STATE_HOME")
            .env("NO_PROXY", "*");
        command
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn set(&self, settings: &str) {
        fs::write(self.path("inventory.toml"), merged(&self.base, settings)).unwrap();
    }

    /// Takes a key out of the inventory, until the next `set`.
    pub fn unset(&self, table: &str, key: &str) {
        crate::support::unset(&self.path("inventory.toml"), table, key);
    }

    /// A program on the operator's side of the hosts' network.
    pub fn outside(&self, program: &str) -> Command {
        let mut command = self.hosts("outside");
        command.arg(program);
        command
    }

    /// Puts the inventory after the command's name. What follows ` -- ` is one argument.
    pub fn command(&self, words: &str) -> Command {
        let (words, line) =
            words.split_once(" -- ").map_or((words, None), |(words, line)| (words, Some(line)));
        let mut words: Vec<&str> = words.split(' ').collect();
        words.insert(if matches!(words[0], "certs" | "etcd" | "keys") { 2 } else { 1 }, "inventory.toml");
        let mut command = self.outside(&self.program);
        command.args(words).args(line.into_iter().flat_map(|line| ["--", line]));
        command
    }

    pub fn kprov(&self, words: &str) -> Ran {
        let began = std::time::Instant::now();
        let ran = run(&mut self.command(words));
        println!("kprov {words}: {:.1?}", began.elapsed());
        ran
    }

    pub fn spawn(&self, words: &str) -> Child {
        self.command(words)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    pub fn try_on(&self, host: &str, script: &str) -> Ran {
        run(self.hosts("run").args([host, "sh", "-ec", script]))
    }

    #[track_caller]
    pub fn on(&self, host: &str, script: &str) -> String {
        self.try_on(host, script).exits(0).stdout.trim().into()
    }

    #[track_caller]
    pub fn kubectl(&self, words: &str) -> String {
        self.on(
            "cp1",
            &format!("kubectl --kubeconfig /etc/kubernetes/admin.conf --cache-dir /dev/null {words}"),
        )
    }

    /// The command line of a host's running program, one argument to a line.
    pub fn arguments_of(&self, host: &str, program: &str) -> String {
        self.on(host, &format!("tr '\\0' '\\n' </proc/$(pgrep -x {program:.15})/cmdline"))
    }

    /// Every file's name, mode, size and time, but for what running programs write by themselves.
    pub fn tree(&self, host: &str) -> String {
        let busy = [
            "/proc",
            "/sys",
            "/dev",
            "/parts",
            "/run/stand-in",
            "/run/sudo",
            "/var/log",
            "/var/lib/etcd/member",
        ];
        let pruned = busy.map(|folder| format!("-path {folder} -prune -o ")).concat();
        self.on(
            host,
            &format!("find / {pruned} -type d -printf '%p %m\\n' -o -printf '%p %m %s %T@\\n' | sort"),
        )
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        run(&mut self.hosts("down"));
    }
}
