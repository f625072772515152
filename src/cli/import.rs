//! `import`.

use super::{Ending, bad_input};
use crate::diagnostic::Diagnostic;

#[derive(clap::Subcommand)]
pub enum Import {
    /// Translate a kubespray inventory, and report on every variable that it sets
    Kubespray,
}

impl Import {
    pub fn wants_json(&self) -> bool {
        false
    }
}

pub fn run(_: &Import) -> Ending {
    Err(bad_input(Diagnostic::new("kprov cannot import yet")))
}
