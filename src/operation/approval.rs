//! How an operation comes by its consent: the question, `--yes`, or a saved plan.

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use super::history::Journal;
use super::{Result, bad_input};
use crate::diagnostic::Diagnostic;
use crate::engine::{Event, Stop};
use crate::plan::Plan;
use crate::plan::consent::Consent;
use crate::plan::edits::Edits;
use crate::plan::review::Review;
use crate::plan::saved::{Contents, SavedPlan};

/// Whoever runs the command.
pub trait Operator {
    fn tell(&self, event: Event);

    /// The record of the whole command, which may run several operations.
    fn journal(&self) -> Rc<Journal>;

    fn answer(&self) -> Answer<'_>;

    /// Shows the changes, and fails unless the operator agrees.
    fn confirm<'a>(&'a self, review: &'a Review) -> LocalBoxFuture<'a, Result<()>>;

    /// Asks whether the host may begin, while other work goes on.
    fn confirm_host<'a>(&'a self, host: &str) -> LocalBoxFuture<'a, bool>;

    /// Requests `stop` when the operator wants the run to end, and resolves when they will wait no longer.
    fn interruption<'a>(&'a self, stop: &'a Stop) -> LocalBoxFuture<'a, Diagnostic>;
}

/// What the operator has said ahead of the question.
#[derive(Clone, Copy)]
pub enum Answer<'a> {
    None,
    Yes,
    /// Yes, if the command's first operation and what it shows of the later ones are those of this plan.
    Saved(&'a SavedPlan),
    /// The command ends where it would ask.
    DryRun,
}

/// When an operation asks.
#[derive(Clone, Copy)]
pub enum Approval<'a> {
    /// It asks if live members would change.
    IfLive,
    /// Likewise, for a plan that says which tasks may yet find something to do.
    IfLiveForAllTasks,
    /// The changes must be those of this plan.
    Saved(&'a SavedPlan),
    Always,
    /// It is one stop of a route that was shown and agreed to as a whole.
    OfRoute,
    /// The operation before it has shown this one and asked. That covers no edit of the inventory.
    GivenEarlier,
}

impl Approval<'_> {
    pub(super) fn edits(self) -> Edits {
        if matches!(self, Self::GivenEarlier) { Edits::Pending } else { Edits::Made }
    }

    /// `review` has the later operations too, and `contents` all that they write.
    pub(super) async fn obtain(
        self,
        operator: &dyn Operator,
        is_first: bool,
        plan: &Plan<'_>,
        review: impl AsyncFnOnce() -> Result<Review>,
        contents: impl FnOnce() -> Result<Contents>,
    ) -> Result<Consent> {
        let answer = operator.answer();
        let agreed = if matches!(self, Self::Always | Self::IfLiveForAllTasks) {
            Consent::AllTasks
        } else {
            Consent::Shown
        };
        let saved = match (self, answer) {
            (Self::GivenEarlier | Self::OfRoute, _) => return Ok(Consent::AllTasks),
            (Self::Saved(saved), _) => Some(saved),
            (_, Answer::Saved(saved)) if is_first => Some(saved),
            // The saved plan has listed this operation, as one whose details are known only later.
            (Self::Always, Answer::Saved(_)) => return Ok(agreed),
            _ => None,
        };
        if let Some(saved) = saved {
            return saved.confirm(&review().await?, &contents()?).map(|()| agreed).map_err(bad_input);
        }
        let asks = matches!(self, Self::Always) || plan.changes_live_members();
        if asks && let Some(review) = Some(review().await?).filter(|review| !review.changes.is_empty()) {
            operator.confirm(&review).await?;
        }
        Ok(match answer {
            Answer::Yes => Consent::AllTasks,
            _ if asks => agreed,
            _ => Consent::Shown,
        })
    }
}
