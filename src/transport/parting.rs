//! A root shell that outlives its session, for the last word of a command. It saves logging in again.

use std::rc::Rc;
use std::time::Duration;

use super::channel::lost;
use super::connect::Connector;
use super::dial::Connection;
use super::root_shell::{Batch, RootShell};
use crate::diagnostic::Result;
use crate::shell::{Output, Script};

pub struct PartingShell {
    pub(super) shell: RootShell,
    /// The connector holds the connections to bastions.
    pub(super) _way: (Rc<Connector>, Vec<Rc<Connection>>),
}

impl PartingShell {
    pub async fn run(mut self, script: &Script, deadline: Duration) -> Result<Output> {
        self.shell.run(Batch::new(&[script], deadline)?).await?.pop().ok_or_else(lost)
    }
}
