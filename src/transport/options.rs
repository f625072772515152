//! OpenSSH's configuration, as `ssh -G` resolves it without connecting.
//!
//! So Include, Match and whatever OpenSSH adds next mean just what they mean to `ssh`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::diagnostic::{Context, Diagnostic, Result};

/// `Match exec` runs the operator's own commands, which may fetch a certificate.
const DEADLINE: Duration = Duration::from_secs(120);

pub fn in_ssh_folder(name: &str) -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(".ssh").join(name)
}

/// Lower-case keywords and their values.
#[derive(Default)]
pub struct Options(Vec<(String, String)>);

impl Options {
    pub fn parse(printed: &str) -> Self {
        let pairs = printed.lines().filter_map(|line| line.split_once(' '));
        Self(pairs.map(|(keyword, value)| (keyword.into(), value.into())).collect())
    }

    pub fn all(&self, keyword: &str) -> Vec<&str> {
        self.0.iter().filter(|(name, _)| name == keyword).map(|(_, value)| value.as_str()).collect()
    }

    pub fn get(&self, keyword: &str) -> Option<&str> {
        self.all(keyword).first().copied()
    }

    pub fn is_on(&self, keyword: &str) -> bool {
        matches!(self.get(keyword), Some("yes" | "true"))
    }

    pub fn is_off(&self, keyword: &str) -> bool {
        matches!(self.get(keyword), Some("no" | "false"))
    }
}

type Answer = Rc<OnceCell<Result<Rc<Options>>>>;

#[derive(Default)]
pub struct SshConfig {
    answers: RefCell<HashMap<Vec<String>, Answer>>,
}

impl SshConfig {
    /// What holds with no configuration. It is empty where `ssh` is not installed.
    pub async fn defaults(&self) -> Rc<Options> {
        self.ask(["-F", "none", "default"].map(String::from).into()).await.unwrap_or_default()
    }

    /// `arguments` end with the host's name.
    pub async fn resolve(&self, file: Option<&Path>, arguments: Vec<String>) -> Result<Rc<Options>> {
        let (defaults, own) = (self.defaults().await, in_ssh_folder("config"));
        // ssh finds the home folder in the user database, and kprov in $HOME.
        let is_same_home = defaults
            .get("userknownhostsfile")
            .is_some_and(|files| files.starts_with(&*in_ssh_folder("known_hosts").to_string_lossy()));
        let file = match file {
            Some(file) => Some(file),
            None if is_same_home => None,
            None if own.exists() && !defaults.0.is_empty() => Some(own.as_path()),
            None => return Ok(Rc::default()),
        };
        let named = file.into_iter().flat_map(|file| ["-F".into(), file.to_string_lossy().into_owned()]);
        self.ask(named.chain(arguments).collect()).await
    }

    async fn ask(&self, arguments: Vec<String>) -> Result<Rc<Options>> {
        let answer = self.answers.borrow_mut().entry(arguments.clone()).or_default().clone();
        let run = async || {
            let failed = "cannot read the SSH configuration";
            let mut ssh = Command::new("ssh");
            ssh.arg("-GT").args(arguments).stdin(Stdio::null()).kill_on_drop(true);
            let output = tokio::time::timeout(DEADLINE, ssh.output()).await.context(failed)?;
            let output = output.context(failed).map_err(|error| error.hint("install OpenSSH's `ssh`"))?;
            match output.status.success() {
                true => Ok(Rc::new(Options::parse(&String::from_utf8_lossy(&output.stdout)))),
                false => Err(Diagnostic::new(failed)
                    .quoting("ssh -G", &String::from_utf8_lossy(&output.stderr))
                    .hint("fix it, or do without it with `--ssh-config none`")),
            }
        };
        answer.get_or_init(run).await.clone()
    }
}
