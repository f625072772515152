//! What Git says of the clone that holds an inventory. Nothing here writes to it or reaches its remotes.

use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde::{Deserialize, Serialize};

use crate::diagnostic::{Context, Diagnostic, Result};

const ANCESTORS: &str = "--max-count=50";
const SHORT_ID: usize = 12;

/// Enough of a commit to place it from a clone that does not have it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    pub commit: String,
    /// No tracked file was edited, and none of the inventory's files was untracked.
    pub clean: bool,
    pub tree: String,
    /// In seconds.
    pub committed: i64,
    /// The start of each id, for the nearest.
    pub ancestors: Vec<String>,
    /// The ids that the inventory's uncommitted files will have once they are committed.
    pub drafts: Vec<String>,
}

fn short(id: &str) -> String {
    id.chars().take(SHORT_ID).collect()
}

/// Ids come from the hosts, and must not be taken for options or ranges.
fn is_id(text: &str) -> bool {
    text.len() >= SHORT_ID && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Revision {
    pub fn label(&self) -> String {
        format!("{}{}", short(&self.commit), if self.clean { "" } else { "-dirty" })
    }

    fn descends_from(&self, commit: &str) -> bool {
        self.ancestors.contains(&short(commit))
    }
}

/// Where HEAD stands to a commit that was applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// It has that commit, or its content as a squash or rebase left it.
    Includes,
    Behind,
    Diverged,
    /// The clone is too shallow to tell, and HEAD is not the older commit.
    Unknown,
}

#[derive(Debug)]
pub struct Checkout {
    folder: PathBuf,
    pub head: Revision,
}

impl Checkout {
    /// `None` unless Git tracks the inventory. `files` are its own, the including file last.
    pub fn find(files: &[PathBuf]) -> Result<Option<Self>> {
        let files: Vec<PathBuf> = files.iter().filter_map(|file| file.canonicalize().ok()).collect();
        let Some(inventory) = files.last() else { return Ok(None) };
        let Some(top) = inventory.ancestors().find(|folder| folder.join(".git").exists()) else {
            return Ok(None);
        };
        let mut checkout = Self { folder: top.into(), head: Revision::default() };
        let name = |file: &PathBuf| Some(file.strip_prefix(top).ok()?.to_string_lossy().into_owned());
        let names: Vec<String> = files.iter().filter_map(name).collect();
        let is_tracked =
            !checkout.print(&["ls-files", "--", &name(inventory).unwrap_or_default()])?.is_empty();
        if !is_tracked || !checkout.holds(&["rev-parse", "--quiet", "--verify", "HEAD"])? {
            return Ok(None);
        }
        checkout.head = checkout.read_head(&names)?;
        Ok(Some(checkout))
    }

    fn read_head(&self, files: &[String]) -> Result<Revision> {
        let mut drafts = Vec::new();
        for file in files {
            if !self.print(&["status", "--porcelain", "--untracked-files=all", "--", file])?.is_empty() {
                drafts.push(self.print(&["hash-object", "--", file])?);
            }
        }
        let edited = self.print(&["status", "--porcelain", "--untracked-files=no"])?;
        let mut ancestors = self.parents("HEAD")?;
        ancestors.extend(
            self.print(&["rev-list", "--skip=1", ANCESTORS, "HEAD", "--"])?.lines().map(String::from),
        );
        let committed = self.print(&["rev-list", "-1", "--timestamp", "HEAD", "--"])?;
        let (time, commit) = committed.split_once(' ').unwrap_or_default();
        Ok(Revision {
            commit: commit.into(),
            clean: drafts.is_empty() && edited.is_empty(),
            tree: self.print(&["rev-parse", "HEAD^{tree}"])?,
            committed: time.parse().context("cannot read the time of the commit")?,
            ancestors: indexmap::IndexSet::<String>::from_iter(ancestors.iter().map(|id| short(id)))
                .into_iter()
                .collect(),
            drafts,
        })
    }

    fn run(&self, arguments: &[&str]) -> Result<Output> {
        let mut git = Command::new("git");
        git.args(["--no-optional-locks", "--literal-pathspecs", "-c", "log.showSignature=false", "-C"]);
        // A Git hook that runs kprov has these set, for what may be another repository.
        git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
        git.env("GIT_NO_LAZY_FETCH", "1").stdin(Stdio::null());
        git.arg(&self.folder).args(arguments).output().context("cannot run git")
    }

    fn failure(&self, output: &Output) -> Diagnostic {
        Diagnostic::new(format!("Git cannot read the clone in {}", self.folder.display()))
            .quoting("error output", &String::from_utf8_lossy(&output.stderr))
    }

    fn print(&self, arguments: &[&str]) -> Result<String> {
        let output = self.run(arguments)?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).trim().into()),
            false => Err(self.failure(&output)),
        }
    }

    /// For a command whose status 1 means no.
    fn holds(&self, arguments: &[&str]) -> Result<bool> {
        let output = self.run(arguments)?;
        match output.status.code() {
            Some(status @ (0 | 1)) => Ok(status == 0),
            _ => Err(self.failure(&output)),
        }
    }

    /// From the commit itself, which names them also at the edge of a shallow clone.
    fn parents(&self, commit: &str) -> Result<Vec<String>> {
        let text = self.print(&["cat-file", "commit", commit])?;
        let header = text.lines().take_while(|line| !line.is_empty());
        Ok(header.filter_map(|line| Some(line.strip_prefix("parent ")?.into())).collect())
    }

    fn has(&self, commit: &str) -> Result<bool> {
        Ok(is_id(commit)
            && self.holds(&["rev-parse", "--quiet", "--verify", &format!("{commit}^{{commit}}")])?)
    }

    pub fn descends_from(&self, commit: &str) -> Result<bool> {
        Ok(self.has(commit)? && self.holds(&["merge-base", "--is-ancestor", commit, "HEAD"])?)
    }

    /// The parents that a shallow clone lacks.
    fn cut_off(&self) -> Result<Vec<String>> {
        let roots = self.print(&["rev-list", "--max-parents=0", "HEAD", "--"])?;
        Ok(roots.lines().map(|root| self.parents(root)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Whether a commit that is no older than `applied`, and none of its ancestors, has the very same files.
    fn has_tree_of(&self, applied: &Revision) -> Result<bool> {
        let since = format!("--max-age={}", applied.committed.max(0));
        let commits = self.print(&["log", "--format=%H %T", &since, "HEAD", "--"])?;
        let mut commits = commits.lines().filter_map(|line| line.split_once(' '));
        Ok(commits.any(|(commit, tree)| tree == applied.tree && !applied.descends_from(commit)))
    }

    /// Whether each file that the commit's branch has changed is the same in HEAD.
    fn has_files_of(&self, commit: &str) -> Result<bool> {
        if !self.has(commit)? || !self.holds(&["merge-base", "HEAD", commit])? {
            return Ok(false);
        }
        let names = |range: String| self.print(&["diff", "--name-only", "--no-renames", &range, "--"]);
        let (changed, differing) = (names(format!("HEAD...{commit}"))?, names(format!("HEAD..{commit}"))?);
        Ok(!changed.is_empty() && changed.lines().all(|name| differing.lines().all(|other| other != name)))
    }

    pub fn relation_to(&self, applied: &Revision) -> Result<Relation> {
        let cut_off = self.cut_off()?;
        if self.descends_from(&applied.commit)? || cut_off.contains(&applied.commit) {
            return Ok(Relation::Includes);
        }
        let is_behind = applied.descends_from(&self.head.commit)
            || self.has(&applied.commit)?
                && self.holds(&["merge-base", "--is-ancestor", "HEAD", &applied.commit])?;
        // What lies behind an ancestor of the applied commit cannot be that commit.
        let may_be_hidden = cut_off.iter().any(|parent| !applied.descends_from(parent));
        Ok(match () {
            () if is_behind => Relation::Behind,
            () if self.has_tree_of(applied)? || self.has_files_of(&applied.commit)? => Relation::Includes,
            () if !may_be_hidden => Relation::Diverged,
            () if self.head.committed < applied.committed => Relation::Behind,
            () => Relation::Unknown,
        })
    }

    /// Whether the files that were uncommitted in `applied` have been committed since, as they were.
    pub fn has_drafts_of(&self, applied: &Revision) -> Result<bool> {
        let since = format!("--max-age={}", applied.committed.max(0));
        for draft in &applied.drafts {
            if !is_id(draft) || !self.holds(&["cat-file", "-e", draft])? {
                return Ok(false);
            }
            let find = format!("--find-object={draft}");
            let commits = self.print(&["log", "--format=%H", "--no-patch", &since, &find, "HEAD", "--"])?;
            if commits.lines().all(|commit| commit == applied.commit || applied.descends_from(commit)) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
