//! Copying a bundle's images to a site's registry, each under its own path.

use std::io::Read;

use futures_util::stream;
use oci_client::{Reference, RegistryOperation};
use serde::Serialize;
use serde_json::json;

use crate::diagnostic::{Context, Result};
use crate::engine::supply::registry::{self, MAX_MANIFEST_BYTES, Repository};
use crate::engine::supply::{self, causes};
use crate::facts::bundle::{Bundle, Descriptor, Image};
use crate::inventory::Host;

const CHUNK_BYTES: u64 = 1 << 20;

#[derive(Serialize)]
pub struct Pushed {
    pub image: String,
    pub to: String,
    /// A registry takes no index without all of its platforms, so a shorter one was made.
    pub has_new_digest: bool,
}

struct Push<'a> {
    bundle: &'a Bundle,
    to: Repository,
    failed: String,
}

impl Push<'_> {
    fn read(&self, part: &Descriptor) -> Result<Vec<u8>> {
        let blob = self.bundle.blob(part.sha256()).ok_or_else(|| self.bundle.lacks(&part.digest))?;
        supply::read(&blob, MAX_MANIFEST_BYTES, &part.digest)
    }

    async fn blob(&self, part: &Descriptor) -> Result<()> {
        let Repository { client, reference, .. } = &self.to;
        if client.blob_exists(reference, &part.digest).await.map_err(causes).context(&self.failed)? {
            return Ok(());
        }
        let blob = self.bundle.blob(part.sha256()).ok_or_else(|| self.bundle.lacks(&part.digest))?;
        let mut content = blob.stretch.open().context(&self.failed)?;
        let chunks = stream::iter(std::iter::from_fn(move || {
            let mut chunk = Vec::new();
            match content.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk) {
                Ok(0) => None,
                read => Some(read.map(|_| chunk.into()).map_err(Into::into)),
            }
        }));
        let pushed = client.push_blob_stream(reference, chunks, &part.digest, Some(part.size)).await;
        pushed.map_err(causes).context(&self.failed).map(drop)
    }

    async fn manifest(&self, reference: &Reference, media_type: &str, bytes: Vec<u8>) -> Result<()> {
        let pushed = self
            .to
            .client
            .push_manifest_raw(reference, bytes, media_type.parse().context(&self.failed)?)
            .await;
        pushed.map_err(causes).context(&self.failed).map(drop)
    }

    /// Says whether the image has another digest there.
    async fn image(&self, image: &Image) -> Result<bool> {
        let Repository { client, auth, reference } = &self.to;
        for operation in [RegistryOperation::Pull, RegistryOperation::Push] {
            client.auth(reference, auth, operation).await.map_err(causes).context(&self.failed)?;
        }
        let mut held = Vec::new();
        for (manifest, parts) in image.platforms.values().filter_map(|parts| parts.split_first()) {
            for part in parts {
                self.blob(part).await?;
            }
            let by_digest = reference.clone_with_digest(manifest.digest.clone());
            self.manifest(&by_digest, &manifest.media_type, self.read(manifest)?).await?;
            held.push(json!(manifest.digest));
        }
        let whole = self.read(&image.root)?;
        let mut root: serde_json::Value = serde_json::from_slice(&whole).context(&self.failed)?;
        let entries = root.get_mut("manifests").and_then(|list| list.as_array_mut());
        let is_cut = entries
            .is_some_and(|list| list.extract_if(.., |entry| !held.contains(&entry["digest"])).count() > 0);
        self.manifest(
            reference,
            &image.root.media_type,
            if is_cut { root.to_string().into() } else { whole },
        )
        .await?;
        Ok(is_cut)
    }
}

pub async fn push(
    bundle: &Bundle,
    shared: &Host,
    registry: &str,
    tell: impl Fn(&str),
) -> Result<Vec<Pushed>> {
    let mut pushed = Vec::new();
    for (name, image) in &bundle.index.images {
        tell(name);
        let source = registry::parse(name)?;
        // A tag keeps the registry from collecting an image that is known only by its digest.
        let tag = source.tag().map_or(image.root.digest.replace(':', "-"), String::from);
        let tagged = Reference::with_tag(source.registry().into(), source.repository().into(), tag);
        let to = Repository::open(shared, registry, &tagged)?;
        let push = Push { bundle, failed: format!("cannot push {}", to.reference), to };
        let has_new_digest = push
            .image(image)
            .await
            .map_err(|error| error.or_hint("check the registry's settings in [all.registries]"))?;
        pushed.push(Pushed { image: name.clone(), to: push.to.reference.whole(), has_new_digest });
    }
    Ok(pushed)
}
