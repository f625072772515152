//! Who still uses an API that an upgrade removes: the API servers' clients, add-ons and Helm releases.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value;

use crate::diagnostic::{Diagnostic, Result};
use crate::document;
use crate::facts::placement;
use crate::facts::pod::Metadata;
use crate::shell::{Output, Script};

/// The kinds that these minors remove: the apiVersion, the kind and the minor.
pub struct RemovedApis {
    minors: RangeInclusive<u32>,
    kinds: Vec<(String, String, u32)>,
}

fn minor_in(release: &str) -> Option<u32> {
    release.strip_prefix("1.")?.parse().ok()
}

/// Prints the API server's metric of deprecated APIs. The script needs `kube`.
pub fn metric() -> Script {
    let filter = r#"all=$(kube get --raw /metrics); printf '%s\n' "$all" | grep ^apiserver_requested_deprecated_apis || :"#;
    Script::new(filter).with("seconds", 30)
}

/// Prints the Secrets in which Helm keeps its current releases. The script needs `kube`.
pub fn releases() -> Script {
    placement::list("/api/v1/secrets?fieldSelector=type=helm.sh/release.v1&labelSelector=status=deployed")
}

impl RemovedApis {
    pub fn in_minors(minors: RangeInclusive<u32>) -> Self {
        let table: BTreeMap<String, BTreeMap<String, Vec<String>>> =
            toml::from_str(include_str!("../../playbooks/removed-apis.toml")).unwrap_or_default();
        let mut kinds = Vec::new();
        for (minor, apis) in table.into_iter().filter_map(|(release, apis)| Some((minor_in(&release)?, apis)))
        {
            for (api, names) in apis.into_iter().filter(|_| minors.contains(&minor)) {
                kinds.extend(names.into_iter().map(|kind| (api.clone(), kind, minor)));
            }
        }
        Self { minors, kinds }
    }

    pub fn has_kinds(&self) -> bool {
        !self.kinds.is_empty()
    }

    /// A finding for each such API that `metric` shows. The API server itself says when each is removed.
    pub fn clients(&self, printed: &str) -> Vec<Diagnostic> {
        let finding = |line: &str| {
            let label = |name: &str| {
                line.split(['{', ',', '}'])
                    .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
                    .map(|value| value.trim_matches('"'))
            };
            let minor = minor_in(label("removed_release")?).filter(|minor| self.minors.contains(minor))?;
            // The garbage collector asks for these, as they have no newer version.
            let resource = label("resource").filter(|name| *name != "podsecuritypolicies")?;
            let api = format!("{}/{}", label("group")?, label("version")?);
            let hint = "the audit log names it, in events annotated k8s.io/deprecated; the API server remembers it until it restarts, so once it is updated, set preflight.ignore = [\"removed-apis\"]";
            Some(
                Diagnostic::new(format!(
                    "a client has asked for {resource} of {api}, which Kubernetes 1.{minor} removes"
                ))
                .hint(hint),
            )
        };
        printed.lines().filter_map(finding).collect()
    }

    /// `owner` completes "... has".
    pub fn objects(&self, owner: &str, objects: &[Value]) -> Vec<Diagnostic> {
        let finding = |object: &Value| {
            let (api, kind, minor) = self
                .kinds
                .iter()
                .find(|(api, kind, _)| object["apiVersion"] == **api && object["kind"] == **kind)?;
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            let message =
                format!("{owner} has the {kind} {name} as {api}, which Kubernetes 1.{minor} removes");
            Some(
                Diagnostic::new(message)
                    .hint("move it to the newer API first, with Kubernetes' version as it is"),
            )
        };
        objects.iter().filter_map(finding).collect()
    }

    /// From what `releases` printed. Helm can neither upgrade nor remove a release whose manifest has such an object.
    pub fn in_releases(&self, output: Output) -> Result<Vec<Diagnostic>> {
        #[derive(Deserialize)]
        struct Secret {
            metadata: Metadata,
            data: BTreeMap<String, String>,
        }
        #[derive(Deserialize)]
        struct Release {
            name: String,
            #[serde(default)]
            manifest: String,
        }
        let mut found = Vec::new();
        for Secret { metadata, data } in placement::listed(output, "Helm releases")? {
            // No cause is given, since it could quote the release's secrets.
            let unreadable = || {
                Diagnostic::new(format!(
                    "cannot read the Helm release in {}/{}",
                    metadata.namespace, metadata.name
                ))
            };
            let packed = data
                .get("release")
                .and_then(|text| BASE64_STANDARD.decode(BASE64_STANDARD.decode(text).ok()?).ok());
            let read = |packed: Vec<u8>| {
                serde_json::from_reader(std::io::BufReader::new(flate2::read::GzDecoder::new(&packed[..])))
                    .ok()
            };
            let Release { name, manifest } = packed.and_then(read).ok_or_else(unreadable)?;
            if self.kinds.iter().any(|(api, ..)| manifest.contains(api)) {
                let objects = document::from_manifest(&manifest, &name).map_err(|_| unreadable())?;
                found.extend(
                    self.objects(&format!("the Helm release {}/{name}", metadata.namespace), &objects),
                );
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const FLOW: &str = "flowcontrol.apiserver.k8s.io/v1beta3";

    #[test]
    fn only_the_apis_that_go_away_in_the_upgrade_are_reported() {
        let metric = r#"apiserver_requested_deprecated_apis{group="",removed_release="",resource="endpoints",subresource="",version="v1"} 1
apiserver_requested_deprecated_apis{group="flowcontrol.apiserver.k8s.io",removed_release="1.32",resource="flowschemas",subresource="",version="v1beta3"} 1"#;
        let objects =
            [json!({"apiVersion": FLOW, "kind": "FlowSchema"}), json!({"apiVersion": "v1", "kind": "Pod"})];
        let found = |minors| {
            let removed = RemovedApis::in_minors(minors);
            [removed.clients(metric), removed.objects("it", &objects)].concat()
        };

        assert_eq!(found(32..=34).iter().filter(|one| one.message.contains(FLOW)).count(), 2);
        assert_eq!((found(32..=34).len(), found(30..=31), found(33..=34)), (2, vec![], vec![]));
    }
}
