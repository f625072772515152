//! Encryption of Secrets at rest. The key lives on the control planes, and is never deleted.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::diagnostic::{Diagnostic, Result};
use crate::document::{self, items};
use crate::facts::survey::{Machine, Survey};
use crate::facts::{Facts, paths};
use crate::inventory::Inventory;
use crate::{crypto, secret};

/// The note that Secrets are still to be written again under the new setting.
pub const REWRITE: &str = "secrets";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Off,
    /// Reads with the key and writes in the clear, so that it can stand beside either other stage.
    Readable,
    On,
}

fn providers(facts: &Facts) -> Value {
    let is_restored = !facts.is_node() && facts.has_staged_backup();
    let path = if is_restored { paths::STAGED_ENCRYPTION } else { paths::ENCRYPTION };
    providers_in(&facts.seen.text(path))
}

fn providers_in(file: &str) -> Value {
    document::from_yaml(file, "")
        .map(|config| config["resources"][0]["providers"].clone())
        .unwrap_or_default()
}

fn key_among(providers: &Value) -> Option<String> {
    items(providers)
        .find_map(|provider| provider["secretbox"]["keys"][0]["secret"].as_str().map(String::from))
}

/// The name of the KMS provider that an EncryptionConfiguration lists.
pub fn kms_name_in(file: &str) -> Option<String> {
    items(&providers_in(file)).find_map(|provider| provider["kms"]["name"].as_str().map(String::from))
}

/// A provider that goes makes its Secrets unreadable, and one that comes writes what the other servers cannot read.
fn check_same_kms(machine: Machine) -> Result<()> {
    let live = kms_name_in(&machine.facts.seen.text(paths::ENCRYPTION));
    let wanted = machine.inventory.cluster.api_server.kms.as_ref().map(|kms| kms.name.to_string());
    if Stage::of(machine) == Stage::Off || !machine.facts.seen.has(paths::ENCRYPTION) || live == wanted {
        return Ok(());
    }
    let [from, to] =
        [live, wanted].map(|name| name.map_or("the local key".into(), |name| format!("the KMS {name}")));
    Err(Diagnostic::new(format!("encryption cannot move from {from} to {to} while Secrets are encrypted"))
        .hint("put cluster.api_server.kms back and apply with cluster.encrypt_secrets = false; then change it, and turn encryption on again"))
}

pub fn has_whole_key(file: &str) -> bool {
    key_among(&providers_in(file))
        .and_then(|key| BASE64_STANDARD.decode(key).ok())
        .is_some_and(|key| key.len() == 32)
}

impl Stage {
    pub fn wanted_by(inventory: &Inventory) -> Self {
        if inventory.cluster.encrypt_secrets { Self::On } else { Self::Off }
    }

    pub fn of(machine: Machine) -> Self {
        if !machine.facts.seen.text(paths::API_SERVER_MANIFEST).contains(paths::ENCRYPTION) {
            Self::Off
        } else if providers(machine.facts)[0]["identity"].is_null() {
            Self::On
        } else {
            Self::Readable
        }
    }
}

pub struct Encryption {
    pub goal: Stage,
    /// Whether a running API server is not at the goal yet.
    pub is_changing: bool,
    key: String,
    /// The provider that goes before the key.
    kms: Option<Value>,
}

impl Encryption {
    pub fn new(survey: &Survey) -> Result<Self> {
        let goal = Stage::wanted_by(survey.inventory);
        let members = || survey.control_plane_machines().filter(|machine| machine.facts.is_node());
        members().try_for_each(check_same_kms)?;
        let key_of = |machine: Machine| key_among(&providers(machine.facts));
        // An init that is run again keeps its key, and one from a backup takes the backup's.
        let creator = survey.machine(survey.lead).filter(|lead| !lead.facts.is_node());
        let keys: indexmap::IndexSet<String> = members().chain(creator).filter_map(key_of).collect();
        let restore = format!("restore {} from another control plane or a backup", paths::ENCRYPTION);
        let key = match keys.first() {
            Some(_) if keys.len() > 1 => {
                return Err(
                    Diagnostic::new("the control planes hold different encryption keys").hint(restore)
                );
            }
            Some(key) => key.clone(),
            None if members().any(|machine| Stage::of(machine) != Stage::Off) => {
                return Err(Diagnostic::new("Secrets are encrypted, but no control plane has the key")
                    .caused_by("a new key would make them unreadable for good")
                    .hint(restore));
            }
            None if survey.is_offline => BASE64_STANDARD.encode(b"a placeholder, never a real key!"),
            None => BASE64_STANDARD.encode(crypto::random_bytes::<32>()?),
        };
        secret::register(&key);
        let kms = survey.inventory.cluster.api_server.kms.as_ref().map(|kms| {
            let endpoint = format!("unix://{}", kms.socket);
            document::without_blanks(json!({"kms": {"apiVersion": "v2", "name": kms.name, "endpoint": endpoint, "timeout": kms.timeout}}))
        });
        Ok(Self { goal, is_changing: members().any(|machine| Stage::of(machine) != goal), key, kms })
    }

    /// The stage from which this host can go to the goal, whatever the others are at by then.
    /// No server goes from `Off` to `On` in one change, whose undo would leave Secrets that it cannot read.
    pub fn first_stage(&self, machine: Machine) -> Stage {
        match (self.goal, Stage::of(machine)) {
            _ if machine.host.is_dedicated_etcd() => Stage::Off,
            (goal, _) if !self.is_changing => goal,
            (Stage::On, Stage::On) => Stage::On,
            _ => Stage::Readable,
        }
    }

    pub fn file(&self, stage: Stage) -> Result<String> {
        let own = json!({"secretbox": {"keys": [{"name": "kprov1", "secret": self.key}]}});
        let mut providers: Vec<Value> =
            self.kms.iter().cloned().chain([own, json!({"identity": {}})]).collect();
        if stage != Stage::On {
            providers.rotate_right(1);
        }
        document::to_yaml(&json!({
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "EncryptionConfiguration",
            "resources": [{"resources": ["secrets"], "providers": providers}],
        }))
    }
}
