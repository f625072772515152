//! A backup on the operator's machine: a tar of `backup.json`, `etcd.db`, `pki/` and perhaps `encryption.yaml` and `files/`.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::age::{self, Identities};
use crate::crypto;
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::facts::key_pair;
use crate::inventory::Version;
use crate::kubeadm::encryption;
use crate::resource::payload::Source;

const FORMAT: u64 = 1;
const MAX_SMALL_FILES_BYTES: u64 = 64 << 20;
const SNAPSHOT: &str = "etcd.db";
const CHECKSUMS: &str = "SHA256SUMS";
const ENCRYPTION: &str = "encryption.yaml";

/// The keys that a restore takes from a backup, each with its certificate or public key.
const KEY_PAIRS: [(&str, &str); 4] = [
    ("pki/ca.key", "pki/ca.crt"),
    ("pki/sa.key", "pki/sa.pub"),
    ("pki/front-proxy-ca.key", "pki/front-proxy-ca.crt"),
    ("pki/etcd/ca.key", "pki/etcd/ca.crt"),
];

#[derive(Debug, Serialize, Deserialize)]
pub struct Backup {
    pub cluster: String,
    pub kubernetes: Version,
    pub created: String,
    pub encrypted: bool,
    pub etcd_sha256: String,
    /// Older backups have a checksum only of the snapshot.
    #[serde(default)]
    has_checksums: bool,
    #[serde(skip)]
    pub path: PathBuf,
    #[serde(skip)]
    contents: Contents,
}

#[derive(Default)]
struct Contents {
    /// All but the snapshot.
    files: BTreeMap<String, Vec<u8>>,
    snapshot_sum: String,
    snapshot_bytes: u64,
    archive_bytes: u64,
    /// Those that opened it.
    identities: Identities,
    is_age_file: bool,
}

/// Its files are the cluster's keys.
impl std::fmt::Debug for Contents {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.files.keys()).finish()
    }
}

fn contents(stream: impl Read) -> std::io::Result<Contents> {
    // The limit only counts the bytes.
    let (mut archive, mut found) = (tar::Archive::new(stream.take(u64::MAX)), Contents::default());
    let mut room = MAX_SMALL_FILES_BYTES;
    for entry in archive.entries()? {
        let mut entry = entry?;
        let name = entry.path()?.to_string_lossy().trim_start_matches("./").to_owned();
        // The whole archive is unpacked as root.
        let kind = entry.header().entry_type();
        if !(kind.is_file() || kind.is_dir()) || name.starts_with('/') || name.contains("..") {
            return Err(std::io::Error::other(format!("{name} has no place in a backup")));
        }
        if name == SNAPSHOT {
            found.snapshot_bytes = entry.size();
            found.snapshot_sum = crypto::sha256_of(entry)?;
        } else if kind.is_file() {
            let too_large = || std::io::Error::other("its keys and settings are over the limit of 64 MiB");
            room = room.checked_sub(entry.size()).ok_or_else(too_large)?;
            let mut bytes = Vec::new();
            entry.read_to_end(&mut bytes)?;
            found.files.insert(name, bytes);
        }
    }
    // age notices a file that was cut short only at its end.
    let mut rest = archive.into_inner();
    std::io::copy(&mut rest, &mut std::io::sink())?;
    Ok(Contents { archive_bytes: u64::MAX - rest.limit(), ..found })
}

fn not_whole(path: &Path) -> String {
    format!("{} is not a whole backup", path.display())
}

/// An upload sends the plain tar, whether the file is encrypted or not.
impl Source for Backup {
    fn size(&self) -> u64 {
        self.contents.archive_bytes
    }

    fn reader(&self) -> std::io::Result<Box<dyn Read>> {
        self.contents.identities.open(&self.path)
    }
}

impl Backup {
    /// Reads all of the file, and refuses one that is not whole.
    pub fn open(path: &Path, identities: &Identities) -> Result<Self> {
        identities.check_fit(path)?;
        let mut backup = Self::from_stream(identities.open(path).context(not_whole(path))?, path)?;
        backup.contents.identities = identities.clone();
        backup.contents.is_age_file = age::is_encrypted(path)?;
        Ok(backup)
    }

    /// `path` is where the stream comes from or goes to.
    pub fn from_stream(stream: impl Read, path: &Path) -> Result<Self> {
        let broken = not_whole(path);
        let contents = contents(stream).context(&broken)?;
        let description = contents.files.get("backup.json").ok_or("it lacks backup.json").context(&broken)?;
        let description: serde_json::Value = serde_json::from_slice(description).context(&broken)?;
        if description["format"].as_u64() > Some(FORMAT) {
            return Err(Diagnostic::new(format!("{} was made by a newer kprov", path.display()))
                .hint("upgrade kprov"));
        }
        let backup =
            Self { contents, path: path.into(), ..serde_json::from_value(description).context(&broken)? };
        backup.check_files().context(broken)?;
        Ok(backup)
    }

    /// Empty when the backup lacks it.
    pub fn file(&self, name: &str) -> &[u8] {
        self.contents.files.get(name).map_or(&[], Vec::as_slice)
    }

    /// The KMS provider without which its Secrets cannot be read.
    pub fn kms_name(&self) -> Option<String> {
        encryption::kms_name_in(&String::from_utf8_lossy(self.file(ENCRYPTION))).filter(|_| self.encrypted)
    }

    pub fn has_checksums(&self) -> bool {
        self.has_checksums
    }

    /// Its path, if it is encrypted with age.
    pub fn encrypted_file(&self) -> Option<&Path> {
        self.contents.is_age_file.then_some(&self.path)
    }

    pub fn snapshot_bytes(&self) -> u64 {
        self.contents.snapshot_bytes
    }

    fn check_files(&self) -> Result<(), String> {
        let has = |name: &str| self.contents.files.contains_key(name);
        let checksums = String::from_utf8_lossy(self.file(CHECKSUMS));
        let listed =
            checksums.lines().map(|line| line.split_once("  ").ok_or(format!("{CHECKSUMS} is damaged")));
        let listed = listed.collect::<Result<Vec<_>, _>>()?;
        let needed = ["pki/ca.crt", "pki/ca.key", "pki/sa.key", "pki/sa.pub"].into_iter();
        let needed =
            needed.chain(self.encrypted.then_some(ENCRYPTION)).chain(self.has_checksums.then_some(CHECKSUMS));
        if let Some(missing) = needed.chain(listed.iter().map(|(_, name)| *name)).find(|name| !has(name)) {
            return Err(format!("it lacks {missing}"));
        }
        if self.contents.snapshot_sum != self.etcd_sha256 {
            return Err("the snapshot does not have its checksum".into());
        }
        if let Some((_, name)) = listed.iter().find(|(sum, name)| crypto::sha256(self.file(name)) != *sum) {
            return Err(format!("{name} does not have its checksum"));
        }
        for (private, public) in KEY_PAIRS.into_iter().filter(|(private, _)| has(private)) {
            // sa.pub holds several during a rotation.
            let text = String::from_utf8_lossy(self.file(public));
            let blocks = text.split_inclusive("-----END PUBLIC KEY-----");
            let listed: Vec<_> =
                blocks.filter_map(|block| key_pair::public_key_in(block.as_bytes())).collect();
            if listed.is_empty() {
                return Err(format!("{public} is damaged or missing"));
            }
            if key_pair::public_half_of(self.file(private)).is_none_or(|own| !listed.contains(&own)) {
                return Err(format!("{private} is damaged, or is not the key of {public}"));
            }
        }
        if has(ENCRYPTION) && !encryption::has_whole_key(&String::from_utf8_lossy(self.file(ENCRYPTION))) {
            return Err(format!("{ENCRYPTION} is damaged"));
        }
        let list = tar::Archive::new(self.file("api-files.tar"))
            .entries()
            .and_then(|mut all| all.try_for_each(|one| one.map(drop)));
        list.map_err(|_| "api-files.tar is damaged".into())
    }
}
