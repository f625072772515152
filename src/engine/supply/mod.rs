//! Getting files onto the operator's machine: from a bundle, a local folder, a mirror or their makers.

mod cache;
mod charts;
pub mod registry;
mod retry;
mod web;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

pub use self::cache::{checksum_for, hash};
use self::web::Web;
pub use self::web::causes;
use crate::addon::{self, AddOn, Content, Source, object};
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::facts::bundle::Bundle;
use crate::inventory::Host;
use crate::resource::change::{Checksum, Origin};
use crate::resource::payload::Blob;

const MAX_CHECKSUM_BYTES: u64 = 1 << 20;

pub fn file_name(location: &str) -> &str {
    location.rsplit('/').next().unwrap_or(location)
}

fn without_scheme(url: &str) -> &str {
    url.split_once("://").map_or(url, |(_, rest)| rest)
}

pub fn read(blob: &Blob, limit: u64, name: &str) -> Result<Vec<u8>> {
    let mut content = blob.stretch.open().context(format!("cannot read {name}"))?;
    if content.limit() > limit {
        return Err(Diagnostic::new(format!("{name} is larger than the limit of {} MiB", limit >> 20)));
    }
    let mut bytes = Vec::new();
    content.read_to_end(&mut bytes).context(format!("cannot read {name}")).map(|_| bytes)
}

fn read_text(blob: &Blob, limit: u64, name: &str) -> Result<String> {
    String::from_utf8(read(blob, limit, name)?).context(format!("{name} is not text"))
}

/// In a local folder, the checksum file is optional.
pub fn expected_in_folder(checksum: &Checksum<PathBuf>) -> Result<Option<String>> {
    match checksum {
        Checksum::Pinned(sum) => Ok(Some(sum.clone())),
        Checksum::Listed { at, name } => {
            at.exists().then(|| checksum_for(name, &crate::inventory::read_text(at)?)).transpose()
        }
    }
}

async fn in_folder(file: &Path, checksum: &Checksum<PathBuf>) -> Result<Blob> {
    let blob = hash(file).await?;
    let Some(expected) = expected_in_folder(checksum)?.filter(|expected| *expected != blob.sha256) else {
        return Ok(blob);
    };
    let source = match checksum {
        Checksum::Pinned(_) => "sources.files".into(),
        Checksum::Listed { at, .. } => at.display().to_string(),
    };
    Err(Diagnostic::new(format!("cannot use {}", file.display()))
        .caused_by(format!("its checksum is {}, but {source} says {expected}", blob.sha256)))
}

async fn on_web(host: &Host, url: &str, checksum: &Checksum<String>) -> Result<Blob> {
    let sum = match checksum {
        Checksum::Pinned(sum) => sum.clone(),
        Checksum::Listed { at, name } => checksum_for(name, &Web(host).text(at, MAX_CHECKSUM_BYTES).await?)?,
    };
    Web(host).download(url, Some(&sum)).await
}

/// A program's release file, checked against its makers' checksum or the inventory's.
pub async fn program(host: &Host, origin: &Origin) -> Result<Blob> {
    let blob = match origin {
        Origin::Bundle(blob) => return blob.clone(),
        Origin::Folder { file, checksum } => in_folder(file, checksum).await,
        Origin::Web { url, checksum, .. } => on_web(host, url, checksum).await,
    };
    blob.map_err(|error| {
        error.hint("check the version, and `sources.mirror`, `sources.folder` or `sources.files`")
    })
}

/// Loads add-ons, and notes what it took from elsewhere for a bundle to carry.
pub struct Supplier<'a> {
    /// The settings of `[all]`.
    shared: &'a Host,
    bundle: Option<&'a Bundle>,
    pub taken: RefCell<BTreeMap<String, Blob>>,
}

impl<'a> Supplier<'a> {
    pub fn new(shared: &'a Host, bundle: Option<&'a Bundle>) -> Self {
        Self { shared, bundle, taken: RefCell::default() }
    }

    pub async fn load(&self, add_ons: &mut [AddOn]) -> Vec<Diagnostic> {
        let loads = add_ons.iter_mut().map(async |add_on| {
            let filled = self.content(add_on).await.and_then(|content| add_on.fill(content, true));
            filled.err().map(|error| add_on.blame(error))
        });
        futures_util::future::join_all(loads).await.into_iter().flatten().collect()
    }

    async fn content(&self, add_on: &AddOn) -> Result<Content> {
        let is_catalogued = add_on.settings.is_from_catalogue();
        let name = match &add_on.source {
            Source::Url(url) => without_scheme(url).to_owned(),
            Source::OciChart { reference, version } => format!("{reference}:{version}"),
            Source::RepositoryChart { repository, chart, version } => {
                format!("{}/{chart}:{version}", without_scheme(repository).trim_end_matches('/'))
            }
            _ => return add_on.local_content(),
        };
        // A version of a chart never changes, and nor does what the catalogue names. Another address may.
        let is_fixed = add_on.is_chart() || is_catalogued;
        let known = cache::recall(&name).await.filter(|_| is_fixed && self.shared.sources.folder.is_none());
        let sha256 = add_on.settings.sha256.as_deref().map(str::to_lowercase);
        let blob = match (self.bundle, known, &add_on.source) {
            (Some(bundle), ..) => bundle.file(&name)?,
            (_, Some(known), _) => known,
            (.., Source::OciChart { reference, version }) => {
                registry::chart(self.shared, reference, version).await?
            }
            (.., Source::RepositoryChart { repository, chart, version }) => {
                self.chart(repository, chart, version, sha256.as_deref(), is_catalogued).await?
            }
            (.., Source::Url(url)) => self.file(url, sha256.as_deref(), is_catalogued).await?,
            _ => return add_on.local_content(),
        };
        if let Some(wanted) = sha256.filter(|wanted| *wanted != blob.sha256) {
            return Err(Diagnostic::new(format!("{name} has the checksum {}, not {wanted}", blob.sha256)));
        }
        let content = match add_on.is_chart() {
            true => Content::Chart { archive: read(&blob, addon::MAX_BYTES, &name)?, is_packaged: true },
            false => Content::Objects(object::parse(&read_text(&blob, addon::MAX_BYTES, &name)?, &name)?),
        };
        cache::remember(&name, &blob);
        self.taken.borrow_mut().insert(name, blob);
        Ok(content)
    }

    /// `sources` stand in for the addresses of the catalogue, as they do for those of programs.
    async fn file(&self, url: &str, sha256: Option<&str>, is_catalogued: bool) -> Result<Blob> {
        let (sources, path) = (&self.shared.sources, without_scheme(url));
        match (&sources.folder, &sources.mirror) {
            (Some(folder), _) if is_catalogued => hash(&folder.0.join(path)).await,
            (_, Some(mirror)) if is_catalogued => {
                Web(self.shared).download(&format!("{}/{path}", mirror.0.trim_end_matches('/')), sha256).await
            }
            _ => Web(self.shared).download(url, sha256).await,
        }
    }
}
