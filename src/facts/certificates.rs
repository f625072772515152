//! When a host's certificates expire, read from its files. No API is needed.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use crate::shell::Script;

pub const KUBELET_CLIENT: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";
pub const WARNING_DAYS: i64 = 30;

#[derive(Clone, Debug, Serialize)]
pub struct Certificate {
    pub path: String,
    pub expires: String,
    /// By the host's own clock; negative once it has expired.
    pub days_left: i64,
    pub is_ca: bool,
    #[serde(skip)]
    pub common_name: String,
    #[serde(skip)]
    pub serial: String,
}

impl Certificate {
    pub fn has_expired(&self) -> bool {
        self.days_left < 0
    }

    pub fn name(&self) -> &str {
        let short = self.path.trim_start_matches("/etc/kubernetes/").trim_start_matches("pki/");
        if self.path == KUBELET_CLIENT { "kubelet" } else { short }
    }
}

/// Prints each file's name, and then its certificates.
pub fn script() -> Script {
    sh!("certificates").arg(KUBELET_CLIENT)
}

pub fn parse(printed: &str, now: i64) -> Vec<Certificate> {
    let read = |(path, body): (&str, &str)| {
        let embedded = BASE64_STANDARD.decode(body.trim()).ok();
        let (_, pem) =
            x509_parser::pem::parse_x509_pem(embedded.as_deref().unwrap_or(body.as_bytes())).ok()?;
        let certificate = pem.parse_x509().ok()?;
        let end = certificate.validity().not_after.timestamp();
        let expires = humantime::format_rfc3339_seconds(
            SystemTime::UNIX_EPOCH + Duration::from_secs(end.try_into().ok()?),
        );
        let common_name = certificate.subject().iter_common_name().find_map(|name| name.as_str().ok());
        let days_left = end.saturating_sub(now).div_euclid(24 * 3600);
        Some(Certificate {
            path: path.into(),
            expires: expires.to_string(),
            days_left,
            is_ca: certificate.is_ca(),
            common_name: common_name.unwrap_or_default().into(),
            serial: certificate.raw_serial_as_string(),
        })
    };
    // A line of base64 may start with a slash too, but has no dot.
    let mut files: Vec<(&str, String)> = Vec::new();
    for line in printed.split_inclusive('\n') {
        match files.last_mut() {
            Some((_, body)) if !line.contains('.') => body.push_str(line),
            _ => files.push((line.trim(), String::new())),
        }
    }
    files.iter().filter_map(|(path, body)| read((path, body))).collect()
}
