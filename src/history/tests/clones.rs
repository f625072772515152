//! Two operators with real clones of one repository.

use std::cell::Cell;
use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::history::git::Checkout;
use crate::history::lineage::{self, Candidate};
use crate::history::run::Run;
use crate::history::settings;
use crate::text::joined;

/// Far enough apart for Git to merge edits of both.
fn inventory(pods: u32, level: u32) -> String {
    format!("pods = {pods}\n#\n#\n#\n#\nlevel = {level}\n")
}

struct Team {
    folder: TempDir,
    runs: Vec<Run>,
    clock: Cell<u64>,
}

impl Team {
    /// ada and bob have cloned one commit, which ada has applied.
    fn new() -> Self {
        let mut team =
            Self { folder: TempDir::new().unwrap(), runs: Vec::new(), clock: Cell::new(1_700_000_000) };
        team.git(".", "init -q -b main ada");
        team.commit("ada", "README", "first");
        team.set("ada", 90, 1);
        team.git(".", "clone -q ada bob");
        team.apply("ada");
        team
    }

    fn git(&self, clone: &str, words: &str) {
        self.clock.set(self.clock.get() + 60);
        let output = Command::new("git")
            .args(["-c", "user.name=Test", "-c", "user.email=test@example.com"])
            .args(words.split(' '))
            .env_clear()
            .env("PATH", std::env::var("PATH").unwrap())
            .env("GIT_COMMITTER_DATE", format!("{} +0000", self.clock.get()))
            .current_dir(self.folder.path().join(clone))
            .output()
            .unwrap();
        assert!(output.status.success(), "{words}: {}", String::from_utf8_lossy(&output.stderr));
    }

    fn write(&self, clone: &str, file: &str, text: &str) {
        fs::create_dir_all(self.folder.path().join(clone)).unwrap();
        fs::write(self.folder.path().join(clone).join(file), text).unwrap();
    }

    fn commit(&self, clone: &str, file: &str, text: &str) {
        self.write(clone, file, text);
        self.git(clone, "add -A");
        self.git(clone, "commit -q -m edit");
    }

    fn set(&self, clone: &str, pods: u32, level: u32) {
        self.commit(clone, "inventory.toml", &inventory(pods, level));
    }

    /// A clone as CI makes it, with nothing but the last commits of the current branch.
    fn fetch(&self, from: &str, depth: u32) -> &'static str {
        let _ = fs::remove_dir_all(self.folder.path().join("ci"));
        self.git(".", &format!("clone -q --no-local --depth {depth} {from} ci"));
        "ci"
    }

    fn look(&self, clone: &str) -> (Value, crate::diagnostic::Result<Option<Checkout>>) {
        let file = self.folder.path().join(clone).join("inventory.toml");
        (toml::from_str(&fs::read_to_string(&file).unwrap()).unwrap(), Checkout::find(&[file]))
    }

    fn apply(&mut self, clone: &str) {
        let (now, git) = self.look(clone);
        let edits = self.runs.last().map(|last| settings::edits(&last.settings().unwrap(), &now));
        self.runs.push(Run {
            id: self.runs.len().to_string(),
            who: clone.into(),
            checkout: clone.into(),
            git: git.unwrap().map(|checkout| checkout.head),
            applies: true,
            edits: edits.unwrap_or_default(),
            packed_settings: Some(crate::history::run::pack(&now)),
            ..Run::default()
        });
    }

    /// `goes`, `marked: ...` or `refused: ...`.
    fn verdict(&self, clone: &str) -> String {
        let (settings, git) = self.look(clone);
        let candidate = Candidate { settings: &settings, git: &git, checkout: clone };
        let verdict = lineage::judge(&Vec::from_iter(&self.runs), &candidate);
        let marks = joined(verdict.marks.iter().map(|mark| mark.in_one_line()), "\n");
        match verdict.refusal {
            Some(refusal) => format!("refused: {}", refusal.in_one_line()),
            None if marks.is_empty() => "goes".into(),
            None => format!("marked: {marks}"),
        }
    }

    #[track_caller]
    fn expect(&self, clone: &str, start: &str, words: &str) {
        let verdict = self.verdict(clone);
        assert!(verdict.starts_with(start) && verdict.contains(words), "{verdict}");
    }

    /// ada has applied a commit that bob lacks.
    fn with_bob_behind() -> Self {
        let mut team = Self::new();
        team.set("ada", 100, 1);
        team.apply("ada");
        team
    }
}

#[test]
fn a_clone_that_is_behind_is_refused_until_it_pulls_and_may_then_revert_on_top() {
    let team = Team::with_bob_behind();

    team.expect("bob", "refused: this checkout would undo run 1 by ada", "newer than your");
    team.git("bob", "fetch -q");
    team.expect("bob", "refused", "newer than your");
    team.git("bob", "merge -q origin/main");
    assert_eq!(team.verdict("bob"), "goes");
    team.git("bob", "revert --no-edit HEAD");
    assert_eq!(team.verdict("bob"), "goes");
}

#[test]
fn a_diverged_clone_is_refused_until_it_merges() {
    let team = Team::with_bob_behind();
    team.set("bob", 90, 2);

    team.expect("bob", "refused", "not an ancestor");
    team.git("bob", "fetch -q");
    team.expect("bob", "refused", "not an ancestor");
    team.git("bob", "merge -q --no-edit origin/main");
    assert_eq!(team.verdict("bob"), "goes");
}

#[test]
fn a_diverged_clone_is_refused_also_if_the_run_changed_no_setting_or_went_back_to_an_old_tree() {
    let mut team = Team::new();
    team.commit("ada", "manifest.yaml", "new");
    team.apply("ada");
    team.set("bob", 90, 2);
    team.expect("bob", "refused", "not an ancestor");

    team.git("bob", "pull -q --no-rebase --no-edit");
    team.git("ada", "revert --no-edit HEAD");
    team.apply("ada");
    team.expect("bob", "refused", "not an ancestor");
}

#[test]
fn uncommitted_edits_are_their_authors_to_take_back_until_they_are_committed() {
    let mut team = Team::new();
    team.write("ada", "inventory.toml", &inventory(100, 1));
    team.apply("ada");

    assert_eq!(Vec::from_iter(team.runs.iter().map(|run| run.git.as_ref().unwrap().clean)), [true, false]);
    team.expect("bob", "refused", "not committed");
    team.git("ada", "checkout -q .");
    assert_eq!(team.verdict("ada"), "goes");
    team.set("ada", 100, 1);
    team.git("bob", "pull -q");
    assert_eq!(team.verdict("bob"), "goes");
    team.git("bob", "revert --no-edit HEAD");
    assert_eq!(team.verdict("bob"), "goes");
}

#[test]
fn uncommitted_edits_of_another_file_draw_a_warning_and_an_untracked_file_is_no_edit() {
    let mut team = Team::new();
    team.write("ada", "lab.kubeconfig", "untracked");
    team.apply("ada");
    assert_eq!(team.verdict("bob"), "goes");

    team.write("ada", "README", "edited");
    team.apply("ada");
    team.expect("bob", "marked", "had uncommitted edits");
}

#[test]
fn a_shallow_clone_goes_on_if_it_is_ahead_and_is_refused_if_it_is_behind_or_diverged() {
    let team = Team::with_bob_behind();

    team.expect(team.fetch("bob", 1), "refused", "newer than your");
    team.set("bob", 90, 2);
    team.expect(team.fetch("bob", 1), "refused", "not an ancestor");
    team.set("bob", 90, 3);
    team.expect(team.fetch("bob", 1), "refused", "too shallow");

    team.set("ada", 90, 1);
    assert_eq!(team.verdict(team.fetch("ada", 1)), "goes");
    team.set("ada", 110, 2);
    assert_eq!(team.verdict(team.fetch("ada", 1)), "goes");
    team.set("ada", 90, 3);
    team.expect(team.fetch("ada", 1), "refused", "too shallow");
    assert_eq!(team.verdict(team.fetch("ada", 3)), "goes");
}

#[test]
fn a_squashed_branch_counts_as_merged_also_where_its_commits_are_gone() {
    for (file, text) in [("inventory.toml", inventory(100, 1)), ("manifest.yaml", "new".into())] {
        let mut team = Team::new();
        team.git("ada", "checkout -q -b topic");
        team.commit("ada", file, "pods = 95");
        team.commit("ada", file, &text);
        team.apply("ada");
        team.git("ada", "checkout -q main");
        team.expect("ada", "refused", "newer than your");

        team.git("ada", "merge -q --squash topic");
        team.git("ada", "commit -q -m squashed");
        assert_eq!(["ada", team.fetch("ada", 1)].map(|clone| team.verdict(clone)), ["goes"; 2]);
        team.git("ada", "revert --no-edit HEAD");
        assert_eq!(team.verdict(team.fetch("ada", 99)), "goes");
    }
}

#[test]
fn a_squash_onto_other_commits_is_known_by_its_settings_or_its_files() {
    for (file, text, clone) in
        [("inventory.toml", inventory(100, 1), "ci"), ("manifest.yaml", "new".into(), "ada")]
    {
        let mut team = Team::new();
        team.git("ada", "checkout -q -b topic");
        team.commit("ada", file, &text);
        team.apply("ada");
        team.git("ada", "checkout -q main");
        team.set("ada", 90, 2);
        team.git("ada", "merge -q --squash topic");
        team.git("ada", "commit -q -m squashed");
        team.fetch("ada", 99);

        assert_eq!(team.verdict(clone), "goes");
    }
}

#[test]
fn without_git_each_setting_that_goes_back_is_marked_with_its_run() {
    let mut team = Team::with_bob_behind();
    team.set("ada", 110, 2);
    team.apply("ada");

    team.write("copy", "inventory.toml", &inventory(90, 1));
    team.expect("copy", "marked: this undoes run 2 by ada", "level: 2 -> 1\nthis undoes run 1 by ada");
    team.expect("copy", "marked", "pods: 110 -> 90");
    team.write("copy", "inventory.toml", &inventory(120, 2));
    assert_eq!(team.verdict("copy"), "goes");
}

#[test]
fn a_clone_that_git_cannot_read_is_not_taken_for_none() {
    let team = Team::with_bob_behind();
    team.write("bob/.git", "index", "damaged");

    team.expect("bob", "refused", "Git cannot read the clone");
}

#[test]
fn a_recorded_commit_that_is_no_id_is_not_passed_to_git() {
    let mut team = Team::with_bob_behind();
    team.runs[1].git.as_mut().unwrap().commit = "HEAD".into();

    team.expect("bob", "refused", "newer than your");
}
