//! Day-two procedures: changes in a fixed order, asked for by a command and not by the inventory.

pub mod adopt;
pub mod archive;
pub mod remove;
pub mod renew;
pub mod reset;
pub mod restore;

use crate::facts::survey::Machine;
use crate::resource::change::Change;

pub struct Job<'a> {
    pub machine: Machine<'a>,
    pub task: &'static str,
    pub change: Change,
}

/// Stages in order. The jobs of one stage run side by side.
pub type Procedure<'a> = Vec<Vec<Job<'a>>>;
