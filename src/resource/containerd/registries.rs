//! Registries and their mirrors, as hosts.toml files. Logins have no place there, and stand in config.toml.
//!
//! containerd's CRI plugin does not load if `config_path` stands beside the
//! older inline mirrors, so those are carried over into files too.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::config::FILE;
use super::layout::Layout;
use crate::diagnostic::{Diagnostic, Result};
use crate::document::{leaves, strings};
use crate::facts::Observation;
use crate::inventory::Host;
use crate::inventory::values::Registry;
use crate::resource::{Change, OWNED_HEADER};

/// One folder only: from 2.1 a list of them is taken for one path, and the mirrors are ignored.
pub const FOLDER: &str = "/etc/containerd/certs.d/";

pub type Mirrors = IndexMap<String, IndexSet<String>>;

const CA: &str = "kprov-ca.crt";
const IDENTITY: [&str; 2] = ["kprov-client.crt", "kprov-client.key"];

fn file_path(server: &str, name: &str) -> String {
    format!("{FOLDER}{server}/{name}")
}

/// How to speak to one server.
fn connection_lines(host: &Host, server: &str, reveals: bool) -> Result<String> {
    let Some(settings) = host.registry(server) else { return Ok(String::new()) };
    let headers: toml::Table =
        settings.all_headers(reveals)?.into_iter().map(|(name, text)| (name.into(), text.into())).collect();
    let keys: [(&str, Option<toml::Value>); 4] = [
        ("ca", settings.ca.as_ref().map(|_| file_path(server, CA).into())),
        ("skip_verify", settings.skip_verify.then(|| true.into())),
        (
            "client",
            settings.identity().map(|_| vec![IDENTITY.map(|name| file_path(server, name)).to_vec()].into()),
        ),
        ("header", settings.has_headers().then(|| headers.into())),
    ];
    Ok(keys.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", value?))).collect())
}

/// Points `config` at the folder, and returns the mirrors that belong in it.
pub fn take_over(config: &mut Value, host: &Host, reveals: bool) -> Result<Mirrors> {
    let layout = Layout::of(config);
    let folder = FOLDER.trim_end_matches('/');
    let mut mirrors = Mirrors::new();
    for (registry, settings) in &host.registries {
        if !settings.mirrors.is_empty()
            || settings.plain_http
            || settings.server.is_some()
            || !connection_lines(host, registry, false)?.is_empty()
        {
            mirrors.insert(registry.to_string(), settings.mirrors.iter().map(|url| url.0.clone()).collect());
        }
        if let Some((username, password)) = settings.username.as_ref().zip(settings.password.as_ref()) {
            let server = if &**registry == "docker.io" { "registry-1.docker.io" } else { registry };
            let password = if reveals { password.reveal()? } else { crate::secret::MASK.into() };
            let path = [layout.registry("configs"), vec![server.into(), "auth".into()]].concat();
            leaves::set(config, &path, serde_json::json!({"username": username, "password": password}));
        }
    }
    let registry = |key| leaves::get(config, &layout.registry(key)).unwrap_or(&Value::Null);
    let their_folder = registry("config_path")
        .as_str()
        .filter(|set| !set.is_empty() && !set.split(':').any(|one| one == folder));
    let has_inline_tls =
        leaves::of(registry("configs")).keys().any(|path| path.get(1).is_some_and(|key| key == "tls"));
    let clash = their_folder
        .map(|set| format!("registry.config_path = {set:?}"))
        .or(has_inline_tls.then(|| "registry.configs with tls".into()));
    match clash {
        Some(_) if mirrors.is_empty() => return Ok(mirrors),
        Some(clash) => {
            return Err(Diagnostic::new(format!(
                "{clash} in {FILE} cannot stand beside the inventory's mirrors"
            ))
            .hint(format!("move those settings to hosts.toml files below {folder}")));
        }
        None => {}
    }
    for (name, mirror) in registry("mirrors").as_object().into_iter().flatten() {
        let name = Registry::try_from(name.replace('*', "_default")).map_err(|_| {
            Diagnostic::new(format!("{FILE} has mirrors for {name:?}, which is no registry"))
                .hint("remove them")
        })?;
        mirrors.entry(name.to_string()).or_default().extend(strings(&mirror["endpoint"]).map(String::from));
    }
    leaves::remove(config, &layout.registry("mirrors"));
    leaves::set(config, &layout.registry("config_path"), folder.into());
    Ok(mirrors)
}

/// containerd reads these at each pull, so they call for no restart.
pub fn write_files(
    host: &Host,
    mirrors: &Mirrors,
    reveals: bool,
    change: &mut Change,
    seen: &Observation,
) -> Result<()> {
    let path_of = |registry: &str| format!("{FOLDER}{registry}/hosts.toml");
    let is_ours = |path: &str| seen.text(path).starts_with(OWNED_HEADER);
    for (registry, urls) in mirrors {
        let path = path_of(registry);
        if !is_ours(&path) && !super::hosts_file::meaning(registry, &path, seen).is_null() {
            return Err(Diagnostic::new(format!(
                "{path} is somebody else's, and the mirrors for {registry} belong in it"
            ))
            .hint("move its mirrors, headers and client certificate into the inventory's `registries` and delete it, or keep it and drop this registry from the inventory"));
        }
        let tables = urls.iter().map(|url| {
            // Inline endpoints took a path as the API's root; here that has to be said.
            let has_path = url.trim_end_matches('/').matches('/').count() > 2;
            let is_root = if has_path && url.contains("/v2") { "override_path = true\n" } else { "" };
            Ok(format!(
                "\n[host.{}]\ncapabilities = [\"pull\", \"resolve\"]\n{is_root}{}",
                toml::Value::from(url.as_str()),
                connection_lines(host, url.split('/').nth(2).unwrap_or_default(), reveals)?
            ))
        });
        let server = host.registry(registry).and_then(|settings| {
            let plain = settings.plain_http.then(|| format!("http://{registry}"));
            settings.server.as_ref().map(|url| url.0.clone()).or(plain)
        });
        let server = server.map(|url| format!("server = {}\n", toml::Value::from(url))).unwrap_or_default();
        let (own, tables) = (connection_lines(host, registry, reveals)?, tables.collect::<Result<String>>()?);
        write_hiding_headers(change, seen, &path, Some(&format!("{OWNED_HEADER}{server}{own}{tables}")));
    }
    let mut kept: IndexSet<String> = mirrors.keys().map(|registry| path_of(registry)).collect();
    for (name, settings) in &host.registries {
        if let Some(file) = &settings.ca {
            change.write(seen, &file_path(name, CA), format!("{OWNED_HEADER}{}", file.text), 0o644);
            kept.insert(file_path(name, CA));
        }
        for (file, text) in IDENTITY.into_iter().zip(settings.identity().into_iter().flatten()) {
            change.write_secret(seen, &file_path(name, file), Some(&format!("{OWNED_HEADER}{text}")));
            kept.insert(file_path(name, file));
        }
    }
    for path in seen.files_below(FOLDER).filter(|path| is_ours(path) && !kept.contains(*path)) {
        match path.ends_with(".key") {
            true => drop(change.write_secret(seen, path, None)),
            false => write_hiding_headers(change, seen, path, None),
        }
    }
    Ok(())
}

/// The files that the inventory alone gives the host.
pub fn files(host: &Host) -> Result<Observation> {
    let (mirrors, mut change) = (take_over(&mut serde_json::json!({}), host, true)?, Change::default());
    write_files(host, &mirrors, true, &mut change, &Observation::default())?;
    let files = change.edits().filter_map(|edit| Some((edit.path.clone(), edit.after.clone()?))).collect();
    Ok(Observation { files, ..Observation::default() })
}

/// A header that the file had may have been a secret, which the inventory no longer tells.
fn write_hiding_headers(change: &mut Change, seen: &Observation, path: &str, text: Option<&str>) {
    let has_headers = [&seen.text(path), text.unwrap_or_default()]
        .iter()
        .any(|text| text.contains("\nheader = ") || text.contains(".header]"));
    change.write_private(seen, path, text, has_headers);
}
