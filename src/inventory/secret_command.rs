//! A secret that a program on the operator's machine prints, such as `sops` or `vault`.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read, Seek};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::Value;

use super::decode::invalid;
use crate::diagnostic::{Diagnostic, Result};
use crate::limits::MAX_FILE_BYTES;

/// Leaves time to type a passphrase or to touch a hardware key.
const DEADLINE: Duration = Duration::from_secs(120);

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
        outputs.entry(self.clone()).or_insert_with(|| self.run(DEADLINE)).clone().map_err(|failure| {
            Diagnostic::new(format!("cannot get a secret from `{}`", self.program))
                .caused_by(failure.cause)
                .quoting("its error output", &crate::secret::foreign::mask(&failure.stderr))
                .hint(format!("run the secret's command yourself, in {}", self.folder.display()))
        })
    }

    fn run(&self, deadline: Duration) -> Result<String, Failure> {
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
        let (status, printed) = await_output(&mut child, deadline).inspect_err(|_| {
            let _ = child.kill().and_then(|()| child.wait());
        })?;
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

/// Waits for the program to end, and not for its output to be closed, which an agent that it has started holds open.
fn await_output(child: &mut Child, deadline: Duration) -> Result<(ExitStatus, Vec<u8>), Failure> {
    let stdout = child.stdout.take().ok_or("it has no output")?;
    rustix::io::ioctl_fionbio(&stdout, true)?;
    let (mut stdout, mut printed, began) = (stdout.take(MAX_FILE_BYTES + 1), Vec::new(), Instant::now());
    loop {
        let status = child.try_wait()?;
        match (stdout.read_to_end(&mut printed), status) {
            (Err(error), _) if error.kind() != ErrorKind::WouldBlock => return Err(error.into()),
            _ if stdout.limit() == 0 => return Err("it printed more than the limit of 8 MiB".into()),
            (_, Some(status)) => return Ok((status, printed)),
            _ if began.elapsed() > deadline => {
                return Err(format!("it did not end within {}", humantime::format_duration(deadline)).into());
            }
            _ => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(code: &str, deadline: Duration) -> Result<String, String> {
        let arguments = vec!["-c".into(), code.into()];
        SecretCommand { folder: ".".into(), program: "sh".into(), arguments }
            .run(deadline)
            .map_err(|one| one.cause)
    }

    #[test]
    fn a_command_that_hangs_is_ended_at_its_deadline() {
        assert_eq!(
            outcome("exec sleep 60", Duration::from_millis(50)),
            Err("it did not end within 50ms".into())
        );
    }

    #[test]
    fn a_child_that_keeps_the_output_open_is_not_waited_for() {
        // The child writes until nobody reads, so waiting for it would never end.
        let code = "echo value-of-this-test; while sleep 1; do echo; done &";

        assert_eq!(outcome(code, DEADLINE), Ok("value-of-this-test".into()));
    }
}
