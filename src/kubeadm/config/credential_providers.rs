//! The kubelet's CredentialProviderConfig. Its programs are the operator's to install.

use serde_json::json;

use crate::diagnostic::Result;
use crate::document::{to_yaml, without_blanks};
use crate::inventory::Host;
use crate::inventory::host::CredentialProvider;
use crate::inventory::values::Word;
use crate::resource::OWNED_HEADER;

pub const FILE: &str = "/etc/kubernetes/kprov/credential-providers.yaml";

pub fn are_used(host: &Host) -> bool {
    !host.kubelet.credential_providers.is_empty() && !host.is_dedicated_etcd()
}

pub fn file(host: &Host) -> Result<Option<String>> {
    let provider = |(name, provider): (&Word, &CredentialProvider)| {
        without_blanks(json!({
            "name": name,
            "apiVersion": "credentialprovider.kubelet.k8s.io/v1",
            "matchImages": provider.images,
            "defaultCacheDuration": provider.cache.as_deref().unwrap_or("10m"),
            "args": provider.args,
            "env": Vec::from_iter(provider.env.iter().map(|(name, value)| json!({"name": name, "value": value}))),
        }))
    };
    let providers = Vec::from_iter(host.kubelet.credential_providers.iter().map(provider));
    let config = json!({"apiVersion": "kubelet.config.k8s.io/v1", "kind": "CredentialProviderConfig", "providers": providers});
    are_used(host).then(|| Ok(format!("{OWNED_HEADER}{}", to_yaml(&config)?))).transpose()
}
