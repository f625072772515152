//! One remote process on one SSH channel.

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::FutureExt;
use russh::client::Msg;
use russh::{Channel, ChannelMsg, ChannelReadHalf, ChannelWriteHalf};

use crate::crypto;
use crate::diagnostic::{Diagnostic, Result};
use crate::shell::{Output, quote};

/// A host that prints more is cut off.
const MAX_OUTPUT_BYTES: usize = 128 << 20;

pub fn lost() -> Diagnostic {
    Diagnostic::new("the connection was lost").hint("run again, which goes on from where this run stopped")
}

pub struct Input(Option<ChannelWriteHalf<Msg>>);

impl Input {
    pub async fn send(&self, bytes: impl Into<Vec<u8>>) -> Result<()> {
        match bytes.into() {
            // Not even a process that has ended can fail to take nothing.
            bytes if bytes.is_empty() => Ok(()),
            bytes => self.0.as_ref().ok_or_else(lost)?.data_bytes(bytes).await.map_err(|_| lost()),
        }
    }

    pub async fn end(&self) -> Result<()> {
        self.0.as_ref().ok_or_else(lost)?.eof().await.map_err(|_| lost())
    }
}

/// russh sends no close when a channel is dropped, and the server would keep its slot.
impl Drop for Input {
    fn drop(&mut self) {
        if let (Some(half), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { half.close().await });
        }
    }
}

pub struct Printed {
    half: ChannelReadHalf,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    status: Option<i32>,
}

impl Printed {
    /// Takes in one message. Returns false once the channel has closed.
    pub async fn more(&mut self) -> Result<bool> {
        match self.half.wait().await {
            Some(ChannelMsg::Data { data }) => self.stdout.extend_from_slice(&data),
            Some(ChannelMsg::ExtendedData { data, .. }) => self.stderr.extend_from_slice(&data),
            Some(ChannelMsg::ExitStatus { exit_status }) => {
                self.status = Some(exit_status.try_into().unwrap_or(255))
            }
            Some(ChannelMsg::ExitSignal { .. }) => self.status = Some(255),
            Some(ChannelMsg::Failure) => return Err(Diagnostic::new("the server refuses to run commands")),
            Some(ChannelMsg::Close) | None => return Ok(false),
            Some(_) => {}
        }
        if self.stdout.len() + self.stderr.len() > MAX_OUTPUT_BYTES {
            return Err(Diagnostic::new("the command printed more than the limit of 128 MiB")
                .hint("look on the host for a program that prints without end"));
        }
        Ok(true)
    }

    /// Goes by the messages that have arrived, and waits for none.
    pub fn has_ended(&mut self) -> bool {
        while self.status.is_none() {
            match tokio::task::unconstrained(self.more()).now_or_never() {
                None => return false,
                Some(Ok(true)) => {}
                Some(_) => break,
            }
        }
        true
    }

    pub async fn until_exit(&mut self) -> Result<Output> {
        while self.more().await? {}
        let status = self.status.ok_or_else(lost)?;
        Ok(Output {
            status,
            stdout: std::mem::take(&mut self.stdout),
            stderr: std::mem::take(&mut self.stderr),
        })
    }
}

pub struct Process {
    pub input: Input,
    pub printed: Printed,
}

pub enum Privilege<'a> {
    Login,
    Sudo { password: Option<&'a str> },
}

pub enum NotStarted {
    /// The login or sudo ended before the code ran.
    Refused(Diagnostic),
    Failed(Diagnostic),
}

impl From<Diagnostic> for NotStarted {
    fn from(error: Diagnostic) -> Self {
        Self::Failed(error)
    }
}

impl From<NotStarted> for Diagnostic {
    fn from(not_started: NotStarted) -> Self {
        let (NotStarted::Refused(error) | NotStarted::Failed(error)) = not_started;
        error
    }
}

/// One word that csh and fish read as sh does. They differ over line ends, `!` and backslashes in quotes.
fn for_any_shell(code: &str) -> String {
    match code.contains(['\n', '!', '\\']) {
        true => quote(&format!(r#"eval "$(printf %s {} | base64 -d)""#, BASE64_STANDARD.encode(code))),
        false => quote(code),
    }
}

/// Drops everything up to and including `marker`, if it is there.
fn skip_past(bytes: &mut Vec<u8>, marker: &str) -> bool {
    let found = memchr::memmem::find(bytes, marker.as_bytes());
    found.map(|start| bytes.drain(..start + marker.len())).is_some()
}

impl Process {
    /// Starts `code` in sh, and returns once it runs. Whatever the login printed before that is dropped.
    pub async fn start(
        channel: Channel<Msg>,
        code: &str,
        opening: &str,
        privilege: Privilege<'_>,
    ) -> Result<Self, NotStarted> {
        let id = crypto::random_hex::<8>()?;
        let (ready, prompt) = (format!("ready-{id}"), format!("password-{id}"));
        let code = format!("printf %s-{id} ready; printf %s-{id} ready >&2; {code}");
        let shell = format!("sh -c {}", for_any_shell(&code));
        let (command, mut password) = match privilege {
            Privilege::Login => (shell, None),
            Privilege::Sudo { password: None } => (format!("sudo -n {shell}"), None),
            Privilege::Sudo { password } => (format!("sudo -S -p {prompt} {shell}"), password),
        };
        let (half, input) = channel.split();
        input.exec(true, command).await.map_err(|_| lost())?;
        let (input, mut printed) =
            (Input(Some(input)), Printed { half, stdout: Vec::new(), stderr: Vec::new(), status: None });
        // A sudo that may ask would take it for the password.
        let (early, late) = if password.is_some() { ("", opening) } else { (opening, "") };
        // If the login has ended already, what it printed says why.
        let _ = input.send(early).await;
        let (mut on_stdout, mut on_stderr) = (false, false);
        while !(on_stdout && on_stderr) {
            if !printed.more().await? {
                return Err(refusal(&privilege, &printed));
            }
            on_stdout = on_stdout || skip_past(&mut printed.stdout, &ready);
            on_stderr = on_stderr || skip_past(&mut printed.stderr, &ready);
            // Sent only when asked for, or it could become the command's input.
            if !on_stderr && skip_past(&mut printed.stderr, &prompt) {
                let wrong =
                    || Diagnostic::new("sudo refuses the password").hint("correct `ssh.sudo_password`");
                input.send(format!("{}\n", password.take().ok_or_else(wrong)?)).await?;
            }
        }
        input.send(late).await?;
        Ok(Self { input, printed })
    }
}

fn refusal(privilege: &Privilege, printed: &Printed) -> NotStarted {
    let error = match privilege {
        _ if printed.status.is_none() => return lost().into(),
        Privilege::Login => Diagnostic::new("the login cannot run sh").hint("check the user's login shell"),
        Privilege::Sudo { .. } => Diagnostic::new("cannot become root with sudo")
            .hint("set `ssh.sudo_password`, allow the user in sudoers without requiretty, or log in as root"),
    };
    let said = [&printed.stdout[..], &printed.stderr].concat();
    NotStarted::Refused(error.quoting("output", &String::from_utf8_lossy(&said)))
}
