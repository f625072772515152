//! Settings that point at the operator's machine: paths, files and secrets.

use std::fmt;
use std::path::PathBuf;
use std::rc::Rc;

use schemars::JsonSchema;
use serde::de::{self, MapAccess, Visitor, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::decode::invalid;
use super::secret_command::SecretCommand;
use super::text_file::{read_bytes, read_text};
use super::values::Text;
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::secret;

/// The decoder knows this type by name, and resolves it against the inventory's folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(title = "local path", description = "")]
pub struct LocalPath(pub PathBuf);

/// A text file, read while the inventory is checked.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "LocalPath", into = "LocalPath")]
#[schemars(title = "local file", description = "")]
pub struct LocalFile {
    pub path: PathBuf,
    pub text: String,
}

impl TryFrom<LocalPath> for LocalFile {
    type Error = String;

    fn try_from(LocalPath(path): LocalPath) -> Result<Self, String> {
        match read_text(&path) {
            Ok(text) if text.trim().is_empty() => {
                Err(invalid(format!("{} is empty", path.display()), "fill it in"))
            }
            Ok(text) => Ok(Self { path, text }),
            Err(error) => Err(invalid(
                error.in_one_line(),
                "name a UTF-8 file; a relative path starts at the inventory's folder",
            )),
        }
    }
}

impl From<LocalFile> for LocalPath {
    fn from(file: LocalFile) -> Self {
        Self(file.path)
    }
}

/// Any file, byte for byte, read while the playbook is checked.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "LocalPath")]
#[schemars(title = "local file", description = "")]
pub struct LocalBytes(pub Rc<[u8]>);

impl TryFrom<LocalPath> for LocalBytes {
    type Error = String;

    fn try_from(LocalPath(path): LocalPath) -> Result<Self, String> {
        let hint = "name a file of 8 MiB at most; a relative path starts at the playbook's folder";
        read_bytes(&path).map(|bytes| Self(bytes.into())).map_err(|error| invalid(error.in_one_line(), hint))
    }
}

/// Fetched when it is needed, so that `check` runs where the secret is not to be had.
#[derive(Clone)]
pub enum Secret {
    Inline(String),
    Env(Text),
    File(LocalPath),
    Command(SecretCommand),
}

impl Secret {
    pub fn reveal(&self) -> Result<String> {
        let text = match self {
            Self::Inline(text) => text.clone(),
            Self::Env(name) => std::env::var(&**name)
                .context(format!("cannot read the secret in ${name}"))
                .map_err(|error| error.hint(format!("export {name} before the run")))?,
            Self::File(path) => read_text(&path.0)?.trim_end_matches('\n').into(),
            Self::Command(command) => command.output()?,
        };
        if text == secret::MASK {
            return Err(Diagnostic::new("a secret is the mask that `kprov show` prints in its place")
                .hint(SECRET_FORMS));
        }
        secret::register(&text);
        Ok(text)
    }

    /// For sudo, which reads one line and leaves the next to root's shell.
    pub fn reveal_for_sudo(&self) -> Result<String> {
        let text = self.reveal()?;
        let line = text.trim_end_matches(['\r', '\n']);
        if line.contains(['\r', '\n']) {
            return Err(
                Diagnostic::new("ssh.sudo_password has more than one line").hint("give the password alone")
            );
        }
        secret::register(line);
        Ok(line.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(secret::MASK)
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(secret::MASK)
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SecretVisitor)
    }
}

struct SecretVisitor;

const SECRET_FORMS: &str =
    "write \"text\", { env = \"NAME\" }, { file = \"PATH\" } or { command = [\"PROGRAM\", \"ARGUMENT\"] }";

impl<'de> Visitor<'de> for SecretVisitor {
    type Value = Secret;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a secret")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Secret, E> {
        if text.is_empty() {
            return Err(E::custom(invalid("the secret is empty", SECRET_FORMS)));
        }
        secret::register(text);
        Ok(Secret::Inline(text.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Secret, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Reference {
            env: Option<Text>,
            file: Option<LocalPath>,
            command: Option<SecretCommand>,
        }
        match Reference::deserialize(MapAccessDeserializer::new(map))? {
            Reference { env: Some(name), file: None, command: None } => Ok(Secret::Env(name)),
            Reference { env: None, file: Some(path), command: None } => Ok(Secret::File(path)),
            Reference { env: None, file: None, command: Some(command) } => Ok(Secret::Command(command)),
            _ => Err(de::Error::custom(invalid("a secret has one source", SECRET_FORMS))),
        }
    }
}
