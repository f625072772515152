//! Downloads by the operator's machine. A server's CA and login are those of its name in `registries`.

use std::time::Duration;

use tokio::io::AsyncWriteExt;

use super::retry::{Failure, retrying};
use super::{cache, without_scheme};
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::inventory::Host;
use crate::resource::payload::Blob;
use crate::text::joined;

pub const CONNECT: Duration = Duration::from_secs(15);
pub const STALL: Duration = Duration::from_secs(120);

/// An HTTP error says what happened only in its sources.
pub fn causes(error: impl std::error::Error) -> String {
    joined(std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()), ": ")
}

pub fn authority(url: &str) -> &str {
    without_scheme(url).split('/').next().unwrap_or_default()
}

pub struct Web<'a>(pub &'a Host);

impl Web<'_> {
    async fn get(&self, url: &str) -> Result<reqwest::Response, Failure> {
        let (failed, settings) = (format!("cannot download {url}"), self.0.registry(authority(url)));
        let ca = settings.and_then(|settings| settings.ca.as_ref()).map_or("", |file| &file.text);
        let client = reqwest::Client::builder()
            .user_agent(concat!("kprov/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT)
            .read_timeout(STALL)
            .tls_danger_accept_invalid_certs(settings.is_some_and(|settings| settings.skip_verify))
            .tls_certs_merge(reqwest::Certificate::from_pem_bundle(ca.as_bytes()).context(&failed)?);
        let client = match settings.and_then(|settings| settings.identity()) {
            Some(pair) => {
                client.identity(reqwest::Identity::from_pem(pair.join("\n").as_bytes()).context(&failed)?)
            }
            None => client,
        };
        let mut request = client.build().map_err(causes).context(&failed)?.get(url);
        if let Some((name, password)) = settings.map(|settings| settings.login()).transpose()?.flatten() {
            request = request.basic_auth(name, Some(password));
        }
        let response = request.send().await.map_err(|error| broken(url, error))?;
        match response.error_for_status_ref() {
            Ok(_) => Ok(response),
            Err(error) => {
                let error = Diagnostic::new(failed).caused_by(causes(error.without_url()));
                Err(Failure::of_status(response.status().as_u16(), error).with_retry_after(&response))
            }
        }
    }

    pub async fn text(&self, url: &str, limit: u64) -> Result<String> {
        let bytes = retrying(async || {
            let (mut response, mut bytes) = (self.get(url).await?, Vec::new());
            while let Some(chunk) = response.chunk().await.map_err(|error| broken(url, error))? {
                bytes.extend(chunk);
                if bytes.len() as u64 > limit {
                    return Err(Diagnostic::new(format!(
                        "{url} is larger than the limit of {} MiB",
                        limit >> 20
                    ))
                    .into());
                }
            }
            Ok(bytes)
        });
        String::from_utf8(bytes.await?).context(format!("{url} is not text"))
    }

    pub async fn download(&self, url: &str, sha256: Option<&str>) -> Result<Blob> {
        if let Some(known) = cache::find(sha256.unwrap_or_default()).await {
            return Ok(known);
        }
        let draft = retrying(async || {
            let (mut response, failed) = (self.get(url).await?, format!("cannot download {url}"));
            let (draft, mut file) = cache::draft()?;
            while let Some(chunk) = response.chunk().await.map_err(|error| broken(url, error))? {
                file.write_all(&chunk).await.context(&failed)?;
            }
            file.flush().await.context(&failed)?;
            Ok(draft)
        });
        cache::keep(draft.await?, sha256, url).await
    }
}

fn broken(url: &str, error: reqwest::Error) -> Failure {
    let kind =
        if error.is_connect() || error.is_redirect() { Failure::unreachable } else { Failure::passing };
    kind(Diagnostic::new(format!("cannot download {url}")).caused_by(causes(error.without_url())))
}
