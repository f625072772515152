//! What the three test crates share: running programs, and finding the installed parts.
#![allow(dead_code, reason = "each test crate uses a part of it")]

pub mod charts;
pub mod depot;
pub mod faults;
pub mod saving;
pub mod schema;
pub mod tutorial;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const KPROV: &str = env!("CARGO_BIN_EXE_kprov");

pub fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Something that `tests/parts/install` built.
pub fn part(path: &str) -> PathBuf {
    let path = Path::new(&std::env::var("KPROV_PARTS").unwrap_or("/var/cache/kprov-tests".into())).join(path);
    assert!(path.exists(), "{} is missing; run tests/run", path.display());
    path
}

pub fn version_of(name: &str) -> String {
    let versions = std::fs::read_to_string(part("versions")).unwrap();
    versions.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap().into()
}

pub fn yaml_documents(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(text).unwrap()
}

#[track_caller]
pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(240), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { status: output.status.code().unwrap_or(-1), stdout, stderr }
    }
}

pub fn run(command: &mut Command) -> Ran {
    command.output().unwrap().into()
}

/// Arguments of `prlimit` that end a program which runs away. A busy machine does not use up processor time.
pub const CAPS: [&str; 3] = ["--data=1000000000", "--cpu=60", "--core=0"];

pub fn capped(folder: &Path, words: &str) -> Ran {
    run(Command::new("prlimit").args(CAPS).arg(KPROV).args(words.split(' ')).current_dir(folder))
}

impl Ran {
    pub fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}", self.all());
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.all().contains(text), "{text:?} is missing from:\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn omits(self, text: &str) -> Self {
        assert!(!self.all().contains(text), "{text:?} is in:\n{}", self.all());
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// `HOST TASK` for each change of a plan in JSON, sorted.
    pub fn planned(&self) -> Vec<String> {
        let plan = self.json();
        let each_host = |change: &Value| -> Vec<String> {
            let hosts = change["hosts"].as_array().unwrap().iter();
            hosts
                .map(|host| format!("{} {}", host.as_str().unwrap(), change["task"].as_str().unwrap()))
                .collect()
        };
        let mut tasks: Vec<String> = plan["changes"].as_array().unwrap().iter().flat_map(each_host).collect();
        tasks.sort();
        tasks
    }

    /// `HOST TASK` for each change among the events of an apply, sorted.
    pub fn changed(&self) -> Vec<String> {
        let changes = self.json_lines().into_iter().filter(|event| event["event"] == "changed");
        let mut tasks: Vec<String> = changes
            .map(|event| format!("{} {}", event["host"].as_str().unwrap(), event["task"].as_str().unwrap()))
            .collect();
        tasks.sort();
        tasks
    }
}

/// Settings that use all that the API server has a key for. Writes the files that they name into `folder`.
pub fn api_settings(folder: &Path) -> &'static str {
    let admission = "apiVersion: apiserver.config.k8s.io/v1\nkind: AdmissionConfiguration\nplugins: []\n";
    std::fs::write(folder.join("admission.yaml"), admission).unwrap();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout ca.key -out ca.crt";
    run(Command::new("openssl").args(request.split(' ')).current_dir(folder)).exits(0);
    include_str!("api_settings.toml")
}

/// `base` with `settings` merged in, both TOML.
pub fn merged(base: &str, settings: &str) -> String {
    let mut inventory: Value = toml::from_str(base).unwrap();
    json_patch::merge(&mut inventory, &toml::from_str(settings).unwrap());
    toml::to_string(&inventory).unwrap()
}

/// The hosts in the order in which they held `tasks`, from an apply's events. Panics if two held them at once.
pub fn turns(events: &[Value], tasks: &[&str]) -> Vec<String> {
    let own = events.iter().filter(|event| matches!(event["event"].as_str(), Some("started" | "changed")));
    let mut hosts: Vec<String> = own
        .filter(|event| tasks.iter().any(|task| event["task"] == *task))
        .map(|event| event["host"].as_str().unwrap().into())
        .collect();
    hosts.dedup();
    assert_eq!(
        hosts.iter().collect::<std::collections::BTreeSet<_>>().len(),
        hosts.len(),
        "turns overlap: {hosts:?}"
    );
    hosts
}

/// A script that lays a host out as kubespray does. `call` is one of its functions, with arguments.
pub fn as_kubespray(version: &str, repository: &str, call: &str) -> String {
    format!("version={version} repository={repository}\n{}\n{call}", include_str!("as_kubespray.sh"))
}

/// Goes on with the inventory that `adopt` offered, with `settings` merged in.
pub fn take_offer(folder: &Path, settings: &str) {
    let offered = std::fs::read_to_string(folder.join("inventory.live.toml")).unwrap();
    std::fs::write(folder.join("inventory.toml"), merged(&offered, settings)).unwrap();
}

/// Takes a key out of the table that a JSON pointer names.
pub fn unset(file: &Path, table: &str, key: &str) {
    let mut inventory: Value = toml::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
    inventory.pointer_mut(table).unwrap().as_object_mut().unwrap().shift_remove(key).unwrap();
    std::fs::write(file, toml::to_string(&inventory).unwrap()).unwrap();
}

/// Patches with which the kubelet does not start, each by what `check` says of it.
pub fn kubelet_refusals() -> serde_json::Map<String, Value> {
    toml::from_str(include_str!("kubelet_refusals.toml")).unwrap()
}

/// A script that gives a host 192.0.2.TO in place of 192.0.2.FROM.
pub fn renumber(from: u8, to: u8) -> String {
    format!(
        "device=$(ip -o address show to 192.0.2.{from} | cut -d ' ' -f 2); sysctl -qw net.ipv4.conf.$device.promote_secondaries=1
        ip address add 192.0.2.{to}/24 dev $device; ip address delete 192.0.2.{from}/24 dev $device"
    )
}
