//! A folder with an inventory in it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{KPROV, Ran, merged, run, yaml_documents};

const HOSTS: &str = r#"
cluster.name = "test"
cluster.kubernetes = "1.34.3"
hosts.cp1 = { address = "192.0.2.11", roles = ["control-plane"] }
hosts.w1 = { address = "192.0.2.21", roles = ["worker"] }
hosts.w2 = { address = "192.0.2.22", roles = ["worker"] }
"#;

pub struct Project(TempDir);

impl Project {
    pub fn exactly(inventory: impl AsRef<[u8]>) -> Self {
        let project = Self(TempDir::new().unwrap());
        project.write("inventory.toml", inventory);
        project
    }

    /// cp1, w1 and w2, with `settings` merged in.
    pub fn with(settings: &str) -> Self {
        let project = Self::exactly("");
        project.set(settings);
        project
    }

    pub fn set(&self, settings: &str) {
        self.write("inventory.toml", merged(HOSTS, settings));
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    /// Writes `NAME.crt` and `NAME.key`.
    pub fn make_ca(&self, name: &str) {
        let words =
            format!("req -x509 -newkey ed25519 -nodes -subj /CN=ca -keyout {name}.key -out {name}.crt");
        run(Command::new("openssl").args(words.split(' ')).current_dir(self.0.path())).exits(0);
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// The line of the inventory that holds `text`, as `FILE:LINE`.
    pub fn place_of(&self, text: &str) -> String {
        format!(
            "inventory.toml:{}",
            self.read("inventory.toml").lines().position(|line| line.contains(text)).unwrap() + 1
        )
    }

    pub fn bare(&self, words: &str) -> Ran {
        run(Command::new(KPROV).args(words.split(' ')).current_dir(self.0.path()))
    }

    /// Puts the inventory after the first word.
    pub fn kprov(&self, words: &str) -> Ran {
        let (command, rest) = words.split_once(' ').unwrap_or((words, ""));
        self.bare(format!("{command} inventory.toml {rest}").trim())
    }

    /// Renders into the folder of the host's name.
    pub fn render(&self, host: &str) -> Ran {
        self.kprov(&format!("render --host {host} --root {host}"))
    }

    pub fn kubeadm(&self, host: &str) -> Vec<Value> {
        self.render(host).exits(0);
        yaml_documents(&self.read(&format!("{host}/etc/kubernetes/kprov/kubeadm.yaml")))
    }

    /// The shared settings with the host's patch on top, as kubeadm will make them.
    pub fn kubelet(&self, host: &str) -> Value {
        let mut config = self
            .kubeadm("cp1")
            .into_iter()
            .find(|document| document["kind"] == "KubeletConfiguration")
            .unwrap();
        self.render(host).exits(0);
        let patch =
            self.path(&format!("{host}/etc/kubernetes/kprov/patches/kubeletconfiguration+merge.yaml"));
        if let Ok(patch) = fs::read_to_string(patch) {
            json_patch::merge(&mut config, &yaml_documents(&patch)[0]);
        }
        config
    }
}
