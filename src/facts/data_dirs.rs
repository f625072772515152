//! Where the kubelet and containerd keep their data on a host as it is, whatever the inventory says by now.

use super::paths::KUBELET_FLAGS;
use super::probe::Observation;
use crate::inventory::host::{CONTAINERD_ROOT, KUBELET_ROOT};

const UNIT: &str = "/etc/systemd/system/kubelet.service.d/10-kubeadm.conf";
const CONTAINERD: &str = "/etc/containerd/config.toml";
pub const FILES: [&str; 4] = [UNIT, KUBELET_FLAGS[0], KUBELET_FLAGS[1], CONTAINERD];

#[derive(Clone, Debug, Default)]
pub struct DataDirs {
    /// Without its unit there is no telling where the kubelet was.
    pub has_kubelet_unit: bool,
    in_unit: Option<String>,
    in_other_flags: Option<String>,
    containerd: Option<String>,
}

fn root_dir_in(text: &str) -> Option<String> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let words: Vec<&str> = lines.flat_map(|line| line.split([' ', '\t', '=', '"', '\''])).collect();
    let after_last =
        words.rsplit(|word| *word == "--root-dir").next().filter(|rest| rest.len() < words.len());
    after_last?
        .iter()
        .find(|word| !word.is_empty())
        .filter(|word| word.starts_with('/'))
        .map(|word| word.to_string())
}

impl DataDirs {
    pub fn of(seen: &Observation) -> Self {
        let config: serde_json::Value = toml::from_str(&seen.text(CONTAINERD)).unwrap_or_default();
        // A cluster that is yet to be adopted has somebody else's unit, whose flags the adoption keeps.
        let theirs = (!seen.text(UNIT).starts_with("# Written by kprov")).then_some(UNIT);
        Self {
            has_kubelet_unit: seen.has(UNIT),
            in_unit: root_dir_in(&seen.text(UNIT)),
            in_other_flags: theirs
                .iter()
                .chain(KUBELET_FLAGS.iter().rev())
                .find_map(|path| root_dir_in(&seen.text(path))),
            containerd: config["root"].as_str().filter(|root| root.starts_with('/')).map(String::from),
        }
    }

    pub fn kubelet(&self) -> &str {
        self.in_unit.as_deref().unwrap_or(self.kubelet_without_kprov())
    }

    pub fn kubelet_without_kprov(&self) -> &str {
        self.in_other_flags.as_deref().unwrap_or(KUBELET_ROOT)
    }

    pub fn containerd(&self) -> &str {
        self.containerd.as_deref().unwrap_or(CONTAINERD_ROOT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_root_dir_counts_in_either_spelling_and_not_in_a_comment() {
        assert_eq!(root_dir_in("A=\"--root-dir=/one --v=2 --root-dir /two\"").as_deref(), Some("/two"));
        assert_eq!(root_dir_in("# --root-dir=/one\nA=--config=/two"), None);
    }
}
