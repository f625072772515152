//! `certs renew`.

use super::guards::{self, Rules};
use super::{Approval, Operation, Pipeline, Result};
use crate::engine::fleet::Fleet;
use crate::engine::{Scope, Surveyed};
use crate::inventory::Inventory;
use crate::lifecycle::renew;
use crate::playbook::Task;

pub struct Renew<'a> {
    pub inventory: &'a Inventory,
    pub scope: Scope<'a>,
}

impl Operation for Renew<'_> {
    fn inventory(&self) -> &Inventory {
        self.inventory
    }

    fn scope(&self) -> Scope<'_> {
        self.scope.clone()
    }

    fn rules(&self) -> Rules {
        Rules::default()
    }

    fn approval(&self) -> Approval<'_> {
        Approval::Always
    }

    async fn tasks(&self, _: &Pipeline<'_>, _: &Fleet<'_>, surveyed: &Surveyed<'_>) -> Result<Vec<Task>> {
        guards::require_cluster(surveyed)?;
        Ok(renew::tasks())
    }
}
