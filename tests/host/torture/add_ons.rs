//! A manifest and a chart that come and go. Nobody names their data for deletion, so it must stay.

use std::fs;

use serde_json::{Value, json};

use super::steps::Trouble;
use crate::add_ons::{chart, config_map, manifest};
use crate::rig::Rig;
use crate::support::charts::{claim, definition, namespace};

const NAMES: [&str; 2] = ["by-manifest", "by-chart"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Listing {
    #[default]
    Absent,
    WithData,
    WithoutData,
}

#[derive(Clone, Debug, Default)]
pub struct AddOns {
    listings: [Listing; 2],
    /// Whether the cluster has been given each one's data.
    has_data: [bool; 2],
}

fn data(name: &str) -> [Value; 3] {
    [namespace(name), claim(name, "data"), definition(&format!("{name}-data"), "data")]
}

/// The add-on of the trouble `StalePlan`.
pub fn grant(rig: &Rig, role: &str) -> String {
    let group = "rbac.authorization.k8s.io";
    let binding = json!({
        "apiVersion": format!("{group}/v1"), "kind": "ClusterRoleBinding", "metadata": {"name": "devs"},
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": role},
        "subjects": [{"apiGroup": group, "kind": "Group", "name": "devs"}],
    });
    manifest(rig, "grant", &[binding])
}

impl AddOns {
    /// Returns the flags that `apply` needs for it.
    pub fn switch(&mut self, which: usize, is_dropped: bool) -> String {
        let listing = &mut self.listings[which % 2];
        *listing = match listing {
            Listing::WithData if is_dropped => Listing::Absent,
            Listing::WithData => Listing::WithoutData,
            _ => Listing::WithData,
        };
        if *listing == Listing::Absent {
            format!(" --remove-addons {}", NAMES[which % 2])
        } else {
            String::new()
        }
    }

    /// After an `apply` that succeeded.
    pub fn note_applied(&mut self) {
        for (has_data, listing) in self.has_data.iter_mut().zip(self.listings) {
            *has_data |= listing == Listing::WithData;
        }
    }

    /// Writes their files too. An old inventory is from before they had data.
    pub fn settings(&self, rig: &Rig, trouble: Trouble) -> String {
        let objects = |which: usize| {
            let has_data = self.listings[which] == Listing::WithData && trouble != Trouble::OldInventory;
            let plain = config_map(&format!("{}-plain", NAMES[which]), json!({}));
            Vec::from_iter(data(NAMES[which]).into_iter().filter(|_| has_data).chain([plain]))
        };
        let mut settings = String::new();
        if self.listings[1] != Listing::Absent {
            settings += &format!("all.helm.version = '4.2.0'\n{}", chart(rig, NAMES[1], ""));
            let documents = String::from_iter(objects(1).iter().map(|object| format!("---\n{object}\n")));
            fs::write(rig.path(&format!("{}/templates/data.yaml", NAMES[1])), documents).unwrap();
        }
        if self.listings[0] != Listing::Absent {
            settings += &manifest(rig, NAMES[0], &objects(0));
        }
        if trouble == Trouble::StalePlan {
            settings += &grant(rig, "view");
        }
        settings
    }

    /// `kubectl` runs on a control plane.
    pub fn assert_data_stays(&self, kubectl: impl Fn(&str) -> String) {
        for (name, _) in NAMES.iter().zip(self.has_data).filter(|(_, has_data)| *has_data) {
            let objects = format!("-n {name} namespace/{name} pvc/data crd/things.{name}-data.test");
            let fields = "{range .items[*]}{.kind}{.metadata.deletionTimestamp} {end}";
            let live = kubectl(&format!("get {objects} --ignore-not-found -o 'jsonpath={fields}'"));
            assert_eq!(
                live, "Namespace PersistentVolumeClaim CustomResourceDefinition",
                "LOST: data of {name}"
            );
        }
    }
}
