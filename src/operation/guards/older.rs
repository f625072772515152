//! An old checkout does not undo a colleague's run unasked.

use crate::diagnostic::Diagnostic;
use crate::history::lineage::{self, Candidate, Verdict};
use crate::history::store::History;
use crate::operation::{ErrorKind, Pipeline, Result};

/// A run that cannot be read may be the one that would be undone.
fn unknown(gap: &Diagnostic) -> Diagnostic {
    let remedy = gap.hint.as_deref().unwrap_or("run again");
    let error = Diagnostic::new("cannot tell whether this would undo another run")
        .caused_by(gap.in_one_line())
        .hint(format!("{remedy}, or run `kprov apply` with --allow-older"));
    gap.host.iter().fold(error, |error, host| error.on(host))
}

pub fn check(pipeline: &Pipeline, history: &History, candidate: &Candidate, only_warns: bool) -> Result<()> {
    pipeline.guard(ErrorKind::Failed, |findings| {
        let list = if only_warns { &mut findings.warnings } else { &mut findings.errors };
        list.extend(history.gaps().map(unknown));
    })?;
    let Verdict { refusal, marks } = lineage::judge(&history.runs(), candidate);
    pipeline.guard(ErrorKind::BadInput, |findings| {
        findings.warnings.extend(marks);
        let list = if only_warns { &mut findings.warnings } else { &mut findings.errors };
        list.extend(refusal);
    })
}
