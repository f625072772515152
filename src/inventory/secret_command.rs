//! A secret that a program on the operator's machine prints, such as `sops` or `vault`.

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

use serde::Deserialize;
use serde_json::Value;

use super::decode::invalid;
use crate::diagnostic::{Diagnostic, Result};
use crate::limits::MAX_FILE_BYTES;

/// A failure is kept too, or a locked vault would ask for its passphrase once for each host.
static OUTPUTS: Mutex<BTreeMap<SecretCommand, Result<String, Failure>>> = Mutex::new(BTreeMap::new());

/// The decoder knows this type by name, and adds the folder of the file that wrote the value.
#[derive(Deserialize)]
struct InFolder((PathBuf, Value));

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "InFolder")]
pub struct SecretCommand {
    folder: PathBuf,
    program: String,
    arguments: Vec<String>,
}

#[derive(Clone)]
struct Failure {
    cause: String,
    stderr: String,
}

impl<E: ToString> From<E> for Failure {
    fn from(cause: E) -> Self {
        Self { cause: cause.to_string(), stderr: String::new() }
    }
}

impl TryFrom<InFolder> for SecretCommand {
    type Error = String;

    fn try_from(InFolder((folder, words)): InFolder) -> Result<Self, String> {
        let words: Vec<String> = serde_json::from_value(words).unwrap_or_default();
        match words.split_first() {
            Some((program, arguments)) if !program.is_empty() && !words.concat().contains('\0') => {
                Ok(Self { folder, program: program.clone(), arguments: arguments.into() })
            }
            _ => Err(invalid(
                "expected a list of a program and its arguments",
                r#"no shell reads it, so write each word apart, as in ["sops", "-d", "secret.yaml"]"#,
            )),
        }
    }
}

impl SecretCommand {
    /// Without its last line end. The arguments stay out of errors, since one may be a token.
    pub fn output(&self) -> Result<String> {
        let mut outputs = OUTPUTS.lock().unwrap_or_else(PoisonError::into_inner);
        outputs.entry(self.clone()).or_insert_with(|| self.run()).clone().map_err(|failure| {
            Diagnostic::new(format!("cannot get a secret from `{}`", self.program))
                .caused_by(failure.cause)
                .quoting("its error output", &crate::secret::foreign::mask(&failure.stderr))
                .hint(format!("run the secret's command yourself, in {}", self.folder.display()))
        })
    }

    fn run(&self) -> Result<String, Failure> {
        let program = match self.program.contains('/') {
            true => super::tree::resolve(&self.folder, &self.program),
            false => self.program.clone().into(),
        };
        let mut errors = tempfile::tempfile()?;
        // A program that asks for a passphrase opens the terminal itself.
        let mut child = Command::new(program)
            .args(&self.arguments)
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(errors.try_clone()?)
            .spawn()?;
        let mut printed = Vec::new();
        child.stdout.take().ok_or("it has no output")?.take(MAX_FILE_BYTES + 1).read_to_end(&mut printed)?;
        if printed.len() as u64 > MAX_FILE_BYTES {
            child.kill().and_then(|()| child.wait())?;
            return Err("it printed more than the limit of 8 MiB".into());
        }
        let status = child.wait()?;
        let text = crate::text::as_on_unix(str::from_utf8(&printed)?).trim_end_matches('\n').to_owned();
        crate::secret::register(&text);
        if status.success() && !text.is_empty() {
            return Ok(text);
        }
        let mut stderr = Vec::new();
        errors.rewind().and_then(|()| errors.take(MAX_FILE_BYTES).read_to_end(&mut stderr))?;
        let cause =
            if status.success() { "it printed nothing".into() } else { format!("it ended with {status}") };
        Err(Failure { cause, stderr: String::from_utf8_lossy(&stderr).into() })
    }
}
