//! A bundle's images. A host is sent one archive, of only the layers that it lacks.

use std::collections::{BTreeMap, HashSet};

use serde_json::json;

use super::images::{self, PINNED};
use super::payload::{Part, Payload};
use super::{Action, Cause, Change, Need, Resource};
use crate::diagnostic::Result;
use crate::facts::bundle::{Bundle, Image};
use crate::facts::{Machine, Observation, Probe};
use crate::shell::Script;
use crate::text::counted;

/// Marks the images that a bundle pinned, so that a later one can let them go.
const BUNDLED: &str = "kprov/bundled";

pub struct BundledImages<'a> {
    pub machine: Machine<'a>,
    pub bundle: &'a Bundle,
    /// The names of those that this host may run.
    pub names: Vec<&'a str>,
}

impl BundledImages<'_> {
    fn archive(&self, lacking: &BTreeMap<&str, &Image>, held: &HashSet<&str>) -> Result<Payload> {
        let mut archive = Payload { name: self.bundle.path.display().to_string(), ..Payload::default() };
        let (mut sent, mut entries) = (HashSet::new(), Vec::new());
        for (name, image) in lacking {
            let parts =
                image.platforms.get(&self.machine.architecture()).into_iter().flatten().chain([&image.root]);
            for part in parts.filter(|part| !held.contains(part.digest.as_str()) && sent.insert(&part.digest))
            {
                let blob = self.bundle.blob(part.sha256()).ok_or_else(|| self.bundle.lacks(&part.digest))?;
                archive.add_to_tar(&format!("blobs/sha256/{}", blob.sha256), Part::File(blob.stretch))?;
            }
            let mut entry = json!(image.root);
            entry["annotations"] = json!({"io.containerd.image.name": name});
            entries.push(entry);
        }
        let index = json!({"schemaVersion": 2, "manifests": entries});
        for (name, content) in [("oci-layout", json!({"imageLayoutVersion": "1.0.0"})), ("index.json", index)]
        {
            archive.add_to_tar(name, Part::Bytes(content.to_string().into()))?;
        }
        Ok(archive)
    }
}

impl Resource for BundledImages<'_> {
    fn probe(&self) -> Probe {
        let content = Script::new("systemctl -q is-active containerd; ctr -n k8s.io content ls -q");
        images::StoredImages::probe(self.machine).command("content", content)
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let (stored, architecture) = (images::StoredImages::of(seen), self.machine.architecture());
        let mut wanted: BTreeMap<&str, &Image> = self
            .names
            .iter()
            .filter_map(|name| Some((*name, self.bundle.index.images.get(*name)?)))
            .collect();
        let is_kubeadms = |name: &str| self.bundle.index.kubeadm_images.iter().any(|one| one == name);
        let foreign = wanted.extract_if(.., |_, image| !image.platforms.contains_key(&architecture));
        let essential: Vec<&str> = foreign.map(|(name, _)| name).filter(|name| is_kubeadms(name)).collect();
        if !essential.is_empty() {
            return Err(self.bundle.lacks(&format!(
                "the {} images {}",
                architecture.name(),
                essential.join(", ")
            )));
        }

        let mut lacking = wanted.clone();
        lacking.retain(|name, image| stored.digest(name) != Some(&image.root.digest));
        let mut change = Change::new("pin the bundle's images, and no older ones");
        let labels = [&*format!("{PINNED}=pinned"), &*format!("{BUNDLED}=true")];
        if !lacking.is_empty() {
            change.summary = format!("import {} from the bundle", counted(lacking.len(), "image"));
            // A containerd that does not answer yet gets every blob.
            let present = seen.printed("content").unwrap_or_default();
            let payload = self.archive(&lacking, &present.lines().collect())?;
            change.then(Action::Feed { payload, script: images::import(&labels) });
        }
        let unpinned =
            wanted.keys().filter(|name| lacking.contains_key(*name) || !stored.has_label(name, BUNDLED));
        change.steps.extend(images::label(unpinned, &labels));
        let outdated =
            stored.names().filter(|name| stored.has_label(name, BUNDLED) && !wanted.contains_key(name));
        change.steps.extend(images::unlabel(outdated, &[PINNED, BUNDLED]));
        change.cause = Cause::Routine;
        Ok(change.into())
    }
}
