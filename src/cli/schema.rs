//! `schema`: what editors and the manual know of the keys.

use super::shared::{CommandResult, Status};
use crate::inventory::schema;
use crate::report::{self, keys};

#[derive(clap::Args)]
pub struct Schema {
    #[arg(value_enum, default_value = "inventory")]
    of: Subject,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Subject {
    Inventory,
    Playbook,
    /// Both, as a reference in Markdown
    Keys,
}

pub fn run(arguments: &Schema) -> CommandResult {
    report::to_stdout(&match arguments.of {
        Subject::Inventory => format!("{:#}\n", schema::inventory()),
        Subject::Playbook => format!("{:#}\n", schema::playbook()),
        Subject::Keys => keys::reference(&schema::inventory(), &schema::playbook()),
    });
    Ok(Status::Done)
}
