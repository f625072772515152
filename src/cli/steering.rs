//! The options that `plan` and `apply` share.

use std::path::PathBuf;

use clap::Args;

use super::remote::{DrainOptions, Remote};
use super::shared::CommandResult;
use crate::addon::requested::Removals;
use crate::engine::Scope;
use crate::inventory::Inventory;
use crate::operation::apply::{self, Apply, Selection};
use crate::operation::bad_input;

#[derive(Args)]
pub struct Steering {
    #[command(flatten)]
    losses: DrainOptions,
    /// Upgrade across several minors, with a backup and verification at each
    #[arg(long, conflicts_with_all = ["tags", "skip_tags"])]
    pub multi_minor: bool,
    /// Remove these add-ons, which the inventory no longer has
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    remove_addons: Vec<String>,
    /// Delete these CRDs, namespaces, volumes or other objects that leave an add-on, each as KIND/NAME
    #[arg(long, value_delimiter = ',', value_name = "OBJECTS")]
    delete_objects: Vec<String>,
    /// Take programs, images, charts and manifests from this bundle, and download nothing
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    /// Let these hosts join again, which `remove` took out
    #[arg(long, value_delimiter = ',', value_name = "HOSTS")]
    rejoin: Vec<String>,
    /// Run only the tasks with these names or tags, and skip verification
    #[arg(long, value_delimiter = ',')]
    tags: Vec<String>,
    /// Leave out the tasks with these names or tags, and skip verification
    #[arg(long, value_delimiter = ',', value_name = "TAGS")]
    skip_tags: Vec<String>,
}

impl Steering {
    pub fn operation<'a>(&'a self, inventory: &'a Inventory, remote: &Remote) -> CommandResult<Apply<'a>> {
        self.rejoin.iter().try_for_each(|name| inventory.host(name).map(drop)).map_err(bad_input)?;
        let scope = Scope {
            does_without_control_planes: false,
            may_create_cluster: true,
            rejoining: Some(&self.rejoin),
            losses: self.losses.into(),
            bundle: apply::open_bundle(inventory, self.bundle.as_deref())?,
            ..remote.whoever_answers(inventory)?
        };
        let removals = Removals {
            remove_addons: self.remove_addons.clone(),
            delete_objects: self.delete_objects.clone(),
        };
        let selection = Selection { tags: self.tags.clone(), skip_tags: self.skip_tags.clone(), removals };
        let mut apply = Apply::new(scope, selection)?;
        apply.crosses_minors = self.multi_minor;
        Ok(apply)
    }
}
