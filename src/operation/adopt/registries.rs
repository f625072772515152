//! Making the inventory give each containerd the registries that it has.
//!
//! A hosts.toml becomes kprov's only if the inventory gives one that means the same. Any other stays as it is.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{LiveCluster, LiveHost, Offer};
use crate::diagnostic::{Diagnostic, Result};
use crate::document::{items, leaves};
use crate::facts::probe::parse_files;
use crate::facts::{Observation, Probe};
use crate::inventory::Host;
use crate::inventory::host::ContainerRuntime;
use crate::inventory::values::Registry;
use crate::resource::containerd::hosts_file::meaning;
use crate::resource::containerd::layout::Layout;
use crate::resource::containerd::{DUMP, REGISTRIES, config, registry_files};
use crate::resource::{Change, OWNED_HEADER};
use crate::shell::Script;

const NAMED: &str = "files that registries name";
/// A reset then deletes the file. Put back, it would stand in the way of the next install.
const OWN: &str = r#"grep -sqxF -e "$path" "$state/owned" || printf '%s\n' "$path" >>"$state/owned""#;
const ROUTE_KEYS: [&str; 3] = ["server", "mirrors", "plain_http"];
const CONNECTION_KEYS: [&str; 6] =
    ["ca", "skip_verify", "client_cert", "client_key", "headers", "secret_headers"];

pub fn probe() -> Probe {
    Probe::paths([REGISTRIES]).command(NAMED, sh!("registry_files").with("folder", REGISTRIES))
}

fn path_of(registry: &str) -> String {
    format!("{REGISTRIES}{registry}/hosts.toml")
}

fn with_files(host: &LiveHost) -> impl Iterator<Item = &str> {
    host.seen.files_below(REGISTRIES).filter_map(|path| path[REGISTRIES.len()..].strip_suffix("/hosts.toml"))
}

fn live_meaning(host: &LiveHost, registry: &str) -> Result<Value> {
    let mut files = parse_files(host.seen.outputs.get(NAMED).map_or(&[], |output| &output.stdout))?;
    files.extend(host.seen.files.clone());
    Ok(meaning(registry, &path_of(registry), &Observation { files, ..Observation::default() }))
}

fn is_as_meant(host: &LiveHost, listed: &Host, registry: &str) -> Result<bool> {
    Ok(live_meaning(host, registry)? == meaning(registry, &path_of(registry), &registry_files(listed)?))
}

/// Mirrors in config.toml itself are carried over into files by containerd's own task.
fn has_inline_mirrors(host: &LiveHost, registry: &str) -> bool {
    let config = host.seen.printed(DUMP).and_then(|dump| config::parse(&dump, DUMP)).unwrap_or_default();
    leaves::get(&config, &Layout::of(&config).registry("mirrors"))
        .is_some_and(|all| all[registry].is_object())
}

struct Registries<'a> {
    offer: &'a mut Offer,
    nodes: Vec<&'a LiveHost>,
}

impl Registries<'_> {
    fn is_as_meant(&self, registry: &str) -> Result<bool> {
        let inventory = self.offer.inventory()?;
        self.nodes
            .iter()
            .try_fold(true, |all, host| Ok(all && is_as_meant(host, inventory.host(&host.name)?, registry)?))
    }

    fn set(&mut self, registry: &str, key: &str, value: impl Fn(&LiveHost) -> Result<Value>) -> Result<()> {
        let values = self.nodes.iter().map(|host| Ok((host.name.as_str(), value(host)?)));
        self.offer.set_path_for_hosts(&["registries", registry, key], &values.collect::<Result<Vec<_>>>()?)
    }

    fn follow(&mut self, registry: &str) -> Result<()> {
        let mirrors = |host: &LiveHost| Ok::<_, Diagnostic>(live_meaning(host, registry)?["mirrors"].take());
        self.set(registry, "plain_http", |_| Ok(Value::Null))?;
        self.set(registry, "server", |host| Ok(live_meaning(host, registry)?["server"].take()))?;
        self.set(registry, "mirrors", |host| {
            let urls: Vec<Value> = items(&mirrors(host)?).map(|mirror| mirror["url"].clone()).collect();
            Ok(if urls.is_empty() { Value::Null } else { urls.into() })
        })?;
        let unverified = |host: &LiveHost| -> Result<BTreeSet<String>> {
            let live = live_meaning(host, registry)?;
            let authority = |one: &Value| Some(one["url"].as_str()?.split('/').nth(2)?.to_owned());
            let mirrors =
                items(&live["mirrors"]).filter(|one| one["skip_verify"] == true).filter_map(authority);
            Ok(mirrors.chain((live["own"]["skip_verify"] == true).then(|| registry.into())).collect())
        };
        let each = self.nodes.iter().map(|host| unverified(host)).collect::<Result<Vec<_>>>()?;
        for server in each.into_iter().flatten().collect::<BTreeSet<_>>() {
            self.set(&server, "skip_verify", |host| {
                Ok(json!(unverified(host)?.contains(&server).then_some(true)))
            })?;
        }
        Ok(())
    }

    fn leave_alone(&mut self, registry: &str) -> Result<()> {
        for key in ROUTE_KEYS.into_iter().chain(CONNECTION_KEYS) {
            self.set(registry, key, |_| Ok(Value::Null))?;
        }
        let warning = format!(
            "{} has settings that the inventory does not give, so new hosts will lack it",
            path_of(registry)
        );
        self.offer.warnings.push(Diagnostic::new(warning).hint(format!(
            "it stays as it is; write its settings under registries.{registry:?} and delete it, or copy it with a hook"
        )));
        Ok(())
    }
}

pub fn settings(offer: &mut Offer, live: &LiveCluster) -> Result<()> {
    if live.nodes().any(|(host, node)| host.runtime(node) != Ok(ContainerRuntime::Containerd)) {
        return Ok(());
    }
    let (inventory, nodes): (_, Vec<&LiveHost>) =
        (offer.inventory()?, live.nodes().map(|(host, _)| host).collect());
    let present: BTreeSet<&str> = nodes.iter().flat_map(|host| with_files(host)).collect();
    let listed = inventory.hosts.values().flat_map(|host| host.registries.keys()).map(|name| &**name);
    let mut names: BTreeSet<&str> = listed.chain(present.iter().copied()).collect();
    names.retain(|name| {
        Registry::try_from((*name).to_owned()).is_ok()
            && !nodes.iter().any(|host| has_inline_mirrors(host, name))
    });
    let mut registries = Registries { offer, nodes: nodes.clone() };
    for name in &names {
        let has_only_plain_keys = inventory
            .hosts
            .values()
            .all(|host| host.registry(name).is_none_or(|one| one.mirrors.is_empty() && one.server.is_none()));
        // Such keys may be for a mirror, or for a server of charts.
        if (present.contains(name) || !has_only_plain_keys) && !registries.is_as_meant(name)? {
            registries.follow(name)?;
        }
    }
    // Dropping one's keys also changes those that have it as a mirror.
    names.retain(|name| nodes.iter().any(|host| live_meaning(host, name).is_ok_and(|live| !live.is_null())));
    while let Some(name) = names.iter().copied().find(|name| registries.is_as_meant(name) != Ok(true)) {
        names.remove(name);
        registries.leave_alone(name)?;
    }
    Ok(())
}

/// Marks the files that the inventory gives as kprov's, which replaces only a file of its own.
pub fn take_over(host: &LiveHost, listed: &Host, change: &mut Change) -> Result<()> {
    for registry in with_files(host) {
        let (path, text) = (path_of(registry), host.seen.text(&path_of(registry)));
        let is_given = !live_meaning(host, registry)?.is_null() && is_as_meant(host, listed, registry)?;
        if is_given && !text.starts_with(OWNED_HEADER) {
            change.then(Script::new(OWN).with("path", &path));
            change.write_private(
                &host.seen,
                &path,
                Some(&format!("{OWNED_HEADER}{text}")),
                text.contains("header"),
            );
        }
    }
    Ok(())
}
