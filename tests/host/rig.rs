//! Test hosts, and an inventory for them. A host whose name starts with `cp` is a control plane.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use aws_lc_rs::digest;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{KPROV, Ran, in_project, merged, part, run, version_of};

const IMAGES: [&str; 7] = [
    "kube-apiserver:v1.34.3",
    "kube-controller-manager:v1.34.3",
    "kube-scheduler:v1.34.3",
    "kube-proxy:v1.34.3",
    "etcd:3.5.16-0",
    "pause:3.10.1",
    "pause:other",
];

pub struct Rig {
    folder: TempDir,
    base: String,
}

impl Rig {
    pub fn up(names: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        write_empty_images(&folder.path().join("images.tar"));
        let mut base = json!({
            "cluster": {
                "name": "test", "kubernetes": "1.34.3", "image_repository": "rig.test", "etcd": {"image_tag": "3.5.16-0"},
                // The stand-in kubelet runs only static pods.
                "skip_phases": ["addon"],
            },
            "network": {"plugin": "none"},
            "all": {
                "ssh": {"user": "ops", "key": part("key"), "known_hosts": "known_hosts"},
                "sources": {"folder": part("releases")},
                "images": {"archives": ["images.tar"]},
                "containerd": {"version": version_of("containerd2")},
                "runc": {"version": version_of("runc")},
                "cni_plugins": {"version": version_of("cni")},
                "preflight": {"ignore": ["cpus", "disk"]},
            },
        });
        for (index, name) in names.iter().enumerate() {
            let role = if name.starts_with("cp") { "control-plane" } else { "worker" };
            base["hosts"][name] = json!({"address": format!("192.0.2.{}", 11 + index), "roles": [role]});
        }
        let rig = Self { folder, base: toml::to_string(&base).unwrap() };
        run(rig.hosts("up").args(names)).exits(0);
        rig.set("");
        rig
    }

    fn hosts(&self, verb: &str) -> Command {
        let mut command = Command::new(in_project("tests/rig/hosts"));
        command.arg(verb).arg(self.folder.path()).current_dir(self.folder.path());
        // Nothing of the machine's own SSH set-up, cache or proxy may take part.
        command
            .env("HOME", self.folder.path())
            .env_remove("SSH_AUTH_SOCK")
            .env_remove("XDG_CACHE_HOME")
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
        let mut inventory: Value =
            toml::from_str(&fs::read_to_string(self.path("inventory.toml")).unwrap()).unwrap();
        inventory.pointer_mut(table).unwrap().as_object_mut().unwrap().shift_remove(key).unwrap();
        fs::write(self.path("inventory.toml"), toml::to_string(&inventory).unwrap()).unwrap();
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
        words.insert(1, "inventory.toml");
        let mut command = self.outside(KPROV);
        command.args(words).args(line.into_iter().flat_map(|line| ["--", line]));
        command
    }

    pub fn kprov(&self, words: &str) -> Ran {
        run(&mut self.command(words))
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

/// Images with names and no content, which is all that the stand-in kubelet needs.
fn write_empty_images(path: &Path) {
    let mut archive = tar::Builder::new(fs::File::create(path).unwrap());
    let mut add = |name: &str, bytes: &[u8]| {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, bytes).unwrap();
    };
    let mut blob = |kind: &str, bytes: &[u8]| {
        let sum = hex::encode(digest::digest(&digest::SHA256, bytes));
        add(&format!("blobs/sha256/{sum}"), bytes);
        json!({"mediaType": format!("application/vnd.oci.image.{kind}"), "digest": format!("sha256:{sum}"), "size": bytes.len()})
    };
    let layer = blob("layer.v1.tar", &[0; 1024]);
    let config = json!({"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]}});
    let config = blob("config.v1+json", config.to_string().as_bytes());
    let manifest = blob(
        "manifest.v1+json",
        json!({"schemaVersion": 2, "config": config, "layers": [layer]}).to_string().as_bytes(),
    );
    let named = IMAGES.map(|name| {
        let mut entry = manifest.clone();
        entry["annotations"] = json!({"io.containerd.image.name": format!("rig.test/{name}")});
        entry
    });
    add("oci-layout", br#"{"imageLayoutVersion": "1.0.0"}"#);
    add("index.json", json!({"schemaVersion": 2, "manifests": named}).to_string().as_bytes());
}
