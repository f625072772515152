//! Mirrors and logins, as kprov's `registries`.

use indexmap::IndexSet;
use serde_json::{Value as Json, json};

use super::{entries, field, is_on};
use crate::document::{items, strings, without_blanks};
use crate::import::ansible::jinja::{Outcome, failure, from_json};
use crate::import::typed::is_blank;

fn authority(url: &str) -> &str {
    url.split_once("://").map_or(url, |(_, rest)| rest).split('/').next().unwrap_or_default()
}

fn with_scheme(url: &str) -> String {
    let url = url.trim_end_matches('/');
    if url.contains("://") { url.to_owned() } else { format!("https://{url}") }
}

/// A registry that is listed as its own mirror is only being given settings.
pub fn mirrors(list: &Json) -> Outcome<Json> {
    let mut registries = json!({});
    for registry in items(list) {
        let (prefix, mut urls) = (field(registry, "prefix")?, Vec::new());
        let server = registry["server"].as_str().map(|url| json!({"host": url, "is_server": true}));
        for mirror in items(&registry["mirrors"]).chain(&server) {
            let url = with_scheme(field(mirror, "host")?);
            let (host, is_plain) = (authority(&url).to_owned(), url.starts_with("http://"));
            let is_itself = url.ends_with(&format!("//{prefix}"))
                || prefix == "docker.io" && host == "registry-1.docker.io";
            if is_itself && is_plain {
                registries[&host]["plain_http"] = true.into();
            } else if !is_plain && is_on(&mirror["skip_verify"]) {
                registries[&host]["skip_verify"] = true.into();
            }
            for (name, value) in entries(&mirror["header"]) {
                // Any header may hold a token, and nothing tells which.
                let text = crate::text::joined(strings(value).chain(value.as_str()), ", ");
                registries[&host]["secret_headers"][name] = text.into();
            }
            match is_itself {
                false if mirror["is_server"] == true => registries[prefix]["server"] = url.into(),
                false if !urls.contains(&url) => urls.push(url),
                _ => {}
            }
        }
        registries[prefix]["mirrors"] = urls.into();
    }
    Ok(without_blanks(registries))
}

/// Whether kprov would ask a mirror at another path: it takes a path as the API's root if that has `/v2`.
/// kubespray does so with `override_path`, and for any path of a mirror that `is_inline` in config.toml.
pub fn has_other_root(list: &Json, is_inline: bool) -> bool {
    items(list).flat_map(|registry| items(&registry["mirrors"])).any(|mirror| {
        let url = with_scheme(mirror["host"].as_str().unwrap_or_default());
        let has_path = !url.ends_with(authority(&url));
        let is_root = if is_inline { has_path } else { is_on(&mirror["override_path"]) };
        !url.ends_with("/v2") && is_root != (has_path && url.contains("/v2"))
    })
}

/// The mirrors that stand in for `repository`, which is `HOST` or `HOST/PATH`. containerd applies none of a
/// registry's settings to a mirror's address, so they are taken from `registries` here.
pub fn repository_mirrors(repository: &str, registries: &Json) -> Json {
    let (host, path) = repository.trim_end_matches('/').split_once('/').unwrap_or((repository, ""));
    let settings = &registries[host.trim_end_matches('/')];
    let scheme = if settings["plain_http"] == true { "http" } else { "https" };
    let own = settings["server"].as_str().map_or(format!("{scheme}://{host}"), String::from);
    let below = |url: &str| match path {
        "" => url.trim_end_matches('/').to_owned(),
        _ if url.ends_with("/v2") || url.contains("/v2/") => format!("{url}/{path}"),
        _ => format!("{url}/v2/{path}"),
    };
    let urls: IndexSet<String> = strings(&settings["mirrors"]).chain([own.as_str()]).map(below).collect();
    urls.into_iter().collect()
}

/// In older inventories, mirrors are a map from each registry to one URL or several.
pub fn old_mirrors(map: &Json, is_insecure: bool) -> Json {
    let registry = |(prefix, urls): (&String, &Json)| {
        let urls = strings(urls).chain(urls.as_str());
        let mirrors: Json = urls.map(|url| json!({"host": url, "skip_verify": is_insecure})).collect();
        json!({"prefix": prefix, "mirrors": mirrors})
    };
    entries(map).map(registry).collect()
}

pub fn insecure(list: &Json) -> Outcome<Json> {
    Ok(strings(list).map(|url| (authority(url), json!({"skip_verify": true}))).collect())
}

pub fn logins(list: &Json) -> Outcome<Json> {
    let login = |item: &Json| {
        let text = |name: &str| (!is_blank(&item[name])).then(|| from_json(&item[name]).to_string());
        let both = text("username")
            .zip(text("password"))
            .ok_or_else(|| failure("an entry lacks its username or password"))?;
        Ok((authority(field(item, "registry")?).to_owned(), json!({"username": both.0, "password": both.1})))
    };
    items(list).map(login).collect()
}

/// CRI-O's registries, in the shape of containerd's.
pub fn crio_mirrors(list: &Json) -> Outcome<Json> {
    let mirror = |place: &Json| {
        let location = field(place, "location")?;
        let url =
            location.split_once('/').map_or(location.into(), |(host, path)| format!("{host}/v2/{path}"));
        Ok(json!({"host": url, "skip_verify": place["insecure"]}))
    };
    let registry = |registry: &Json| {
        let mirrors = items(&registry["mirrors"]).chain([registry]).map(mirror).collect::<Outcome<Json>>()?;
        Ok(
            json!({"prefix": registry["prefix"].as_str().map_or(field(registry, "location"), Ok)?, "mirrors": mirrors}),
        )
    };
    mirrors(&items(list).map(registry).collect::<Outcome<Json>>()?)
}
