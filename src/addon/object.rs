//! Kubernetes objects as data. Only the top level of a document is an object; what is inside one is never parsed.

use std::collections::HashSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::diagnostic::{Diagnostic, Result};
use crate::document::{self, items};

pub const DEFINITION: &str = "CustomResourceDefinition";
const ENCRYPTED_STARTS: [&str; 3] =
    ["$ANSIBLE_VAULT;", "-----BEGIN AGE ENCRYPTED FILE", "-----BEGIN PGP MESSAGE"];
const POD_OWNERS: [&str; 3] = ["Deployment", "DaemonSet", "StatefulSet"];

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Id {
    pub api_version: String,
    pub kind: String,
    /// An object that has no scope may have one here all the same, which kubectl ignores.
    pub namespace: String,
    pub name: String,
}

impl Id {
    pub fn of(object: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Self {
            api_version: text(&object["apiVersion"]),
            kind: text(&object["kind"]),
            namespace: text(&object["metadata"]["namespace"]),
            name: text(&object["metadata"]["name"]),
        }
    }

    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// Whatever the API version. The cluster shows an object without scope with no namespace.
    pub fn is(&self, other: &Id) -> bool {
        (&self.name, &self.kind, self.group()) == (&other.name, &other.kind, other.group())
            && (self.namespace == other.namespace || self.namespace.is_empty() || other.namespace.is_empty())
    }

    pub fn find_in<'a>(&self, objects: &'a [Value]) -> Option<&'a Value> {
        objects.iter().find(|object| object["metadata"]["name"] == self.name && self.is(&Self::of(object)))
    }

    /// Enough of the object for kubectl to find it.
    pub fn stub(&self) -> Value {
        let metadata = json!({"name": self.name, "namespace": self.namespace});
        json!({"apiVersion": self.api_version, "kind": self.kind, "metadata": metadata})
    }

    /// Whether deleting it would take data with it.
    pub fn holds_data(&self) -> bool {
        [DEFINITION, "Namespace", "PersistentVolume", "PersistentVolumeClaim"].contains(&self.kind.as_str())
    }

    pub fn runs_pods(&self) -> bool {
        self.group() == "apps" && POD_OWNERS.contains(&self.kind.as_str())
    }

    /// Objects are applied in this order: what others need comes first.
    pub fn stage(&self) -> u8 {
        let is_built_in = !self.group().contains('.') || self.group().ends_with(".k8s.io");
        match self.kind.as_str() {
            "Namespace" | DEFINITION => 0,
            _ if !is_built_in => 4,
            "ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration" | "APIService" => 3,
            "Pod" | "Job" | "CronJob" => 2,
            _ if self.runs_pods() => 2,
            _ => 1,
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

fn still_encrypted(name: &str) -> Diagnostic {
    Diagnostic::new(format!("{name} is still encrypted, and its ciphertext would reach the cluster"))
        .hint(r#"write ${NAME} for each secret value, with secrets.NAME = { command = ["sops", "-d", "--extract", ...] }"#)
}

/// A SopsSecret is meant to arrive encrypted, for an operator in the cluster.
pub fn refuse_sops(document: &Value, name: &str) -> Result<()> {
    match document["sops"]["mac"].is_string() && document["kind"] != "SopsSecret" {
        true => Err(still_encrypted(name)),
        false => Ok(()),
    }
}

/// The objects of a YAML stream, with lists opened and empty documents skipped.
pub fn parse(text: &str, name: &str) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    if ENCRYPTED_STARTS.iter().any(|start| text.trim_start().starts_with(start)) {
        return Err(still_encrypted(name));
    }
    for (index, document) in document::from_manifest(text, name)?.into_iter().enumerate() {
        refuse_sops(&document, name)?;
        for object in flatten(document) {
            let id = Id::of(&object);
            let fields = [("apiVersion", &id.api_version), ("kind", &id.kind), ("metadata.name", &id.name)];
            if let Some((field, _)) = fields.iter().find(|(_, text)| text.is_empty()) {
                return Err(Diagnostic::new(format!("document {} of {name} has no `{field}`", index + 1))
                    .hint("a manifest holds Kubernetes objects only; a chart's values and a kustomization are none"));
            }
            objects.push(object);
        }
    }
    Ok(objects)
}

pub fn flatten(mut document: Value) -> Vec<Value> {
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"))
        && document.get("items").is_some();
    match document {
        Value::Null => Vec::new(),
        Value::Object(table) if table.is_empty() => Vec::new(),
        _ if is_list => match document["items"].take() {
            Value::Array(list) => list.into_iter().flat_map(flatten).collect(),
            _ => Vec::new(),
        },
        object => vec![object],
    }
}

pub fn default_namespace(object: &mut Value, namespace: &str) {
    if Id::of(object).namespace.is_empty() {
        json_patch::merge(object, &json!({"metadata": {"namespace": namespace}}));
    }
}

pub fn refuse_twins(objects: &[Value]) -> Result<()> {
    let mut seen = HashSet::new();
    match objects.iter().map(Id::of).find(|id| !seen.insert(id.clone())) {
        Some(id) => Err(Diagnostic::new(format!("{id} is there twice")).hint("keep one")),
        None => Ok(()),
    }
}

pub fn is_secret(object: &Value) -> bool {
    object["kind"] == "Secret" && object["apiVersion"] == "v1"
}

/// The API server quotes a value that it refuses. A short one, such as `admin`, would garble other text.
pub fn register_secrets(object: &Value) {
    let tables = ["data", "stringData"].into_iter().filter_map(|key| object[key].as_object());
    let values = tables.flat_map(|table| table.values()).filter_map(Value::as_str);
    values.filter(|value| is_secret(object) && value.len() >= 8).for_each(crate::secret::register);
}

/// The images of every container in it, whatever kind holds the pod.
pub fn images(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(list) => list.iter().flat_map(images).collect(),
        Value::Object(table) if value["kind"] != DEFINITION => {
            let containers = ["containers", "initContainers"].into_iter().flat_map(|key| items(&value[key]));
            let own = containers.filter_map(|container| container["image"].as_str());
            own.chain(table.values().flat_map(images)).collect()
        }
        _ => Vec::new(),
    }
}

/// The Helm release that a live object belongs to.
pub fn release_of(object: &Value) -> Option<(&str, &str)> {
    let annotation = |key| object["metadata"]["annotations"][key].as_str();
    annotation("meta.helm.sh/release-name").zip(annotation("meta.helm.sh/release-namespace"))
}
