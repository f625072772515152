//! A service or timer that exists only while a setting asks for it.

use std::time::Duration;

use super::unit::Unit;
use super::{Cause, Change, Need, Resource};
use crate::diagnostic::Result;
use crate::facts::{Observation, Probe};
use crate::shell::Script;

pub struct Optional {
    /// Such as "the backup timer".
    pub what: &'static str,
    /// Its first file tells whether it is installed.
    pub unit: Unit,
    pub is_wanted: bool,
    pub health: Script,
    /// Whether its files change only because hosts come and go.
    pub follows_membership: bool,
}

impl Optional {
    fn is_installed(&self, seen: &Observation) -> bool {
        self.unit.files.first().is_some_and(|(path, _)| seen.has(path))
    }
}

impl Resource for Optional {
    fn probe(&self) -> Probe {
        if self.is_wanted {
            self.unit.probe()
        } else {
            Probe::paths(self.unit.files.iter().map(|(path, _)| path))
        }
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let mut change =
            Change::new(format!("{} {}", if self.is_wanted { "set up" } else { "remove" }, self.what));
        if self.is_wanted {
            let changed = self.unit.write_files(&mut change, seen);
            self.unit.enable(&mut change, seen);
            if changed || self.unit.is_due(seen) {
                self.unit.restart(&mut change, seen, Duration::from_secs(60), self.health.clone());
            }
            change.cause = Cause::routine_if(self.follows_membership && self.is_installed(seen));
        } else if self.is_installed(seen) {
            change.then(Script::new("systemctl -q disable --now").arg(self.unit.name));
            for (path, _) in self.unit.files.iter().rev() {
                change.remove(seen, path);
            }
            change.then(Script::new("systemctl daemon-reload"));
        }
        Ok(change.into())
    }
}
