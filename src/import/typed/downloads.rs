//! A site's download addresses and checksums, as entries of `sources.files`.
//!
//! kubespray's are templates over the version and the host's architecture. An entry is for one of
//! each, so the version goes into the inventory too, or kprov would choose its own and miss the entry.

use serde_json::{Value as Json, json};

use super::Typed;
use crate::import::ansible::jinja::{Outcome, failure};
use crate::inventory::Version;
use crate::inventory::host::Architecture;
use crate::inventory::sources::{ReleaseFile, STATIC_CONTAINERD};
use crate::inventory::values::{Sha256, Url};
use crate::resource::release::Program;

/// Each with the first word of its variables, and its table of checksums.
const PROGRAMS: [(Program, &str, &str); 10] = [
    (Program::Kubeadm, "kubeadm", "kubeadm_checksums"),
    (Program::Kubelet, "kubelet", "kubelet_checksums"),
    (Program::Kubectl, "kubectl", "kubectl_checksums"),
    (Program::Containerd, "containerd", "containerd_archive_checksums"),
    (Program::Runc, "runc", "runc_checksums"),
    (Program::CniPlugins, "cni", "cni_binary_checksums"),
    (Program::Crictl, "crictl", "crictl_checksums"),
    (Program::Etcd, "etcd", "etcd_binary_checksums"),
    (Program::Crio, "crio", "crio_archive_checksums"),
    (Program::Helm, "helm", "helm_archive_checksums"),
];

/// The variables that stand for a whole upstream host.
const BASES: [(&str, &str); 4] = [
    ("dl_k8s_io_url", "dl.k8s.io"),
    ("github_url", "github.com"),
    ("storage_googleapis_url", "storage.googleapis.com"),
    ("get_helm_url", "get.helm.sh"),
];

/// kprov has one mirror, and the first address that is laid out as one gets to be it.
pub fn first_mirror(host: &Typed) -> Json {
    let rows = host.source.table.rows.iter();
    let names = rows.filter(|(name, row)| name.ends_with("_url") && row.key() == Some("sources"));
    let mut mirrors = names.filter(|(name, _)| host.is_given(name)).filter_map(|(name, _)| {
        let other = host.source.typed(&host.scope.host, name);
        other.evaluate("site_mirror if is_downloaded and site_mirror != 'https:/'").ok()
    });
    mirrors.find(Json::is_string).unwrap_or_default()
}

/// What Ansible would have found out about such a host.
pub fn facts(architecture: Architecture) -> Json {
    let (name, machine) =
        (architecture.name(), if architecture == Architecture::Amd64 { "x86_64" } else { "aarch64" });
    json!({
        "image_arch": name,
        "host_architecture": name,
        "host_os": "linux",
        "ansible_architecture": machine,
        "ansible_system": "Linux",
        "ansible_facts": {"architecture": machine, "system": "Linux"},
    })
}

/// For the row's variable: `files`, the programs' `versions`, and whether the architecture `is_guessed`.
pub fn site_files(host: &Typed) -> Outcome<Json> {
    let mut found = json!({"files": {}, "versions": {}, "is_guessed": false});
    let base = BASES.iter().find(|(name, _)| *name == host.name).map(|(_, upstream)| *upstream);
    for (program, word, table) in PROGRAMS {
        let download = Download { host, program, word, table };
        let entries = match base {
            Some(upstream) if download.comes_from(upstream)? => download.below_base()?,
            None if host.name.split('_').next() == Some(word) => match host.name.ends_with("_checksums") {
                true => download.of_table()?,
                false => download.of_template(&mut found["is_guessed"])?,
            },
            _ => continue,
        };
        for (file, field, text) in entries {
            if file.version == download.version()? {
                found["versions"][word] = file.version.to_string().into();
            }
            found["files"][file.to_string()][field] = text.into();
        }
    }
    Ok(found)
}

type Entry = (ReleaseFile, &'static str, String);

struct Download<'a> {
    host: &'a Typed,
    program: Program,
    word: &'static str,
    table: &'static str,
}

impl Download<'_> {
    fn build(&self) -> Outcome<&'static str> {
        let is_static = self.program == Program::Containerd && self.host.holds("has_static_containerd")?;
        Ok(if is_static { STATIC_CONTAINERD } else { self.program.name() })
    }

    fn file(&self, version: Version, architecture: Architecture) -> Outcome<ReleaseFile> {
        ReleaseFile::new(self.build()?, version, architecture)
            .ok_or_else(|| failure("kprov has no such program"))
    }

    fn version_variable(&self) -> String {
        match self.word {
            "kubeadm" if self.host.is_given("kubeadm_version") => "kubeadm_version".into(),
            "kubeadm" | "kubelet" | "kubectl" => "kube_version".into(),
            word => format!("{word}_version"),
        }
    }

    /// The one that kubespray installs.
    fn version(&self) -> Outcome<Version> {
        let (host, name) = (self.host, self.version_variable());
        let parsed = |value: Option<Json>| Version::parse(value?.as_str()?);
        let found = match host.is_given(&name) || name == "kube_version" {
            true => parsed(host.get(&name)?),
            false => match parsed(host.get("kube_version")?) {
                Some(kubernetes) => self.default_version(kubernetes)?,
                None => None,
            },
        };
        found.ok_or_else(|| failure(format!("it needs the whole {name}, which -e can give")))
    }

    fn default_version(&self, kubernetes: Version) -> Outcome<Option<Version>> {
        let (host, release, minor) = (self.host, self.host.source.release, kubernetes.minor);
        if let Some(by_minor) = host.get(&format!("{}_supported_versions", self.word))? {
            let listed = by_minor[format!("v1.{minor}")].as_str().or(by_minor[format!("1.{minor}")].as_str());
            return Ok(listed.and_then(Version::parse));
        }
        // From 2.28 on it is the first in the table of checksums that fits.
        if release.minor() >= 28 && host.is_given(self.table) {
            let table = host.get(self.table)?.unwrap_or_default();
            let mut listed =
                table["amd64"].as_object().into_iter().flatten().filter_map(|(key, _)| Version::parse(key));
            return Ok(listed.find(|version| match self.program {
                Program::Crictl | Program::Crio => version.minor <= minor,
                Program::Etcd => version.minor < 6 || minor >= 35,
                _ => true,
            }));
        }
        // The known default is the one for the release's newest Kubernetes.
        let is_older = minor != release.kubernetes().minor;
        Ok(match self.program {
            Program::Crictl if is_older => Some(Version::new(1, minor, 0)),
            Program::Crio if is_older => None,
            Program::Etcd if release.kubernetes().minor >= 35 && minor < 35 => None,
            _ => release.default(&self.version_variable()).and_then(Json::as_str).and_then(Version::parse),
        })
    }

    fn upstream(&self, version: Version, architecture: Architecture) -> Outcome<String> {
        Ok(self.program.release_files(self.build()?, version, architecture.name()).0)
    }

    fn comes_from(&self, upstream_host: &str) -> Outcome<bool> {
        let own_address = format!("{}_download_url", self.word);
        let file = self.upstream(Version::default(), Architecture::Amd64)?;
        Ok(file.starts_with(upstream_host)
            && !self.host.is_given(&own_address)
            && self.host.source.typed(&self.host.scope.host, &own_address).holds("is_downloaded")?)
    }

    fn below_base(&self) -> Outcome<Vec<Entry>> {
        let (base, version) = (self.host.get(&self.host.name)?.unwrap_or_default(), self.version()?);
        let entry = |architecture| {
            let upstream = self.upstream(version, architecture)?;
            let path = upstream.split_once('/').unwrap_or_default().1;
            let address = format!("{}/{path}", base.as_str().unwrap_or_default().trim_end_matches('/'));
            Ok((self.file(version, architecture)?, "url", url(&address)?))
        };
        Architecture::ALL.into_iter().map(entry).collect()
    }

    /// Later versions stay in, for upgrades.
    fn of_table(&self) -> Outcome<Vec<Entry>> {
        let (table, current) = (self.host.get(&self.host.name)?.unwrap_or_default(), self.version()?);
        let mut entries = Vec::new();
        for architecture in Architecture::ALL {
            for (version, sum) in table[architecture.name()].as_object().into_iter().flatten() {
                // kubespray writes 0 where there is no such file.
                let version = Version::parse(version).filter(|version| *version >= current);
                if let Some((version, sum)) = version.zip(sum.as_str().filter(|sum| *sum != "0")) {
                    entries.push((self.file(version, architecture)?, "sha256", sha256(sum)?));
                }
            }
        }
        Ok(entries)
    }

    fn of_template(&self, is_guessed: &mut Json) -> Outcome<Vec<Entry>> {
        let (host, version) = (self.host, self.version()?);
        // It looks up kubespray's own table, which holds upstream's checksums.
        if host.holds("written is search('_checksums\\\\[')")? && !host.is_given(self.table) {
            return Ok(Vec::new());
        }
        let has_v = host.source.release.writes_v() && self.program != Program::Containerd;
        let mut texts = Vec::new();
        for architecture in Architecture::ALL {
            let mut assumed = facts(architecture);
            assumed[self.version_variable()] = format!("{}{version}", if has_v { "v" } else { "" }).into();
            texts.push((architecture, host.scope.assuming(assumed).get(&host.name)));
        }
        // A site's own table may lack an architecture.
        if texts.iter().any(|(_, text)| text.is_ok()) {
            texts.retain(|(_, text)| text.as_ref().is_ok_and(|text| *text != Some(0.into())));
        }
        let mut texts = texts
            .into_iter()
            .map(|(architecture, text)| Ok((architecture, text?.unwrap_or_default())))
            .collect::<Outcome<Vec<_>>>()?;
        if let [(_, one), (_, other)] = &texts[..]
            && one == other
        {
            let named = host.evaluate("image_arch | default(host_architecture) | default(none)")?;
            let hints = format!("{named} {one}");
            let is_arm = hints.contains("arm64") || hints.contains("aarch64");
            *is_guessed = (!is_arm && !hints.contains("amd64")).into();
            texts.retain(|(architecture, _)| (*architecture == Architecture::Arm64) == is_arm);
        }
        let entry = |(architecture, text): (Architecture, Json)| {
            let (file, text) = (self.file(version, architecture)?, text.as_str().unwrap_or_default());
            Ok(if host.name.ends_with("_url") {
                (file, "url", url(text)?)
            } else {
                (file, "sha256", sha256(text)?)
            })
        };
        texts.into_iter().map(entry).collect()
    }
}

fn url(text: &str) -> Outcome<String> {
    let url = Url::try_from(text.to_owned()).map(|url| url.0);
    url.map_err(|_| {
        failure("kprov takes an HTTP address with no login or query; a login goes in `registries`")
    })
}

fn sha256(text: &str) -> Outcome<String> {
    let sum = Sha256::try_from(text.trim_start_matches("sha256:").to_owned());
    sum.map(|sum| sum.to_string()).map_err(|_| failure("a checksum is no SHA-256"))
}
