//! `plan`, and the file in which it saves one.

use std::path::Path;

use console::Style;

use super::planning::{Intent, Planned, Request, with_plan};
use super::{CommandResult, Status, arguments, bad_input, load};
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::plan::review::{self, Review};
use crate::report::progress::Progress;
use crate::report::{self, masked_json};

pub async fn run(arguments: &arguments::Plan) -> CommandResult {
    let (inventory, _) = load(&arguments.remote.local.inventory)?;
    let request = Request::new(&inventory, &arguments.remote, &arguments.steering)?;
    let progress = Progress::new(false);
    let report = async |planned: Planned| {
        progress.finish();
        let review = Review::of(planned.plan, &planned.survey.inventory.cluster.name);
        match arguments.remote.local.wants_json() {
            true => report::json_document(&review),
            false => report::to_stdout(&report::plan::text(&review, &Style::new())),
        }
        if let Some(path) = &arguments.out {
            save(&review, path).map_err(bad_input)?;
        }
        Ok(match () {
            () if !planned.unreachable.is_empty() || !planned.fleet.given_up().is_empty() => Status::Failed,
            () if arguments.exit_code && !planned.plan.is_empty() => Status::ReadTheReport,
            () => Status::Done,
        })
    };
    with_plan(&request, &progress, Intent::Look, report).await
}

fn save(review: &Review, path: &Path) -> Result<()> {
    if path.metadata().is_ok_and(|file| file.len() > 0) && read(path).is_err() {
        return Err(Diagnostic::new(format!("{} exists and is not a saved plan", path.display()))
            .hint("name another file"));
    }
    std::fs::write(path, format!("{:#}\n", masked_json(review)))
        .context(format!("cannot write {}", path.display()))
}

pub fn read(path: &Path) -> Result<Review> {
    let not_a_plan = format!("{} is not a saved plan", path.display());
    // With thousands of hosts, a plan is larger than a file that a person writes may be.
    let file = std::fs::File::open(path).context(format!("cannot read {}", path.display()))?;
    let saved: serde_json::Value =
        serde_json::from_reader(std::io::BufReader::new(file)).context(&not_a_plan)?;
    if saved["format"].as_u64() > Some(review::FORMAT.into()) {
        return Err(
            Diagnostic::new(format!("{} was saved by a newer kprov", path.display())).hint("upgrade kprov")
        );
    }
    serde_json::from_value(saved).context(not_a_plan)
}
