//! The names of the images in an OCI or Docker archive on the operator's machine.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::diagnostic::{Context, Diagnostic, Result};
use crate::document::{items, strings};
use crate::facts::Survey;
use crate::plan::edits::Edits;
use crate::resource::images::full_name;

const MAX_INDEX_BYTES: u64 = 8 << 20;

fn names(path: &Path) -> std::io::Result<Vec<String>> {
    let mut archive = tar::Archive::new(std::fs::File::open(path)?);
    let (mut oci, mut docker) = (Value::Null, Value::Null);
    for entry in archive.entries_with_seek()? {
        let entry = entry?;
        let index = match entry.path()?.to_string_lossy().trim_start_matches("./") {
            "index.json" => &mut oci,
            "manifest.json" => &mut docker,
            _ => continue,
        };
        *index = serde_json::from_reader(entry.take(MAX_INDEX_BYTES))?;
    }
    let annotated = items(&oci["manifests"]).filter_map(|manifest| {
        let annotations = &manifest["annotations"];
        // A bare tag is no name: containerd would make one up.
        let reference = annotations["org.opencontainers.image.ref.name"]
            .as_str()
            .filter(|name| name.contains(['/', ':']));
        annotations["io.containerd.image.name"].as_str().or(reference)
    });
    let tagged = items(&docker).flat_map(|image| strings(&image["RepoTags"])).filter(|_| oci.is_null());
    Ok(annotated.chain(tagged).map(full_name).collect())
}

fn images_in(path: &Path) -> Result<Vec<String>> {
    let hint = "make it with `ctr images export` or `docker save`, and do not compress it";
    match names(path).context(format!("cannot read the image archive {}", path.display())) {
        Ok(names) if names.is_empty() => {
            Err(Diagnostic::new(format!("{} names no image", path.display())).hint(hint))
        }
        names => names.map_err(|error| error.hint(hint)),
    }
}

/// The images in each archive of the selected hosts. One that only hosts which are left alone name may be unreadable.
pub fn with_archived_images(survey: Survey<'_>, edits: Edits) -> Result<Survey<'_>> {
    archived_images(&survey, edits).map(|archives| survey.with_archives(archives))
}

fn archived_images(survey: &Survey, edits: Edits) -> Result<BTreeMap<PathBuf, Vec<String>>> {
    let mut is_needed: BTreeMap<&PathBuf, bool> = BTreeMap::new();
    for machine in survey.selected_machines() {
        for path in &machine.host.images.archives {
            *is_needed.entry(&path.0).or_default() |= !edits.leaves_alone(machine);
        }
    }
    let read = is_needed.into_iter().filter_map(|(path, is_needed)| match images_in(path) {
        Err(_) if !is_needed => None,
        images => Some(images.map(|images| (path.clone(), images))),
    });
    read.collect()
}
