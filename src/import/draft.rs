//! The result as it grows. Nothing that came out of Vault enters its settings.

use indexmap::IndexMap;
use serde_json::Value;

use super::ansible::jinja::{Outcome, failure};
use super::ansible::node::Content;
use super::ansible::scope::{Scope, locked};
use super::settings::{self, File, Files, Leaf, Path, Settings, add_file, is_of_cluster};
use super::table::Row;
use super::typed::Typed;
use super::verdict::{Verdict, Verdicts};
use crate::document::{to_yaml, to_yaml_stream};

pub const DEFAULT: &str = "kubespray's default";

#[derive(Default)]
pub struct Draft {
    pub cluster: Settings,
    pub hosts: IndexMap<String, Settings>,
    pub files: Files,
    pub verdicts: Verdicts,
}

impl Draft {
    /// The cluster's settings, and each host's.
    pub fn layers(&self) -> impl Iterator<Item = &Settings> {
        [&self.cluster].into_iter().chain(self.hosts.values())
    }

    pub fn layers_mut(&mut self) -> impl Iterator<Item = &mut Settings> {
        [&mut self.cluster].into_iter().chain(self.hosts.values_mut())
    }

    /// `host` has traced what the values were made of.
    pub fn add(&mut self, row: &Row, host: &Typed, values: Vec<(&str, Value)>) -> Outcome<()> {
        let (scope, trace) = (&host.scope, locked(&host.scope.trace).clone());
        let mut sources = [&host.name].into_iter().chain(
            trace
                .names
                .iter()
                .filter(|name| host.source.table.rows.get(*name).is_some_and(|row| row.into.is_some())),
        );
        let origin = sources.find(|name| scope.definition(name).is_some()).map_or(DEFAULT, String::as_str);
        let secrets = if trace.is_secret { secrets_among(&trace.names, scope) } else { Vec::new() };
        for (name, expression) in &row.secret_files {
            if let Value::String(text) = host.evaluate(expression)? {
                self.files.insert(name.clone(), File { text, is_secret: true });
            }
        }
        for (key, mut value) in values {
            let file = row.file_for(key);
            if let Some(name) = file {
                let name = add_file(
                    &mut self.files,
                    name,
                    File { text: text_of(&value)?, is_secret: trace.is_secret },
                );
                value = if key.starts_with("hooks.") { vec![name].into() } else { name.into() };
            }
            let is_constant = value.is_boolean() || file.is_some() || key.ends_with(".depends_on");
            for (path, value) in settings::leaves(settings::path(key), value) {
                let (path, value) = match value.as_str() {
                    Some(text) if row.secret && is_secret(&path, text, trace.is_secret) => {
                        self.put_in_file(path, text)
                    }
                    _ if is_constant
                        || !trace.is_secret
                        || row.secret && !shows_any(&value, &secrets, scope) =>
                    {
                        (path, value)
                    }
                    _ => {
                        self.withhold(&secrets, scope, key)?;
                        continue;
                    }
                };
                // A row for the whole cluster is read on one host, and speaks for all.
                let layers = match is_of_cluster(key) {
                    true => vec![&mut self.cluster],
                    false if row.key().is_some_and(is_of_cluster) => self.hosts.values_mut().collect(),
                    false => vec![self.hosts.entry(scope.host.clone()).or_default()],
                };
                let leaf = Leaf { value, origin: origin.into() };
                layers.into_iter().for_each(|layer| settings::insert(layer, path.clone(), leaf.clone()));
            }
        }
        Ok(())
    }

    fn put_in_file(&mut self, path: Path, text: &str) -> (Path, Value) {
        let name = path.join("-").replace(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c), "-");
        let name = add_file(
            &mut self.files,
            &format!("secrets/{name}"),
            File { text: text.into(), is_secret: true },
        );
        ([path, vec!["file".into()]].concat(), name.into())
    }

    /// For a key that cannot point to a file.
    fn withhold(&mut self, secrets: &[(String, Value)], scope: &Scope, key: &str) -> Outcome<()> {
        if secrets.is_empty() {
            return Err(failure("it holds a secret of another host; see --not-secret"));
        }
        for (name, value) in secrets {
            let Some(definition) = scope.definition(name) else { continue };
            let safe_name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            let file = add_file(
                &mut self.files,
                &format!("secrets/{safe_name}"),
                File { text: text_of(value)?, is_secret: true },
            );
            let advice = format!(
                "it is a secret, and {key} would show it. Its value is in {file}; if it may be shown, import again with --not-secret {name}"
            );
            self.verdicts.record(definition, Verdict::not_carried(advice));
        }
        Ok(())
    }
}

/// A proxy's address is a secret only if it holds a login.
fn is_secret(path: &Path, text: &str, is_from_vault: bool) -> bool {
    const SECRET_KEYS: [&str; 5] = ["sudo_password", "password", "passphrase", "http", "https"];
    path.iter().any(|key| key == "secret_headers")
        || path.last().is_some_and(|key| {
            SECRET_KEYS.contains(&key.as_str())
                && (is_from_vault || !key.starts_with("http") || text.contains('@'))
        })
}

fn secrets_among<'a>(names: impl IntoIterator<Item = &'a String>, scope: &Scope) -> Vec<(String, Value)> {
    let secret = |name: &String| {
        let own = scope.world.scope(&scope.host);
        let value = own.get(name).ok()??;
        locked(&own.trace).is_secret.then(|| (name.clone(), value))
    };
    names.into_iter().filter_map(secret).collect()
}

/// Whether a field beside a password, such as the user's name, is itself from Vault.
fn shows_any(value: &Value, secrets: &[(String, Value)], scope: &Scope) -> bool {
    let is_inside = |name: &str| {
        scope.definition(name).is_some_and(|set| {
            set.node.any(&|node| matches!(&node.content, Content::Decrypted(text) if value.to_string().contains(text) || value == text))
        })
    };
    let is_part = |secret: &Value| {
        secret.as_str().is_some_and(|text| !text.is_empty() && value.to_string().contains(text))
    };
    secrets.iter().any(|(name, secret)| secret == value || is_part(secret) || is_inside(name))
}

/// A list stands for several YAML documents.
fn text_of(value: &Value) -> Outcome<String> {
    let text = match value {
        Value::String(text) => Ok(text.clone()),
        Value::Array(documents) if documents.iter().all(Value::is_object) => to_yaml_stream(documents),
        document => to_yaml(document),
    };
    text.map_err(|error| failure(error.message.clone()))
}
