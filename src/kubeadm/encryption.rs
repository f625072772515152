//! Encryption of Secrets at rest. The keys live on the control planes, and none is ever deleted.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Value, json};

use crate::diagnostic::{Diagnostic, Result};
use crate::document::{self, items, strings};
use crate::facts::{Facts, Machine, Survey, paths};
use crate::inventory::Inventory;
use crate::{crypto, secret};

/// The note that Secrets are still to be written again under the new setting.
pub const REWRITE: &str = "secrets";
const KEY_PREFIX: &str = "kprov";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Off,
    /// Reads with the key and writes in the clear, so that it can stand beside either other stage.
    Readable,
    /// Reads through the KMS and writes with the local key. Every move to or from a KMS passes through it.
    Local,
    On,
}

fn providers(facts: &Facts) -> Value {
    let is_restored = !facts.is_node() && facts.has_staged_backup();
    let path = if is_restored { paths::STAGED_ENCRYPTION } else { paths::ENCRYPTION };
    providers_in(&facts.seen.text(path))
}

fn providers_in(file: &str) -> Value {
    let config = document::from_yaml(file, "").unwrap_or_default();
    let entry =
        items(&config["resources"]).find(|entry| strings(&entry["resources"]).any(|name| name == "secrets"));
    entry.map(|entry| entry["providers"].clone()).unwrap_or_default()
}

/// Its name is stored with each Secret.
#[derive(Clone, PartialEq, Serialize)]
struct Key {
    name: String,
    secret: String,
}

impl Key {
    fn new(number: u32, bytes: &[u8]) -> Self {
        Self { name: format!("{KEY_PREFIX}{number}"), secret: BASE64_STANDARD.encode(bytes) }
    }

    /// Each rotation counts one up.
    fn number(&self) -> u32 {
        self.name.strip_prefix(KEY_PREFIX).and_then(|number| number.parse().ok()).unwrap_or(0)
    }
}

/// The one that encrypts comes first.
fn keys_among(providers: &Value) -> Vec<Key> {
    let key = |key: &Value| {
        Some(Key { name: key["name"].as_str()?.into(), secret: key["secret"].as_str()?.into() })
    };
    items(providers).flat_map(|provider| items(&provider["secretbox"]["keys"])).filter_map(key).collect()
}

pub fn key_names_in(file: &str) -> Vec<String> {
    keys_among(&providers_in(file)).into_iter().map(|key| key.name).collect()
}

/// Every key of every host, in an order that is safe for all of them at any point of a rotation.
/// No host encrypts with a key before all can read it, so the newest that one encrypts with comes first.
fn merged(lists: &[Vec<Key>]) -> Option<Vec<Key>> {
    let mut keys =
        Vec::from_iter(lists.iter().filter_map(|list| list.first()).max_by_key(|key| key.number()).cloned());
    let mut rest: Vec<&Key> = lists.iter().flatten().collect();
    rest.sort_by_key(|key| key.number());
    for key in rest {
        match keys.iter().find(|known| known.name == key.name) {
            Some(known) if known != key => return None,
            Some(_) => {}
            None => keys.push(key.clone()),
        }
    }
    Some(keys)
}

/// The name of the KMS provider that an EncryptionConfiguration lists.
pub fn kms_name_in(file: &str) -> Option<String> {
    items(&providers_in(file)).find_map(|provider| provider["kms"]["name"].as_str().map(String::from))
}

/// A provider may go only once no Secret needs it: every server writes with the local key, and all were written again.
fn check_kms_may_go(machine: Machine) -> Result<()> {
    let live = kms_name_in(&machine.facts.seen.text(paths::ENCRYPTION));
    let wanted = machine.inventory.cluster.api_server.kms.as_ref().map(|kms| kms.name.to_string());
    let Some(live) = live.filter(|live| Some(live) != wanted.as_ref() && Stage::of(machine) != Stage::Off)
    else {
        return Ok(());
    };
    let is_done = |plane: Machine| {
        !providers(plane.facts)[0]["secretbox"].is_null() && !plane.facts.seen.has(&paths::pending(REWRITE))
    };
    if machine.survey.control_plane_machines().filter(|plane| plane.facts.is_node()).all(is_done) {
        return Ok(());
    }
    Err(Diagnostic::new(format!("encryption cannot move from the KMS {live} while Secrets may need it"))
        .hint("put cluster.api_server.kms back with read_only = true, and apply; then remove or change it"))
}

pub fn has_whole_key(file: &str) -> bool {
    let keys = keys_among(&providers_in(file));
    !keys.is_empty()
        && keys.iter().all(|key| BASE64_STANDARD.decode(&key.secret).is_ok_and(|key| key.len() == 32))
}

impl Stage {
    /// For a new cluster.
    pub fn wanted_by(inventory: &Inventory) -> Self {
        Self::of_setting(inventory, inventory.cluster.encrypt_secrets == Some(true))
    }

    /// Only an explicit `false` decrypts a live cluster's Secrets, since an old inventory merely lacks the key.
    pub fn goal(survey: &Survey) -> Self {
        let is_encrypting = || survey.control_plane_machines().any(|plane| Self::of(plane) != Self::Off);
        Self::of_setting(
            survey.inventory,
            survey.inventory.cluster.encrypt_secrets.unwrap_or_else(is_encrypting),
        )
    }

    fn of_setting(inventory: &Inventory, encrypts: bool) -> Self {
        match &inventory.cluster.api_server.kms {
            _ if !encrypts => Self::Off,
            Some(kms) if kms.read_only => Self::Local,
            _ => Self::On,
        }
    }

    pub fn of(machine: Machine) -> Self {
        let writer = &providers(machine.facts)[0];
        if !machine.facts.seen.text(paths::API_SERVER_MANIFEST).contains(paths::ENCRYPTION) {
            Self::Off
        } else if !writer["identity"].is_null() {
            Self::Readable
        } else if !writer["secretbox"].is_null() && machine.inventory.cluster.api_server.kms.is_some() {
            Self::Local
        } else {
            Self::On
        }
    }

    pub fn encrypts(self) -> bool {
        matches!(self, Self::Local | Self::On)
    }
}

pub struct Encryption {
    pub goal: Stage,
    /// Whether a running API server is not at the goal yet.
    pub is_changing: bool,
    keys: Vec<Key>,
    /// The provider that goes before the keys.
    kms: Option<Value>,
}

impl Encryption {
    pub fn new(survey: &Survey) -> Result<Self> {
        let goal = Stage::goal(survey);
        let members = || survey.control_plane_machines().filter(|machine| machine.facts.is_node());
        members().try_for_each(check_kms_may_go)?;
        // An init that is run again keeps its key, and one from a backup takes the backup's.
        let creator = survey.machine(survey.lead).filter(|lead| !lead.facts.is_node());
        let lists: Vec<_> =
            members().chain(creator).map(|machine| keys_among(&providers(machine.facts))).collect();
        let restore = format!("restore {} from another control plane or a backup", paths::ENCRYPTION);
        let keys = match merged(&lists) {
            None => {
                return Err(
                    Diagnostic::new("the control planes hold different encryption keys").hint(restore)
                );
            }
            Some(keys) if !keys.is_empty() => keys,
            _ if members().any(|machine| Stage::of(machine) != Stage::Off) => {
                return Err(Diagnostic::new("Secrets are encrypted, but no control plane has the key")
                    .caused_by("a new key would make them unreadable for good")
                    .hint(restore));
            }
            _ if survey.is_offline => vec![Key::new(1, b"a placeholder, never a real key!")],
            _ => vec![Key::new(1, &crypto::random_bytes::<32>()?)],
        };
        keys.iter().for_each(|key| secret::register(&key.secret));
        let kms = survey.inventory.cluster.api_server.kms.as_ref().map(|kms| {
            let endpoint = format!("unix://{}", kms.socket);
            document::without_blanks(json!({"kms": {"apiVersion": "v2", "name": kms.name, "endpoint": endpoint, "timeout": kms.timeout}}))
        });
        Ok(Self { goal, is_changing: members().any(|machine| Stage::of(machine) != goal), keys, kms })
    }

    pub fn newest_key(&self) -> String {
        self.keys.iter().max_by_key(|key| key.number()).map(|key| key.name.clone()).unwrap_or_default()
    }

    /// Adds one to read with, and returns its name.
    pub fn add_key(&mut self) -> Result<String> {
        let number = self.keys.iter().map(Key::number).max().unwrap_or(0).saturating_add(1);
        let key = Key::new(number, &crypto::random_bytes::<32>()?);
        secret::register(&key.secret);
        self.keys.push(key);
        Ok(self.newest_key())
    }

    pub fn write_with(&mut self, name: &str) {
        self.keys.sort_by_key(|key| (key.name != name, key.number()));
    }

    /// The stage from which this host can go to the goal, whatever the others are at by then.
    /// No server goes from `Off` to `On` in one change, whose undo would leave Secrets that it cannot read.
    pub fn first_stage(&self, machine: Machine) -> Stage {
        match (self.goal, Stage::of(machine)) {
            _ if machine.host.is_dedicated_etcd() => Stage::Off,
            (goal, _) if !self.is_changing => goal,
            (Stage::On, Stage::On) => Stage::On,
            (goal, own) if goal.encrypts() && own.encrypts() => Stage::Local,
            _ => Stage::Readable,
        }
    }

    pub fn file(&self, stage: Stage) -> Result<String> {
        let own = json!({"secretbox": {"keys": self.keys}});
        let mut providers: Vec<Value> =
            self.kms.iter().cloned().chain([own, json!({"identity": {}})]).collect();
        match stage {
            Stage::On => {}
            Stage::Local => providers.swap(0, usize::from(self.kms.is_some())),
            Stage::Off | Stage::Readable => providers.rotate_right(1),
        }
        document::to_yaml(&json!({
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "EncryptionConfiguration",
            "resources": [{"resources": ["secrets"], "providers": providers}],
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(lists: &[&[u32]]) -> Option<Vec<u32>> {
        let keys = |list: &&[u32]| list.iter().map(|number| Key::new(*number, &[0])).collect();
        Some(merged(&Vec::from_iter(lists.iter().map(keys)))?.iter().map(Key::number).collect())
    }

    #[test]
    fn midway_in_a_rotation_no_key_is_lost_and_the_new_one_encrypts_only_if_a_host_already_does() {
        assert_eq!(order(&[&[2, 1], &[2, 1, 3]]).unwrap(), [2, 1, 3]);
        assert_eq!(order(&[&[2, 1, 3], &[3, 1, 2], &[]]).unwrap(), [3, 1, 2]);
    }

    #[test]
    fn two_secrets_under_one_name_are_not_merged() {
        assert!(merged(&[vec![Key::new(1, &[0])], vec![Key::new(1, &[1])]]).is_none());
    }
}
