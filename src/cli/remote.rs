//! The options that several commands share.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};

use super::shared::CommandResult;
use crate::engine::Scope;
use crate::facts::survey::Losses;
use crate::inventory::Inventory;
use crate::inventory::select::select;
use crate::operation::bad_input;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Output {
    Text,
    Json,
    Markdown,
    Prometheus,
}

impl Output {
    /// Takes text, JSON, and the one more format that a command may have.
    pub fn parser(own: Option<Self>) -> impl TypedValueParser<Value = Self> {
        let formats = [Self::Text, Self::Json].into_iter().chain(own);
        let names = formats.filter_map(|format| format.to_possible_value());
        PossibleValuesParser::new(names).try_map(|name| Self::from_str(&name, false))
    }
}

#[derive(Clone, Args)]
pub struct Local {
    pub inventory: PathBuf,
    #[arg(long, value_parser = Output::parser(None), default_value = "text")]
    pub output: Output,
}

impl Local {
    pub fn wants_json(&self) -> bool {
        self.output == Output::Json
    }
}

#[derive(Clone, Args)]
pub struct Remote {
    #[command(flatten)]
    pub local: Local,
    /// Names, roles, groups or globs, joined by commas; `!` leaves out
    #[arg(long, value_name = "HOSTS")]
    pub limit: Vec<String>,
    /// How many hosts to work on at once
    #[arg(long, value_name = "N", default_value = "50")]
    pub parallel: NonZeroUsize,
    /// Trust and record the key of a host that is not in known_hosts yet
    #[arg(long)]
    pub accept_new_host_keys: bool,
    /// Read this in place of ~/.ssh/config, as `ssh -F` does; `none` reads no file
    #[arg(long, value_name = "FILE", value_parser = config_file)]
    pub ssh_config: Option<PathBuf>,
    #[command(flatten)]
    pub timing: super::timing::Timing,
}

fn config_file(path: &str) -> std::io::Result<PathBuf> {
    if path == "none" { Ok(path.into()) } else { std::fs::metadata(path).map(|_| path.into()) }
}

impl Remote {
    /// The hosts of `--limit`, as far as they answer and have not been removed.
    pub fn whoever_answers<'a>(&self, inventory: &'a Inventory) -> CommandResult<Scope<'a>> {
        let selected = select(inventory, &self.limit).map_err(bad_input)?;
        Ok(Scope { selected, does_without_control_planes: true, ..Scope::of(inventory) })
    }
}

#[derive(Clone, Copy, Args)]
pub struct DrainOptions {
    /// Let a drain delete pods that no controller would make again
    #[arg(long)]
    delete_unmanaged_pods: bool,
    /// Let a drain delete pods' emptyDir data
    #[arg(long)]
    delete_local_data: bool,
}

impl From<DrainOptions> for Losses {
    fn from(DrainOptions { delete_unmanaged_pods, delete_local_data }: DrainOptions) -> Self {
        Self { delete_unmanaged_pods, delete_local_data }
    }
}
