//! Passwords and passphrases that only the operator knows. Each is asked for once in a run.

use std::collections::HashMap;
use std::process::{Command, Stdio};
use std::sync::Arc;

use tokio::sync::{Mutex, MutexGuard};

use crate::secret;

/// Asks on the terminal, without echo. It may block.
pub type AskSecret = Arc<dyn Fn(String) -> Option<String> + Send + Sync>;

pub struct Prompts {
    ask: Option<AskSecret>,
    answers: Mutex<HashMap<String, Option<String>>>,
}

/// The program of `SSH_ASKPASS`, under the conditions on which ssh would use it.
fn askpass(has_terminal: bool) -> Option<AskSecret> {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let has_display = is_set("DISPLAY") || is_set("WAYLAND_DISPLAY");
    let is_wanted = match std::env::var("SSH_ASKPASS_REQUIRE").as_deref() {
        Ok("force") => true,
        Ok("never") => false,
        Ok("prefer") => has_display,
        _ => has_display && !has_terminal,
    };
    let program = std::env::var_os("SSH_ASKPASS").filter(|_| is_wanted)?;
    Some(Arc::new(move |question| {
        let output = Command::new(&program).arg(question).stdin(Stdio::null()).output().ok()?;
        let answer = String::from_utf8_lossy(&output.stdout).lines().next().map(String::from);
        answer.filter(|_| output.status.success())
    }))
}

impl Prompts {
    pub fn new(terminal: Option<AskSecret>) -> Self {
        Self { ask: askpass(terminal.is_some()).or(terminal), answers: Mutex::default() }
    }

    pub fn can_ask(&self) -> bool {
        self.ask.is_some()
    }

    /// Held while a question is open, so that they come one at a time.
    pub async fn floor(&self) -> MutexGuard<'_, HashMap<String, Option<String>>> {
        self.answers.lock().await
    }

    async fn put(&self, question: &str) -> Option<String> {
        let (ask, question) = (self.ask.clone()?, question.to_owned());
        let answer = tokio::task::spawn_blocking(move || ask(question)).await.ok().flatten();
        answer.filter(|answer| !answer.is_empty()).inspect(|answer| secret::register(answer))
    }

    /// `None` if there is nobody to ask, or the answer is empty.
    pub async fn once(&self, question: &str) -> Option<String> {
        let mut answers = self.floor().await;
        if !answers.contains_key(question) {
            answers.insert(question.into(), self.put(question).await);
        }
        answers.get(question).cloned().flatten()
    }

    /// For a code that is good only once.
    pub async fn afresh(&self, question: &str) -> Option<String> {
        let _floor = self.floor().await;
        self.put(question).await
    }
}
