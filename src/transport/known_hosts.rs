//! known_hosts as OpenSSH reads it: hashed names, wildcards, ports, `@revoked` and `@cert-authority`.

use std::io::Write;
use std::path::Path;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use russh::keys::{PublicKey, parse_public_key_base64};
use wildmatch::WildMatch;

use crate::crypto;
use crate::diagnostic::{Context, Result};
use crate::inventory::ssh::STANDARD_PORT;

/// What a file says of one host.
#[derive(Debug, Default)]
pub struct Known {
    /// Each key with its `FILE:LINE`.
    pub keys: Vec<(PublicKey, String)>,
    pub revoked: Vec<PublicKey>,
    pub authorities: Vec<PublicKey>,
}

pub fn name_of(host: &str, port: u16) -> String {
    let host = host.to_lowercase();
    if port == STANDARD_PORT { host } else { format!("[{host}]:{port}") }
}

fn hashed(salt: &[u8], name: &str) -> String {
    let hash = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), name.as_bytes());
    format!("|1|{}|{}", BASE64_STANDARD.encode(salt), BASE64_STANDARD.encode(hash))
}

fn matches(patterns: &str, name: &str) -> bool {
    if let Some((salt, _)) = patterns.strip_prefix("|1|").and_then(|rest| rest.split_once('|')) {
        return hashed(&BASE64_STANDARD.decode(salt).unwrap_or_default(), name) == patterns;
    }
    let fits = |pattern: &str| WildMatch::new_case_insensitive(pattern).matches(name);
    patterns.split(',').any(fits)
        && !patterns.split(',').filter_map(|pattern| pattern.strip_prefix('!')).any(fits)
}

impl Known {
    pub fn add_from(&mut self, path: &Path, name: &str) -> Result<()> {
        let bytes = match std::fs::read(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(()),
            read => read.context(format!("cannot read {}", path.display()))?,
        };
        self.add_text(&String::from_utf8_lossy(&bytes), &path.display().to_string(), name);
        Ok(())
    }

    pub fn add_text(&mut self, text: &str, file: &str, name: &str) {
        for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["@revoked", patterns, _, key, ..] if matches(patterns, name) => {
                    self.revoked.extend(parse_public_key_base64(key));
                }
                ["@cert-authority", patterns, _, key, ..] if matches(patterns, name) => {
                    self.authorities.extend(parse_public_key_base64(key));
                }
                [patterns, _, key, ..] if !patterns.starts_with(['#', '@']) && matches(patterns, name) => {
                    self.keys.extend(
                        parse_public_key_base64(key).map(|key| (key, format!("{file}:{}", index + 1))),
                    );
                }
                _ => {}
            }
        }
    }
}

pub fn learn(path: &Path, name: &str, hashes: bool, key: &PublicKey) -> Result<()> {
    let name = if hashes { hashed(&crypto::random_bytes::<20>()?, name) } else { name.into() };
    let line = format!("{name} {}\n", key.to_openssh().context("cannot encode the host key")?);
    let append = || {
        path.parent().map(std::fs::create_dir_all).transpose()?;
        let is_open_ended =
            std::fs::read(path).is_ok_and(|old| old.last().is_some_and(|byte| *byte != b'\n'));
        let mut file = std::fs::OpenOptions::new().create(true).append(true).open(path)?;
        file.write_all([if is_open_ended { "\n" } else { "" }, &line].concat().as_bytes())
    };
    append().context(format!("cannot add the host key to {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";

    fn known(patterns: &str, host: &str, port: u16) -> Known {
        let mut known = Known::default();
        known.add_text(&format!("# a comment\r\n{patterns}\t {KEY}\r\n"), "file", &name_of(host, port));
        known
    }

    #[test]
    fn a_wildcard_covers_all_but_the_negated_host() {
        assert_eq!(known("*.example.com,!db.*", "W1.example.com", 22).keys[0].1, "file:2");
        assert!(known("*.example.com,!db.*", "db.example.com", 22).keys.is_empty());
    }

    #[test]
    fn another_port_is_another_host() {
        assert!(known("w1", "w1", 2222).keys.is_empty());
        assert_eq!(known("[w1]:2222", "w1", 2222).keys.len(), 1);
    }

    #[test]
    fn a_revoked_key_is_not_a_known_one() {
        let known = known("@revoked *", "w1", 22);

        assert_eq!((known.keys.len(), known.revoked.len()), (0, 1));
    }
}
