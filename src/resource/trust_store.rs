//! The operator's CAs in the host's trust store. Each family keeps that elsewhere, so kprov has one file of its own,
//! and a script takes the CAs from there.

use std::time::Duration;

use indexmap::IndexSet;

use super::{Change, Need, Resource};
use crate::diagnostic::{Diagnostic, Findings, Result};
use crate::facts::key_pair::{blocks, to_pem};
use crate::facts::{Machine, Observation, Probe, paths};
use crate::inventory::local::LocalFile;
use crate::shell::Script;

const FILE: &str = "/etc/kubernetes/kprov/trusted-cas.pem";
const NOTE: &str = "trust-store";
const INSTALLED: &str = "installed CAs";

/// `None` unless the file holds certificates and nothing else. A key beside them would become readable to all.
fn certificates(file: &LocalFile) -> Option<Vec<String>> {
    let read = blocks(file.text.as_bytes())
        .into_iter()
        .map(|block| block.parse_x509().ok().and(to_pem(&block.contents)));
    read.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
}

pub fn check(machine: Machine, findings: &mut Findings) {
    for file in machine.host.trusted_cas.iter().filter(|file| certificates(file).is_none()) {
        let error = Diagnostic::new(format!(
            "{} must hold certificates in PEM, and nothing else",
            file.path.display()
        ));
        let at = machine.inventory.locate_setting(machine.host, &["trusted_cas"]);
        findings.error(error.at(at).hint("give only the CA's certificate, without its key"));
    }
}

#[derive(Default)]
pub struct TrustStore {
    pem: String,
    /// The runtime, if it has read the store already. It does so only once.
    reader: Option<&'static str>,
}

impl TrustStore {
    pub fn new(machine: Machine) -> Self {
        let all: IndexSet<String> =
            machine.host.trusted_cas.iter().filter_map(certificates).flatten().collect();
        let runtime = machine.runtime().map(|runtime| runtime.name());
        Self {
            pem: all.into_iter().collect(),
            reader: runtime.filter(|name| machine.facts.units.contains(*name)),
        }
    }
}

impl Resource for TrustStore {
    fn probe(&self) -> Probe {
        let probe = Probe::paths([FILE]).path(paths::pending(NOTE));
        if self.pem.is_empty() {
            probe
        } else {
            probe.command(INSTALLED, sh!("trust_store").then("installed"))
        }
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let mut change = Change::new("set the CAs that the host trusts");
        let is_edited = match self.pem.is_empty() {
            true => change.remove(seen, FILE),
            false => change.write(seen, FILE, &self.pem, 0o644),
        };
        let has_drifted = seen.has_asked(INSTALLED) && seen.printed(INSTALLED)?.trim() != self.pem.trim();
        if is_edited || has_drifted || seen.has(&paths::pending(NOTE)) {
            self.reader.into_iter().chain([NOTE]).for_each(|name| change.mark_pending(name));
            let install = sh!("trust_store").then(Script::new("install_cas").arg(FILE));
            change.long("updating the trust store", Duration::from_secs(300), install);
            change.then(Script::new("rm -f").arg(paths::pending(NOTE)));
        }
        Ok(change.into())
    }
}
