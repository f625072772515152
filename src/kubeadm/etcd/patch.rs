//! The newer patch that a pod of etcd runs before its next minor. Nothing but its image changes.

use serde_json::json;

use super::version;
use crate::diagnostic::Result;
use crate::document;
use crate::facts::static_pod::StaticPod;
use crate::facts::{Machine, Observation, Probe, paths};
use crate::inventory::{Target, Version};
use crate::kubeadm::{config, images, static_pod};
use crate::resource::images::{Pulls, full_name};
use crate::resource::{Change, Need, Resource};
use crate::shell::Script;

/// The image of that version, tagged the way `like` is.
pub fn image_at(like: &str, version: Version) -> String {
    let named = like.split('@').next().unwrap_or(like);
    let (name, tag) = named.rsplit_once(':').unwrap_or((named, ""));
    let (start, end) =
        (if tag.starts_with('v') { "v" } else { "" }, if tag.contains('-') { "-0" } else { "" });
    format!("{name}:{start}{version}{end}")
}

pub struct PodPatch<'a> {
    machine: Machine<'a>,
    version: Version,
    running: String,
    image: String,
}

impl<'a> PodPatch<'a> {
    pub fn new(machine: Machine<'a>) -> Result<Option<Self>> {
        let Some(version) = version::patch_first(machine)?.filter(|_| machine.runs_etcd_pod()) else {
            return Ok(None);
        };
        let running = StaticPod::on_host(Target::Etcd, &machine.facts.seen).image;
        let image = image_at(&running, version);
        let is_local = machine.survey.local_images().any(|local| *local == full_name(&image));
        match machine.survey.bundle.as_ref().filter(|_| !is_local) {
            Some(bundle) => {
                Err(bundle.lacks(&image).hint("make it with `kprov bundle --upgrade-from VERSION`"))
            }
            None => Ok(Some(Self { machine, version, running, image })),
        }
    }

    pub fn pull(&self) -> Result<Pulls<'a>> {
        let mut cluster = config::cluster_with_local_etcd(self.machine.inventory, &[])?;
        let (repository, tag) = self.image.rsplit_once("/etcd:").unwrap_or_default();
        json_patch::merge(
            &mut cluster["etcd"]["local"],
            &json!({"imageRepository": repository, "imageTag": tag}),
        );
        Ok(Pulls {
            machine: self.machine,
            list: images::with_config(&cluster, Script::new("echo").arg(&self.image))?,
            unused: Vec::new(),
            sandboxes: Script::new(":"),
            are_archived: self.machine.survey.local_images().any(|local| *local == full_name(&self.image)),
        })
    }
}

impl Resource for PodPatch<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([paths::ETCD_MANIFEST])
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let mut change = Change::new(format!("run etcd {} first, as its next minor needs", self.version));
        let text = seen.text(paths::ETCD_MANIFEST).replace(&self.running, &self.image);
        if text != seen.text(paths::ETCD_MANIFEST) {
            let new = document::from_yaml(&text, paths::ETCD_MANIFEST)?;
            static_pod::replace(self.machine, Target::Etcd, (&text, &new), &mut change, seen);
        }
        Ok(change.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_patchs_image_is_tagged_as_its_registry_tags_the_running_one() {
        let at = |like| image_at(like, Version::new(3, 5, 32));

        assert_eq!(
            at("registry.example.com:5000/etcd:3.5.6-1@sha256:12"),
            "registry.example.com:5000/etcd:3.5.32-0"
        );
        assert_eq!(at("example.com/coreos/etcd:v3.5.16"), "example.com/coreos/etcd:v3.5.32");
    }
}
