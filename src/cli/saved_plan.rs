//! The file that `--out` saves and `--plan` reads.

use std::path::Path;

use crate::diagnostic::{Context, Diagnostic, Result};
use crate::plan::saved::{self, SavedPlan};
use crate::report::masked_json;

pub fn save(plan: &SavedPlan, path: &Path) -> Result<()> {
    if path.metadata().is_ok_and(|file| file.len() > 0) && read(path).is_err() {
        return Err(Diagnostic::new(format!("{} exists and is not a saved plan", path.display()))
            .hint("name another file"));
    }
    std::fs::write(path, format!("{:#}\n", masked_json(plan)))
        .context(format!("cannot write {}", path.display()))
}

pub fn read(path: &Path) -> Result<SavedPlan> {
    let not_a_plan = format!("{} is not a saved plan", path.display());
    // With thousands of hosts, a plan is larger than a file that a person writes may be.
    let file = std::fs::File::open(path).context(format!("cannot read {}", path.display()))?;
    let saved: serde_json::Value =
        serde_json::from_reader(std::io::BufReader::new(file)).context(&not_a_plan)?;
    if saved["format"].as_u64() > Some(saved::FORMAT.into()) {
        return Err(
            Diagnostic::new(format!("{} was saved by a newer kprov", path.display())).hint("upgrade kprov")
        );
    }
    serde_json::from_value(saved).context(not_a_plan)
}
