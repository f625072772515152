//! What the commands do to hosts. Each that changes one is an `Operation`, and goes through the one `Pipeline`.
//!
//! docs/safety.md states the rules that the pipeline enforces.

pub mod adopt;
pub mod apply;
mod approval;
pub mod backup;
mod common_tasks;
pub mod defrag;
pub mod doctor;
pub mod exec;
pub mod guards;
pub mod history;
pub mod keys;
pub mod kubeconfig;
mod pipeline;
pub mod remove;
pub mod renew;
pub mod reset;
pub mod restore;
pub mod rotate_ca;
pub mod run;
pub mod status;
pub mod upgrade_check;
pub mod user_data;
pub mod verify;

pub use self::approval::{Answer, Approval, Operator};
pub use self::pipeline::{FollowUp, Operation, Pipeline, Preview, Report, Start};
use crate::diagnostic::Diagnostic;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Failed,
    /// The command or the inventory is wrong, and nothing has been touched.
    BadInput,
}

#[derive(Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub diagnostics: Vec<Diagnostic>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<Diagnostic> for Error {
    fn from(error: Diagnostic) -> Self {
        Self { kind: ErrorKind::Failed, diagnostics: vec![error] }
    }
}

pub fn bad_input(error: Diagnostic) -> Error {
    Error { kind: ErrorKind::BadInput, diagnostics: vec![error] }
}

pub fn unless_errors(diagnostics: Vec<Diagnostic>, kind: ErrorKind) -> Result<()> {
    if diagnostics.is_empty() { Ok(()) } else { Err(Error { kind, diagnostics }) }
}
