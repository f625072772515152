//! Turning a kubespray inventory into one of kprov's, with a verdict on every variable.
//!
//! What each variable becomes is data, in `table/`. Nothing here writes: the result is files in memory.

pub mod ansible;
mod draft;
mod layering;
mod settings;
mod shapes;
mod table;
mod topology;
mod translate;
mod typed;
pub mod verdict;
mod writing;

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use self::ansible::Reader;
use self::ansible::scope::{World, locked};
pub use self::ansible::vault::{Vault, password_in};
pub use self::settings::{File, Files};
use self::table::Table;
use self::topology::Topology;
use self::verdict::Entry;
use crate::diagnostic::{Diagnostic, Findings, Result};

pub const INVENTORY_FILE: &str = "inventory.toml";

pub struct Kubespray {
    world: Arc<World>,
    table: Arc<Table>,
}

pub struct Imported {
    pub files: Files,
    pub hosts: usize,
    pub variables: Vec<Entry>,
}

impl Kubespray {
    pub fn read(
        path: &Path,
        extra: &[String],
        vault: Vault,
        not_secret: &[String],
        findings: &mut Findings,
    ) -> Result<Self> {
        let mut reader = Reader::open(path, vault)?;
        topology::add_implied_groups(&mut reader.inventory)?;
        reader.read_variable_files()?;
        for (index, argument) in extra.iter().enumerate() {
            reader.read_extra(argument, index + 1)?;
        }
        reader.inventory.check_size()?;
        findings.warnings.append(&mut reader.warnings);
        let table = Arc::new(Table::load()?);
        Ok(Self { world: World::new(reader.inventory, table.defaults(), not_secret), table })
    }

    /// Each group's hosts and each host's variables. One that cannot be expanded shows the reason.
    pub fn listing(&self) -> Value {
        let is_secret =
            |name: &str| name.ends_with("password") || self.table.row(name).is_some_and(|row| row.secret);
        let shown = |host: &str, name: &str| {
            let scope = self.world.scope(host);
            match scope.get(name) {
                Ok(_) if locked(&scope.trace).is_secret || is_secret(name) => crate::secret::MASK.into(),
                Ok(value) => value.unwrap_or_default(),
                Err(error) => json!({"error": ansible::jinja::reason(&error)}),
            }
        };
        let groups =
            self.world.inventory.groups.iter().map(|(name, group)| (name.clone(), json!(group.members)));
        let hosts = self.world.by_host.iter().map(|(host, variables)| {
            (host.clone(), variables.keys().map(|name| (name.clone(), shown(host, name))).collect::<Value>())
        });
        json!({"groups": groups.collect::<Value>(), "hosts": hosts.collect::<Value>()})
    }

    pub fn translate(&self, findings: &mut Findings) -> Result<Imported, Vec<Diagnostic>> {
        let topology = Topology::of(&self.world.inventory, findings).map_err(|error| vec![error])?;
        let mut draft = translate::run(&self.world, &self.table, &topology, findings);
        if !findings.errors.is_empty() {
            return Err(std::mem::take(&mut findings.errors));
        }
        let mut variables = draft.verdicts.entries(&self.world, &self.table);
        variables.extend(topology.unsupported.iter().cloned());
        let layers = layering::spread(&draft.hosts, &topology);
        let text = writing::inventory(&draft.cluster, layers, &variables);
        draft.files.insert(INVENTORY_FILE.into(), File { text, is_secret: false });
        Ok(Imported { files: draft.files, hosts: topology.hosts.len(), variables })
    }
}

/// Where an unknown key of an inventory is one of kubespray's variables, its hint becomes kprov's key for that.
pub fn hint_at_keys(errors: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let table = errors.iter().any(|error| error.unknown_key.is_some()).then(Table::load).and_then(Result::ok);
    let hint = |error: &Diagnostic| {
        let key = table.as_ref()?.rows.get(error.unknown_key.as_ref()?)?.key()?;
        Some(match key.strip_prefix("patch.").and_then(|rest| rest.split_once('.')) {
            Some((target, field)) => {
                format!("that is kubespray's name; set `{field}` in a patch of `{target}`")
            }
            None => crate::inventory::vocabulary::hint_at(key),
        })
    };
    errors.into_iter().map(|error| hint(&error).into_iter().fold(error, Diagnostic::hint)).collect()
}
