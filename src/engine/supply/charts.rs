//! Finding a chart in a Helm repository.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Supplier, read_text, registry};
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::document;
use crate::resource::payload::Blob;

const MAX_INDEX_BYTES: u64 = 128 << 20;

#[derive(Deserialize)]
struct Index {
    entries: BTreeMap<String, Vec<Entry>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    version: String,
    urls: Vec<String>,
    digest: Option<String>,
}

impl Supplier<'_> {
    pub(super) async fn chart(
        &self,
        repository: &str,
        chart: &str,
        version: &str,
        own_sha256: Option<&str>,
        is_catalogued: bool,
    ) -> Result<Blob> {
        let address = format!("{}/index.yaml", repository.trim_end_matches('/'));
        let text = read_text(&self.file(&address, None, is_catalogued).await?, MAX_INDEX_BYTES, &address)?;
        let index: Index = serde_saphyr::from_str_with_options(&text, document::generated_yaml())
            .context(format!("{address} is not the index of a Helm repository"))?;
        let entries = index.entries.get(chart).ok_or_else(|| {
            Diagnostic::new(format!("{repository} has no chart `{chart}`"))
                .suggest(chart, index.entries.keys().map(String::as_str))
        })?;
        let is_it = |entry: &&Entry| entry.version.trim_start_matches('v') == version.trim_start_matches('v');
        let found = entries.iter().find(is_it).and_then(|entry| Some((entry, entry.urls.first()?)));
        let (entry, url) = found.ok_or_else(|| {
            let newest = crate::text::joined(entries.iter().take(5).map(|entry| &entry.version), ", ");
            Diagnostic::new(format!("{repository} has no version {version} of {chart}"))
                .hint(format!("it has {newest}"))
        })?;
        if let Some((reference, tag)) = url.strip_prefix("oci://").and_then(|url| url.rsplit_once(':')) {
            return registry::chart(self.shared, reference, tag).await;
        }
        let url = reqwest::Url::parse(&address)
            .and_then(|base| base.join(url))
            .context(format!("{address} is broken"))?;
        let sha256 = entry
            .digest
            .as_deref()
            .map(|sum| sum.trim_start_matches("sha256:"))
            .filter(|sum| !sum.is_empty());
        // Real repositories have had stale digests.
        let hint = "if the repository's index has a stale digest, check the chart and give its `sha256`";
        let chart = self.file(url.as_str(), own_sha256.or(sha256), is_catalogued).await;
        chart.map_err(|error| {
            if own_sha256.is_none() && error.in_one_line().contains("checksum") {
                error.hint(hint)
            } else {
                error
            }
        })
    }
}
