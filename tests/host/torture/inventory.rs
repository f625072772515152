//! What the operator wants, and the inventory that they write for it, slips included.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use super::add_ons::AddOns;
use super::steps::Trouble;
use crate::rig::Rig;
use crate::support::merged;

pub const OLD: &str = "1.33.4";
pub const NEW: &str = "1.34.3";

#[derive(Clone, Debug)]
pub struct Wanted {
    pub listed: BTreeSet<&'static str>,
    /// Those whose removal the cluster has on record.
    pub removed: BTreeSet<&'static str>,
    pub add_ons: AddOns,
    pub kubernetes: &'static str,
    pub encrypts_secrets: bool,
    /// A number for each setting that an edit may change.
    pub edits: [usize; 4],
    pub has_failing_add_on: bool,
}

impl Wanted {
    pub fn control_planes(&self) -> Vec<&'static str> {
        self.listed.iter().copied().filter(|name| name.starts_with("cp")).collect()
    }

    /// `victim` is the listed host that a slip is about.
    pub fn write(&self, rig: &Rig, trouble: Trouble, victim: &str) {
        let [scheduler, api_server, pods, rack] = self.edits;
        let mut settings = json!({
            "cluster": {
                "kubernetes": self.kubernetes, "encrypt_secrets": self.encrypts_secrets, "rollout": {"timeout": "150s"},
                "scheduler": {"args": {"kube-api-burst": 100 + scheduler}}, "api_server": {"args": {"audit-log-maxage": api_server}},
            },
            "all": {"kubelet": {"max_pods": 100 + pods}, "labels": {"rack": format!("r{rack}")}},
        });
        if self.has_failing_add_on {
            let refused = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "No_Name"}});
            fs::write(rig.path("failing.yaml"), refused.to_string()).unwrap();
            settings["addons"]["failing"]["manifest"] = "failing.yaml".into();
        }
        if trouble == Trouble::FailingFlag {
            settings["cluster"]["scheduler"]["args"]["no-such-flag"] = 1.into();
            settings["cluster"]["rollout"]["timeout"] = "30s".into();
        }
        if trouble == Trouble::PeersDown {
            settings["cluster"]["rollout"]["timeout"] = "45s".into();
        }
        let is_old = trouble == Trouble::OldInventory;
        if is_old {
            settings["cluster"].as_object_mut().unwrap().shift_remove("encrypt_secrets");
        }
        rig.set(&merged(&toml::to_string(&settings).unwrap(), &self.add_ons.settings(rig, trouble)));

        let mut inventory: Value =
            toml::from_str(&fs::read_to_string(rig.path("inventory.toml")).unwrap()).unwrap();
        let hosts = inventory["hosts"].as_object_mut().unwrap();
        hosts.retain(|name, _| {
            self.listed.contains(name.as_str()) || is_old && self.removed.contains(name.as_str())
        });
        let other = self.listed.iter().find(|name| **name != victim);
        match (trouble, other) {
            (Trouble::SwappedHosts, Some(other)) => {
                let address = hosts[*other]["address"].take();
                hosts[*other]["address"] = std::mem::replace(&mut hosts[victim]["address"], address);
            }
            (Trouble::RenamedHost, _) => {
                let host = hosts.shift_remove(victim).unwrap();
                hosts.insert(format!("{victim}-renamed"), host);
            }
            (Trouble::MissingHost, _) => drop(hosts.shift_remove(victim)),
            _ => {}
        }
        fs::write(rig.path("inventory.toml"), toml::to_string(&inventory).unwrap()).unwrap();
    }
}
