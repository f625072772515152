//! Who runs a command, with which words, and from which checkout.

use std::process::Command;
use std::time::SystemTime;

use serde_json::Value;

use crate::crypto;
use crate::diagnostic::Result;
use crate::history::git::Checkout;
use crate::history::lineage::Candidate;
use crate::history::run::{self, Run};
use crate::history::settings;
use crate::history::store::History;
use crate::inventory::Inventory;
use crate::secret::{MASK, foreign};
use crate::shell::quote_if_needed;
use crate::text::joined;

const MAX_COMMAND_CHARS: usize = 2000;

#[derive(Default)]
pub struct Invocation {
    /// The command line after the program's name.
    pub words: Vec<String>,
    pub message: Option<String>,
    pub allows_older: bool,
}

impl Invocation {
    /// Without the message, which is kept apart, and without the values of `--var`, which may be secrets.
    fn command(&self) -> String {
        let hidden =
            |assignment: &str| format!("{}={MASK}", assignment.split('=').next().unwrap_or_default());
        let (mut shown, mut words) = (vec!["kprov".to_owned()], self.words.iter());
        while let Some(word) = words.next() {
            let (flag, value) =
                word.split_once('=').map_or((&**word, None), |(flag, value)| (flag, Some(value)));
            let mut value = || value.or_else(|| words.next().map(String::as_str)).unwrap_or_default();
            match flag {
                "--message" => drop(value()),
                "--var" => shown.extend([flag.into(), hidden(value())]),
                _ => shown.push(quote_if_needed(&foreign::mask(word))),
            }
        }
        joined(shown, " ").chars().take(MAX_COMMAND_CHARS).collect()
    }
}

/// In CI, whoever started the job. A container often has no `$USER`.
fn who() -> String {
    let variables = ["GITHUB_ACTOR", "GITLAB_USER_LOGIN", "USER", "LOGNAME"];
    let named =
        variables.into_iter().filter_map(|name| std::env::var(name).ok()).find(|user| !user.is_empty());
    let asked = || {
        let output = Command::new("id").arg("-un").output().ok().filter(|output| output.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    let user = named.or_else(asked).unwrap_or("somebody".into());
    run::brief(&format!("{user}@{}", gethostname::gethostname().display()))
}

pub fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

pub struct Author {
    who: String,
    checkout: String,
    settings: Value,
    pub git: Result<Option<Checkout>>,
}

impl Author {
    pub fn of(inventory: &Inventory) -> Self {
        let (who, files) = (who(), inventory.own_files());
        let folder = files.last().and_then(|file| file.parent()?.canonicalize().ok()).unwrap_or_default();
        let checkout = crypto::sha256(format!("{who}\n{}", folder.display())).chars().take(16).collect();
        Self { who, checkout, settings: settings::of(inventory), git: Checkout::find(&files) }
    }

    pub fn candidate(&self) -> Candidate<'_> {
        Candidate { settings: &self.settings, git: &self.git, checkout: &self.checkout }
    }

    pub fn new_run(&self, invocation: &Invocation, history: &History, applies: bool) -> Result<Run> {
        let earlier = history.last_applied().filter(|_| applies).and_then(|run| run.settings().ok());
        let millis = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let next = history.runs().last().map_or(0, |last| last.order.saturating_add(1));
        let run = Run {
            format: run::FORMAT,
            id: crypto::random_hex::<4>()?,
            order: next.max(millis.try_into().unwrap_or_default()),
            started: now(),
            who: self.who.clone(),
            checkout: self.checkout.clone(),
            command: invocation.command(),
            kprov: env!("CARGO_PKG_VERSION").into(),
            git: self.git.iter().flatten().next().map(|checkout| checkout.head.clone()),
            message: invocation.message.as_deref().map(foreign::mask),
            applies,
            edits: earlier.map(|earlier| settings::edits(&earlier, &self.settings)).unwrap_or_default(),
            packed_settings: Some(run::pack(&self.settings)),
            ..Run::default()
        };
        Ok(run.bounded())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_recorded_command_has_neither_the_message_nor_the_value_of_a_var() {
        let line = "run a.toml --message one --var x=planted --var=y=planted --message=two --limit w*";
        let invocation =
            Invocation { words: line.split(' ').map(String::from).collect(), ..Invocation::default() };

        assert_eq!(
            invocation.command(),
            format!("kprov run a.toml --var x={MASK} --var y={MASK} --limit 'w*'")
        );
    }
}
