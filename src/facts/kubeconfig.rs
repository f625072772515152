//! A kubeconfig of kubeadm's: its first cluster and its first user.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::document;

#[derive(Default)]
pub struct Kubeconfig {
    pub cluster: Cluster,
    /// `None` if the file names no way to log in.
    pub user: Option<User>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Cluster {
    pub server: Option<String>,
    #[serde(deserialize_with = "from_base64")]
    pub certificate_authority_data: Option<Vec<u8>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct User {
    pub client_certificate: Option<String>,
    #[serde(deserialize_with = "from_base64")]
    pub client_certificate_data: Option<Vec<u8>>,
    #[serde(deserialize_with = "from_base64")]
    pub client_key_data: Option<Vec<u8>>,
}

/// Data that is no base64 reads as empty, which is no certificate or key either.
fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<u8>>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?
        .map(|text| BASE64_STANDARD.decode(text.trim()).unwrap_or_default()))
}

impl Cluster {
    pub fn of(entry: &Value) -> Self {
        Self::deserialize(entry).unwrap_or_default()
    }

    pub fn is_on_loopback(&self) -> bool {
        self.server.as_deref().is_some_and(is_loopback)
    }
}

impl Kubeconfig {
    pub fn of(config: &Value) -> Self {
        let user = config["users"][0]["user"].as_object().filter(|user| !user.is_empty());
        Self {
            cluster: Cluster::of(&config["clusters"][0]["cluster"]),
            user: user.and_then(|user| User::deserialize(user).ok()),
        }
    }

    /// A damaged file has no server and no user.
    pub fn parse(text: &str) -> Self {
        Self::of(&document::from_yaml(text, "").unwrap_or_default())
    }
}

/// A kubeconfig with one context. The cluster and the user each come with their name.
pub fn of_context(name: &str, cluster: (&str, &Value), user: (&str, &Value)) -> Value {
    serde_json::json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": cluster.0, "cluster": cluster.1}],
        "users": [{"name": user.0, "user": user.1}],
        "contexts": [{"name": name, "context": {"cluster": cluster.0, "user": user.0}}],
        "current-context": name,
    })
}

pub fn is_loopback(server: &str) -> bool {
    ["https://127.0.0.1:", "https://localhost:"].iter().any(|start| server.starts_with(start))
}

/// The kubeconfig with another value for `key`, and every other byte as it was.
pub fn with_value(kubeconfig: &str, key: &str, value: &str) -> String {
    let set = |line: &str| match line.split_once(&format!("{key}: ")) {
        Some((indent, _)) => format!("{indent}{key}: {value}\n"),
        None => line.into(),
    };
    kubeconfig.split_inclusive('\n').map(set).collect()
}
