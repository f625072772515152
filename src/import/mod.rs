//! Turning a kubespray inventory into one of kprov's, with a verdict on every variable.
//!
//! What each variable becomes is data, in `table/`. Nothing here writes: the result is files in memory.

pub mod ansible;
mod arguments;
mod draft;
mod inference;
mod layering;
mod outdated;
mod refused;
mod release;
mod settings;
mod shapes;
pub mod summary;
mod surprises;
mod table;
mod topology;
mod translate;
mod twins;
mod typed;
pub mod verdict;
mod writing;

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use self::ansible::Reader;
use self::ansible::scope::{World, locked};
pub use self::ansible::vault::{Vault, password_in};
use self::draft::Draft;
use self::inference::Choice;
pub use self::release::Release;
pub use self::settings::{File, Files};
use self::table::Table;
use self::topology::Topology;
use self::typed::Source;
use self::verdict::{Cause, Entry, Verdict};
use crate::diagnostic::{Diagnostic, Findings, Result};
use crate::inventory::Version;

pub const INVENTORY_FILE: &str = "inventory.toml";

pub struct Kubespray {
    source: Source,
    choice: Choice,
}

pub struct Imported {
    pub release: Release,
    /// What the release was told by.
    pub evidence: &'static str,
    pub files: Files,
    pub hosts: usize,
    pub variables: Vec<Entry>,
    draft: Draft,
    topology: Topology,
}

impl Imported {
    fn text_of(&self, draft: &Draft) -> String {
        let layers = layering::spread(&draft.hosts, &self.topology);
        writing::inventory(self.release, &draft.cluster, layers, &self.variables)
    }

    /// Takes out what `check` refuses, and reports it. `file` is the inventory, beside the other files that were
    /// written. Returns its new text, if that has changed.
    pub fn leave_out_refused(&mut self, file: &Path, findings: &mut Findings) -> Option<String> {
        let mut draft = std::mem::take(&mut self.draft);
        let losses = refused::leave_out(&mut draft, file, |draft| self.text_of(draft));
        for (origin, advice) in &losses {
            match self.variables.iter_mut().find(|entry| entry.name == *origin) {
                Some(entry) => {
                    let all = entry.advice().into_iter().chain([advice.as_str()]);
                    entry.verdict = Verdict::not_carried(crate::text::joined(all, ". Also, "));
                }
                None => {
                    findings.warn(Diagnostic::new(format!("a default of kubespray is not carried: {advice}")))
                }
            }
        }
        (!losses.is_empty()).then(|| self.text_of(&draft))
    }
}

impl Kubespray {
    pub fn read(
        path: &Path,
        extra: &[String],
        vault: Vault,
        not_secret: &[String],
        release: Option<Release>,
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
        let newest = Source::new(&World::new(reader.inventory, not_secret), &table, Release::newest()?);
        let choice = choose_release(&newest, release, findings);
        Ok(Self { source: Source::new(&newest.world, &table, choice.release), choice })
    }

    /// Each group's hosts and each host's variables. One that cannot be expanded shows the reason.
    pub fn listing(&self) -> Value {
        let Source { world, table, .. } = &self.source;
        let is_secret =
            |name: &str| name.ends_with("password") || table.row(name).is_some_and(|row| row.secret);
        let shown = |host: &str, name: &str| {
            let scope = world.scope(host);
            match scope.get(name) {
                Ok(_) if locked(&scope.trace).is_secret || is_secret(name) => crate::secret::MASK.into(),
                Ok(value) => value.unwrap_or_default(),
                Err(error) => json!({"error": ansible::jinja::reason(&error)}),
            }
        };
        let groups = world.inventory.groups.iter().map(|(name, group)| (name.clone(), json!(group.members)));
        let hosts = world.by_host.iter().map(|(host, variables)| {
            (host.clone(), variables.keys().map(|name| (name.clone(), shown(host, name))).collect::<Value>())
        });
        json!({"groups": groups.collect::<Value>(), "hosts": hosts.collect::<Value>()})
    }

    pub fn translate(&self, findings: &mut Findings) -> Result<Imported, Vec<Diagnostic>> {
        let (source, inventory) = (&self.source, &self.source.world.inventory);
        let first = topology::first_control_plane(inventory).map_err(|error| vec![error])?;
        let is_stacked = source.typed(first, "").holds("has_stacked_etcd").unwrap_or_default();
        let mut topology = Topology::of(inventory, is_stacked, findings);
        let mut draft = translate::run(source, &topology, findings);
        if !findings.errors.is_empty() {
            return Err(std::mem::take(&mut findings.errors));
        }
        let mut variables = draft.verdicts.entries(source);
        findings.warnings.extend(surprises::of_unread(source, first, &variables));
        findings.warnings.extend(self.doubt(first, &topology, &draft));
        findings.warnings.extend(surprises::of_comments(inventory));
        twins::merge(inventory, &mut topology, &mut draft, findings);
        for (origin, flag) in arguments::let_win(&mut draft) {
            let overruled =
                variables.iter_mut().filter(|entry| entry.name == origin && entry.advice().is_none());
            let reason = format!("the extra argument {flag} wins over it");
            overruled.for_each(|entry| entry.verdict = Verdict::no_effect(Cause::Unused, &reason));
        }
        variables.extend(topology.unsupported.iter().cloned());
        let Choice { release, evidence, .. } = self.choice;
        let (files, hosts) = (std::mem::take(&mut draft.files), topology.hosts.len());
        let mut imported = Imported { release, evidence, files, hosts, variables, draft, topology };
        let text = imported.text_of(&imported.draft);
        imported.files.insert(INVENTORY_FILE.into(), File { text, is_secret: false });
        Ok(imported)
    }

    /// Compares the result with those of the oldest and the newest release that also fit.
    fn doubt(&self, first: &str, topology: &Topology, chosen: &Draft) -> Option<Diagnostic> {
        let Source { world, table, .. } = &self.source;
        let (oldest, others) = self.choice.rivals.split_first()?;
        if world.scope(first).definition("kube_version").is_none() {
            let all = "cluster.kubernetes, and the defaults of other keys";
            return surprises::of_doubt(&self.choice, &[all.to_owned()].into());
        }
        let differences = |release: &Release| {
            let source = Source::new(world, table, *release);
            surprises::differences_between(
                chosen,
                &translate::run(&source, &topology.sample(), &mut Findings::default()),
            )
        };
        surprises::of_doubt(
            &self.choice,
            &[oldest].into_iter().chain(others.last()).flat_map(differences).collect(),
        )
    }
}

fn choose_release(newest: &Source, named: Option<Release>, findings: &mut Findings) -> Choice {
    let world = &newest.world;
    let first = topology::first_control_plane(&world.inventory).ok().map(|host| world.scope(host));
    let definition = first.as_ref().and_then(|scope| scope.definition("kube_version"));
    let written = definition.and_then(|_| first.as_ref()?.get("kube_version").ok()?);
    let written = written.as_ref().and_then(Value::as_str);
    let Some(release) = named else {
        let names = world.by_host.values().flat_map(|set| set.keys()).map(String::as_str).collect();
        let fallback = Choice { release: newest.release, evidence: "default", rivals: Vec::new() };
        return inference::infer(&world.inventory.folder, written, &names).unwrap_or(fallback);
    };
    let is_foreign = written.and_then(Version::parse).is_some_and(|version| !release.installs(version));
    if let Some(definition) = definition.filter(|_| is_foreign) {
        let warning =
            definition.place.error(format!("kubespray {release} does not install this kube_version"));
        findings.warn(warning.hint("see that --kubespray-version names the release that last ran"));
    }
    Choice { release, evidence: "--kubespray-version", rivals: Vec::new() }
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
