//! Images and charts in OCI registries, reached as the hosts would: through their mirrors, in order.

use std::collections::{BTreeMap, BTreeSet};

use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE,
};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use serde_json::Value;
use tokio::io::AsyncWriteExt;

use super::retry::{Failure, retrying};
use super::web::{CONNECT, STALL, authority, causes};
use super::{cache, read, without_scheme};
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::document::items;
use crate::facts::bundle::{Descriptor, Image};
use crate::inventory::Host;
use crate::inventory::host::Architecture;
use crate::resource::images::full_name;
use crate::resource::payload::Blob;

const MANIFESTS: [&str; 4] = [
    OCI_IMAGE_INDEX_MEDIA_TYPE,
    IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE,
    IMAGE_MANIFEST_MEDIA_TYPE,
];
const CHART: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
pub const MAX_MANIFEST_BYTES: u64 = 8 << 20;

/// One image's place in one registry.
pub struct Repository {
    pub client: Client,
    pub auth: RegistryAuth,
    pub reference: Reference,
}

pub fn parse(image: &str) -> Result<Reference> {
    full_name(image).parse().context(format!("`{image}` is not the name of an image"))
}

/// A registry that cannot be reached is not tried again, since the next mirror may answer.
fn failure(failed: &str, error: OciDistributionError) -> Failure {
    let status = match &error {
        OciDistributionError::ServerError { code, .. } => *code,
        OciDistributionError::RequestError(error) if !error.is_connect() => {
            error.status().map_or(503, |status| status.as_u16())
        }
        OciDistributionError::RegistryError { envelope, .. }
            if envelope.errors.iter().any(|error| error.code == OciErrorCode::Toomanyrequests) =>
        {
            429
        }
        _ => 400,
    };
    Failure::of_status(status, Diagnostic::new(failed).caused_by(causes(error)))
}

impl Repository {
    /// `image` below `place`, which is `HOST[/PATH]` with or without a scheme.
    pub fn open(shared: &Host, place: &str, image: &Reference) -> Result<Self> {
        let (server, settings) = (authority(place), shared.registry(authority(place)));
        let is_plain = place.starts_with("http://") || settings.is_some_and(|settings| settings.plain_http);
        let ca = settings.and_then(|settings| settings.ca.as_ref()).map_or("", |file| &file.text);
        let certificates = x509_parser::pem::Pem::iter_from_buffer(ca.as_bytes()).flatten();
        let config = ClientConfig {
            protocol: if is_plain { ClientProtocol::Http } else { ClientProtocol::Https },
            accept_invalid_certificates: settings.is_some_and(|settings| settings.skip_verify),
            extra_root_certificates: certificates
                .map(|pem| Certificate { encoding: CertificateEncoding::Der, data: pem.contents })
                .collect(),
            use_monolithic_push: true,
            connect_timeout: Some(CONNECT),
            read_timeout: Some(STALL * 30),
            ..ClientConfig::default()
        };
        let login = settings.map(|settings| settings.login()).transpose()?.flatten();
        let prefix = without_scheme(place).split('/').skip(1).skip_while(|part| *part == "v2");
        let path =
            crate::text::joined(prefix.filter(|part| !part.is_empty()).chain([image.repository()]), "/");
        let tagged = Reference::with_tag(server.into(), path, image.tag().unwrap_or("latest").into());
        Ok(Self {
            client: Client::try_from(config).map_err(causes).context(format!("cannot reach {server}"))?,
            auth: login
                .map_or(RegistryAuth::Anonymous, |(name, password)| RegistryAuth::Basic(name, password)),
            reference: image
                .digest()
                .map_or(tagged.clone(), |digest| tagged.clone_with_digest(digest.into())),
        })
    }

    async fn manifest(&self, reference: &Reference, blobs: &mut Vec<Blob>) -> Result<(Descriptor, Value)> {
        let failed = format!("cannot pull {reference}");
        let pull = async || {
            let pulled = self.client.pull_manifest_raw(reference, &self.auth, &MANIFESTS).await;
            pulled.map_err(|error| failure(&failed, error))
        };
        let (bytes, _) = retrying(pull).await?;
        let manifest: Value = serde_json::from_slice(&bytes).context(&failed)?;
        let (draft, _) = cache::draft()?;
        std::fs::write(draft.path(), &bytes).context(&failed)?;
        let expected = reference.digest().map(|digest| digest.trim_start_matches("sha256:"));
        let blob = cache::keep(draft, expected, &reference.whole()).await?;
        let standard =
            if manifest["manifests"].is_array() { OCI_IMAGE_INDEX_MEDIA_TYPE } else { OCI_IMAGE_MEDIA_TYPE };
        let media_type = manifest["mediaType"].as_str().unwrap_or(standard).into();
        let descriptor =
            Descriptor { media_type, digest: format!("sha256:{}", blob.sha256), size: bytes.len() as u64 };
        blobs.push(blob);
        Ok((descriptor, manifest))
    }

    async fn blob(&self, descriptor: &Descriptor) -> Result<Blob> {
        if let Some(known) = cache::find(descriptor.sha256()).await {
            return Ok(known);
        }
        let failed = format!("cannot pull {}", self.reference);
        let pull = async || {
            let (draft, mut file) = cache::draft()?;
            let pulled = self.client.pull_blob(&self.reference, descriptor.digest.as_str(), &mut file).await;
            pulled.map_err(|error| failure(&failed, error))?;
            file.flush().await.context(&failed)?;
            Ok(draft)
        };
        let draft = retrying(pull).await?;
        cache::keep(draft, Some(descriptor.sha256()), &descriptor.digest).await
    }

    /// The configuration, and then the layers.
    fn parts(&self, manifest: &Value) -> Result<Vec<Descriptor>> {
        let parts = [&manifest["config"]].into_iter().chain(items(&manifest["layers"])).cloned().collect();
        serde_json::from_value(parts).context(format!("{} has a manifest of an unknown form", self.reference))
    }

    async fn image(&self, architectures: &BTreeSet<Architecture>) -> Result<(Image, Vec<Blob>)> {
        let mut blobs = Vec::new();
        let (root, top) = self.manifest(&self.reference, &mut blobs).await?;
        let mut platforms = BTreeMap::new();
        for architecture in architectures {
            let fits = |platform: &Value| {
                platform["os"] == "linux" && platform["architecture"] == architecture.name()
            };
            let (own, manifest) = match items(&top["manifests"]).find(|entry| fits(&entry["platform"])) {
                Some(entry) => {
                    let digest = entry["digest"].as_str().unwrap_or_default().into();
                    self.manifest(&self.reference.clone_with_digest(digest), &mut blobs).await?
                }
                None if top["manifests"].is_array() => continue,
                None => (root.clone(), top.clone()),
            };
            let parts = self.parts(&manifest)?;
            let first = blobs.len();
            for part in &parts {
                blobs.push(self.blob(part).await?);
            }
            let config = read(&blobs[first], MAX_MANIFEST_BYTES, &self.reference.whole())?;
            if own != root || fits(&serde_json::from_slice(&config).unwrap_or_default()) {
                platforms.insert(*architecture, [vec![own], parts].concat());
            }
        }
        Ok((Image { root, platforms }, blobs))
    }

    async fn chart(&self) -> Result<Blob> {
        let parts = self.parts(&self.manifest(&self.reference, &mut Vec::new()).await?.1)?;
        let no_chart = || Diagnostic::new(format!("{} is not a Helm chart", self.reference));
        self.blob(parts.iter().find(|part| part.media_type == CHART).ok_or_else(no_chart)?).await
    }
}

async fn from_any<T>(shared: &Host, image: &str, pull: impl AsyncFn(&Repository) -> Result<T>) -> Result<T> {
    let reference = parse(image)?;
    let settings = shared.registry(reference.registry()).or(shared.registry("_default"));
    let mirrors = settings.iter().flat_map(|settings| &settings.mirrors).map(|url| url.0.as_str());
    let mut tries = String::new();
    for place in mirrors.chain([reference.registry()]) {
        match pull(&Repository::open(shared, place, &reference)?).await {
            Ok(pulled) => return Ok(pulled),
            Err(error) => tries += &format!("{}\n", error.in_one_line()),
        }
    }
    let error = Diagnostic::new(format!("cannot pull {image}")).quoting("what each registry said", &tries);
    Err(error.hint("check the name, and the registry's settings in [all.registries]"))
}

/// With those of the architectures that it has.
pub async fn image(
    shared: &Host,
    name: &str,
    architectures: &BTreeSet<Architecture>,
) -> Result<(Image, Vec<Blob>)> {
    from_any(shared, name, async |repository| repository.image(architectures).await).await
}

pub async fn chart(shared: &Host, reference: &str, version: &str) -> Result<Blob> {
    // A tag cannot hold a plus sign.
    from_any(shared, &format!("{reference}:{}", version.replace('+', "_")), Repository::chart).await
}
