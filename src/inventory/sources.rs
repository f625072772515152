//! Where a host's programs come from.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::architecture::Architecture;
use super::decode::invalid;
use super::local::LocalPath;
use super::values::{Sha256, Url, Version};

/// The build of containerd that needs no recent glibc. It is another file, with another checksum.
pub const STATIC_CONTAINERD: &str = "containerd-static";

const PROGRAMS: [&str; 11] = [
    "kubeadm",
    "kubelet",
    "kubectl",
    "containerd",
    STATIC_CONTAINERD,
    "runc",
    "cni-plugins",
    "crictl",
    "crio",
    "etcd",
    "helm",
];

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Sources {
    /// A server with upstream's release files.
    pub mirror: Option<Url>,
    /// A folder with upstream's release files.
    pub folder: Option<LocalPath>,
    /// Only in `[all]`: a [bundle](offline.md#bundles) to install from.
    pub bundle: Option<LocalPath>,
    /// [Single release files](hosts.md#pinned-files), by `PROGRAM-VERSION-ARCHITECTURE`, such as `"runc-1.4.3-amd64"`.
    pub files: BTreeMap<ReleaseFile, Pin>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Pin {
    /// What the file must have. No checksum file is read.
    pub sha256: Option<Sha256>,
    /// Where it is, in place of upstream, `sources.mirror` or `sources.folder`.
    pub url: Option<Url>,
}

/// All three parts name a file, so that no checksum outlives an upgrade or meets another architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(title = "release file", description = "")]
pub struct ReleaseFile {
    /// An index of `PROGRAMS`.
    program: usize,
    pub version: Version,
    pub architecture: Architecture,
}

impl ReleaseFile {
    pub fn new(program: &str, version: Version, architecture: Architecture) -> Option<Self> {
        Some(Self { program: PROGRAMS.iter().position(|known| *known == program)?, version, architecture })
    }

    pub fn program(&self) -> &'static str {
        PROGRAMS[self.program]
    }

    fn parse(text: &str) -> Option<Self> {
        let (rest, architecture) = text.rsplit_once('-')?;
        let (program, version) = rest.rsplit_once('-')?;
        let architecture = Architecture::ALL.into_iter().find(|known| known.name() == architecture)?;
        // One spelling, or the layers would not merge two entries for one file.
        Self::new(program, Version::parse(version)?, architecture).filter(|file| file.to_string() == text)
    }
}

impl TryFrom<String> for ReleaseFile {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| {
            let programs = PROGRAMS.join(", ");
            let hint = format!(
                "write it as \"runc-1.4.3-amd64\", in quotes, for amd64 or arm64 and one of {programs}"
            );
            invalid(format!("`{text}` names no release file"), hint)
        })
    }
}

impl From<ReleaseFile> for String {
    fn from(file: ReleaseFile) -> String {
        file.to_string()
    }
}

impl fmt::Display for ReleaseFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.program(), self.version, self.architecture.name())
    }
}

impl Sources {
    pub fn pin(&self, program: &str, version: Version, architecture: Architecture) -> Option<&Pin> {
        self.files.get(&ReleaseFile::new(program, version, architecture)?)
    }
}
