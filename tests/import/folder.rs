//! A folder with a kubespray inventory in `in/`, and its imports beside that.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{KPROV, Ran, part, run};

pub const HOSTS: &str = "\
[kube_control_plane]
cp1 ip=192.0.2.11
[etcd:children]
kube_control_plane
[kube_node]
w1 ip=192.0.2.21
w2 ip=192.0.2.22
";

pub struct Folder {
    root: TempDir,
    imports: Cell<usize>,
}

impl Folder {
    pub fn empty() -> Self {
        Self { root: TempDir::new().unwrap(), imports: Cell::new(0) }
    }

    pub fn with_hosts(ini: &str) -> Self {
        let folder = Self::empty();
        folder.write("in/hosts.ini", ini);
        folder
    }

    /// cp1, w1 and w2, with `yaml` as the variables of all.
    pub fn with_variables(yaml: &str) -> Self {
        let folder = Self::with_hosts(HOSTS);
        folder.write("in/group_vars/all.yml", yaml);
        folder
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    pub fn kprov(&self, arguments: &[&str]) -> Ran {
        run(Command::new(KPROV).args(arguments).current_dir(self.root.path()).env("FROM_THE_TEST", "set"))
    }

    /// One of ansible-core's programs, with none of this machine's configuration.
    pub fn ansible(&self, program: &str, arguments: &[&str]) -> Ran {
        let mut command = Command::new(part(&format!("ansible/bin/{program}")));
        command
            .env_clear()
            .env("HOME", self.root.path())
            .env("LC_ALL", "C.UTF-8")
            .env("FROM_THE_TEST", "set");
        run(command.env("PATH", "/usr/bin:/bin").args(arguments).current_dir(self.root.path())).exits(0)
    }

    pub fn listing(&self, more: &[&str]) -> Value {
        self.kprov(&[&["import", "kubespray", "in", "--list"], more].concat()).exits(0).json()
    }

    pub fn import(&self, more: &[&str]) -> Import<'_> {
        self.import_from("in", more)
    }

    pub fn import_from(&self, path: &str, more: &[&str]) -> Import<'_> {
        let out = format!("out{}", self.imports.replace(self.imports.get() + 1));
        let ran =
            self.kprov(&[&["import", "kubespray", path, "--out", &out, "--output", "json"], more].concat());
        Import { folder: self, report: ran.json(), out, ran }
    }
}

pub struct Import<'a> {
    folder: &'a Folder,
    pub out: String,
    pub ran: Ran,
    pub report: Value,
}

impl Import<'_> {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.ran.status, status, "{}{:#?}", self.ran.stderr, self.not_carried());
        self
    }

    pub fn variables(&self) -> impl Iterator<Item = &Value> {
        self.report["variables"].as_array().into_iter().flatten()
    }

    #[track_caller]
    pub fn verdict(&self, name: &str) -> &Value {
        self.variables()
            .find(|entry| entry["name"] == name)
            .unwrap_or_else(|| panic!("{name}: {}", self.ran.stderr))
    }

    pub fn not_carried(&self) -> Vec<&str> {
        let left = self.variables().filter(|entry| entry["class"] == "not_carried");
        left.map(|entry| entry["name"].as_str().unwrap()).collect()
    }

    /// Each in one line, with its cause and hint.
    pub fn warnings(&self) -> Vec<String> {
        let line = |warning: &Value| {
            let parts = ["message", "cause", "hint"].map(|part| warning[part].as_str().unwrap_or_default());
            parts.join(" ")
        };
        self.report["warnings"].as_array().into_iter().flatten().map(line).collect()
    }

    pub fn warns_of(&self, text: &str) -> bool {
        self.warnings().iter().any(|warning| warning.contains(text))
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.path(&self.out).join(path)
    }

    pub fn text(&self) -> String {
        fs::read_to_string(self.path("inventory.toml")).unwrap()
    }

    pub fn written(&self) -> Value {
        toml::from_str(&self.text()).unwrap()
    }

    fn file(&self) -> String {
        format!("{}/inventory.toml", self.out)
    }

    /// What kprov makes of the result, with the layers folded.
    pub fn shown(&self) -> Value {
        let shown = self.folder.kprov(&["show", &self.file(), "--output", "json"]).exits(0);
        serde_json::from_str(&shown.stdout.replace(&self.out, "out")).unwrap()
    }

    /// Renders the host into a folder of its name.
    pub fn render(&self, host: &str) -> PathBuf {
        let root = format!("{}-{host}", self.out);
        self.folder.kprov(&["render", &self.file(), "--host", host, "--root", &root]).exits(0);
        self.folder.path(&root)
    }
}

/// The text of every file, by its path below `root`.
pub fn files_below(root: &Path) -> BTreeMap<PathBuf, String> {
    let (mut files, mut pending) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(path) = pending.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => files.extend(
                fs::read_to_string(&path).map(|text| (path.strip_prefix(root).unwrap().into(), text)),
            ),
        }
    }
    files
}
