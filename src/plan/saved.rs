//! A saved plan: what was shown, and a digest of all that each task will write.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use aws_lc_rs::pbkdf2;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::Plan;
use super::review::{Entry, NEW_OBJECT, Review, Shown};
use crate::crypto;
use crate::diagnostic::{Diagnostic, Result};
use crate::resource::content;
use crate::text::{joined, without_timestamps};

pub const FORMAT: u32 = 2;
/// Makes it slow to guess a secret from a digest.
const ROUNDS: NonZeroU32 = NonZeroU32::MIN.saturating_add(19_999);
const MAKE_ANOTHER: &str = "make a new plan with `kprov plan --out`, or `--dry-run --out`, and review it";

#[derive(Clone, Default)]
pub struct Contents {
    /// By the task's name. They follow from secrets, so they are stored only salted.
    digests: BTreeMap<String, String>,
    /// Whether each run writes keys of its own, so that two plans of the same work differ in their diffs.
    is_drawn_afresh: bool,
}

impl Contents {
    pub fn of(plan: &Plan) -> Result<Self> {
        let mut all: BTreeMap<String, String> = BTreeMap::new();
        for (node, need) in plan.work() {
            let Some((machine, resource)) = node.work() else { continue };
            let (own, of_change) = (resource.content()?, need.change().map(content::digest));
            let so_far = all.entry(node.task.name.clone()).or_default();
            *so_far = crypto::sha256(format!("{so_far} {} {of_change:?} {own}", machine.name()));
        }
        Ok(Self { digests: all, is_drawn_afresh: false })
    }

    /// `given` is all that the tasks write and do not draw.
    pub fn drawn_afresh(plan: &Plan, given: &str) -> Self {
        let digests = plan.work().map(|(node, _)| (node.task.name.clone(), given.into())).collect();
        Self { digests, is_drawn_afresh: true }
    }

    pub fn and(mut self, later: Self) -> Self {
        later
            .digests
            .into_iter()
            .for_each(|(task, digest)| *self.digests.entry(task).or_default() += &digest);
        self
    }

    fn salted(&self, salt: &str) -> BTreeMap<String, String> {
        let stretch = |content: &str| {
            let mut digest = [0; 32];
            pbkdf2::derive(
                pbkdf2::PBKDF2_HMAC_SHA256,
                ROUNDS,
                salt.as_bytes(),
                content.as_bytes(),
                &mut digest,
            );
            hex::encode(digest)
        };
        self.digests.iter().map(|(task, content)| (task.clone(), stretch(content))).collect()
    }
}

#[derive(Serialize, Deserialize)]
pub struct SavedPlan {
    #[serde(flatten)]
    review: Review,
    /// Format 1 has neither.
    #[serde(default)]
    salt: String,
    #[serde(default)]
    digests: BTreeMap<String, String>,
}

/// Without what may differ between two plans of the same work: why a repair is needed, where pods run, the time in a
/// backup's name, a chart's random values, and keys that each run draws.
fn comparable(review: &Review, contents: &Contents) -> Review {
    let changes = review.changes.iter().flat_map(|Entry { hosts, change }| {
        let summary = without_timestamps(&change.summary);
        let mut change = Shown { summary, reasons: Vec::new(), impact: Vec::new(), ..change.clone() };
        change.warnings.iter_mut().for_each(|warning| *warning = without_timestamps(warning));
        change.diffs.retain(|diff| diff.note.as_deref() != Some(NEW_OBJECT));
        change.diffs.iter_mut().filter(|_| contents.is_drawn_afresh).for_each(|diff| diff.unified.clear());
        hosts.iter().map(move |host| (host.as_str(), change.clone()))
    });
    Review::fold(&review.cluster, changes)
}

impl SavedPlan {
    pub fn new(review: Review, contents: &Contents) -> Result<Self> {
        let salt = crypto::random_hex::<16>()?;
        Ok(Self { review: Review { format: FORMAT, ..review }, digests: contents.salted(&salt), salt })
    }

    /// Refuses unless this is what was saved.
    pub fn confirm(&self, review: &Review, contents: &Contents) -> Result<()> {
        if self.review.format < FORMAT {
            let error =
                Diagnostic::new("an older kprov saved the plan, with no digest of what it will write");
            return Err(error.hint(MAKE_ANOTHER));
        }
        let route = |review: &Review| {
            review.upgrade.as_ref().map(|upgrade| upgrade.route.clone()).unwrap_or_default()
        };
        if route(&self.review) != route(review) {
            return Err(
                Diagnostic::new("the upgrade's route is no longer that of the saved plan").hint(MAKE_ANOTHER)
            );
        }
        let (saved, now, digests) =
            (comparable(&self.review, contents), comparable(review, contents), contents.salted(&self.salt));
        let line = |entry: &Entry| format!("{}: {}\n", entry.hosts.join(", "), entry.change.summary);
        let only_in = |one: &Review, other: &Review| -> IndexSet<String> {
            let differs = |entry: &&Entry| {
                !other.changes.contains(entry)
                    || digests.get(&entry.change.task) != self.digests.get(&entry.change.task)
            };
            one.changes.iter().filter(differs).map(line).collect()
        };
        let (gone, new) = (only_in(&saved, &now), only_in(&now, &saved));
        if now.cluster == saved.cluster && gone.is_empty() && new.is_empty() {
            return Ok(());
        }
        Err(Diagnostic::new("the changes are no longer those of the saved plan")
            .quoting("saved, but no longer so", &joined(gone.difference(&new), ""))
            .quoting("needed now, but not saved", &joined(new.difference(&gone), ""))
            .quoting(
                "saved, but now with other content or another secret",
                &joined(gone.intersection(&new), ""),
            )
            .hint(MAKE_ANOTHER))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(summary: &str, content: &str) -> (Review, Contents) {
        let change = Shown { task: "demo".into(), summary: summary.into(), ..Shown::default() };
        (
            Review::fold("test", [("cp1", change)].into_iter()),
            Contents { digests: [("demo".into(), content.into())].into(), is_drawn_afresh: false },
        )
    }

    fn saved() -> SavedPlan {
        let (review, contents) = plan("install demo", "view");
        SavedPlan::new(review, &contents).unwrap()
    }

    #[test]
    fn a_change_that_reads_the_same_and_writes_something_else_is_refused() {
        let verdict = |(review, contents)| saved().confirm(&review, &contents);
        assert_eq!(verdict(plan("install demo", "view")), Ok(()));

        let error = verdict(plan("install demo", "cluster-admin")).unwrap_err();

        assert_eq!(error.quoted(), "cp1: install demo\n");
        assert!(error.excerpts[0].title.contains("other content"));
        assert!(verdict(plan("remove demo", "view")).is_err());
    }

    #[test]
    fn two_plans_of_one_secret_have_different_digests() {
        assert_ne!(saved().digests, saved().digests);
    }
}
