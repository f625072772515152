//! The inventory's `registries`, in the files that CRI-O reads.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use crate::diagnostic::Result;
use crate::document::without_blanks;
use crate::facts::{Machine, Observation};
use crate::inventory::Host;
use crate::resource::Change;
use crate::secret::MASK;

pub const FILE: &str = "/etc/containers/registries.conf.d/90-kprov.conf";
pub const LOGINS: &str = "/etc/crio/kprov-logins.json";
pub const AUTHORITIES: &str = "/etc/containers/certs.d/";
const AUTHORITY: &str = "/kprov-ca.crt";
/// CRI-O tells a client certificate from a CA by its suffix.
const IDENTITY: [&str; 2] = ["/kprov-client.cert", "/kprov-client.key"];

/// Its one switch, `insecure`, allows both plain HTTP and an unchecked certificate.
pub fn mirrors(host: &Host) -> Value {
    let is_insecure =
        |server: &str| host.registry(server).is_some_and(|one| one.plain_http || one.skip_verify);
    let mirror = |url: &str| {
        let place = url.split_once("://").map_or(url, |(_, place)| place).trim_end_matches('/');
        let (server, path) = place.split_at(place.find('/').unwrap_or(place.len()));
        let path = if path == "/v2" || path.starts_with("/v2/") { &path[3..] } else { path };
        json!({"location": format!("{server}{path}"), "insecure": url.starts_with("http://") || is_insecure(server)})
    };
    let registries = host.registries.iter().map(|(name, settings)| {
        let mirrors: Vec<Value> = settings.mirrors.iter().map(|url| mirror(&url.0)).collect();
        without_blanks(json!({"location": name, "insecure": is_insecure(name), "mirror": mirrors}))
    });
    // As with containerd, a name without a registry is Docker Hub's.
    without_blanks(
        json!({"unqualified-search-registries": ["docker.io"], "registry": registries.collect::<Vec<_>>()}),
    )
}

/// Writes the CAs and logins, which are read at each pull. Says whether there are any logins.
pub fn write_trust(machine: Machine, change: &mut Change, seen: &Observation) -> Result<bool> {
    let (mut logins, mut authorities) = (Map::new(), Vec::new());
    for (name, settings) in &machine.host.registries {
        if let Some(file) = &settings.ca {
            authorities.push(format!("{AUTHORITIES}{name}{AUTHORITY}"));
            change.write(seen, &format!("{AUTHORITIES}{name}{AUTHORITY}"), &file.text, 0o644);
        }
        for (file, text) in IDENTITY.into_iter().zip(settings.identity().into_iter().flatten()) {
            authorities.push(format!("{AUTHORITIES}{name}{file}"));
            change.write_secret(seen, &format!("{AUTHORITIES}{name}{file}"), Some(text));
        }
        if let Some((username, password)) = settings.username.as_ref().zip(settings.password.as_ref()) {
            let password = if machine.survey.is_offline { MASK.into() } else { password.reveal()? };
            logins.insert(
                name.to_string(),
                json!({"auth": BASE64_STANDARD.encode(format!("{username}:{password}"))}),
            );
        }
    }
    for path in seen.files_below(AUTHORITIES).filter(|path| authorities.iter().all(|own| own != path)) {
        if path.ends_with(AUTHORITY) {
            change.remove(seen, path);
        } else if IDENTITY.iter().any(|file| path.ends_with(file)) {
            change.write_secret(seen, path, None);
        }
    }
    let has_logins = !logins.is_empty();
    change.write_secret(seen, LOGINS, has_logins.then(|| json!({"auths": logins}).to_string()).as_deref());
    Ok(has_logins)
}
