//! `cluster.hardening`: settings that lie below all of the operator's.

use super::MANUAL;
use super::tree::{self, Source, TomlNode};
use crate::diagnostic::Findings;

const CIS: &str = include_str!("../../playbooks/hardening/cis.toml");

/// A key of the operator's, and the profile's that says the same in another way and so gives way to it.
const ALTERNATIVES: [(&str, &str); 10] = [
    ("cluster.tls.cipher_suites", "cluster.api_server.args.tls-cipher-suites"),
    ("cluster.tls.cipher_suites", "all.patches.1"),
    ("cluster.api_server.args.encryption-provider-config", "cluster.encrypt_secrets"),
    ("cluster.api_server.args.enable-admission-plugins", "cluster.api_server.admission"),
    ("cluster.api_server.args.audit-log-maxage", "cluster.api_server.audit.max_age_days"),
    ("cluster.api_server.args.audit-log-maxbackup", "cluster.api_server.audit.max_backups"),
    ("cluster.api_server.args.audit-log-maxsize", "cluster.api_server.audit.max_size_mb"),
    ("cluster.api_server.args.audit-log-path", "cluster.api_server.audit"),
    ("cluster.api_server.args.audit-policy-file", "cluster.api_server.audit"),
    ("cluster.api_server.admission.disable.DenyServiceExternalIPs", "cluster.api_server.admission"),
];

/// The profile that the operator's merged `settings` ask for.
pub fn profile(settings: &TomlNode, findings: &mut Findings) -> Option<TomlNode> {
    settings.get(&["cluster", "hardening"]).filter(|name| name.text() == Some("cis"))?;
    let mut profile = tree::parse(CIS, &Source::new("<hardening cis>".as_ref(), MANUAL), findings)?;
    let path = |key: &'static str| Vec::from_iter(key.split('.'));
    for (_, own) in ALTERNATIVES.into_iter().filter(|(theirs, _)| settings.get(&path(theirs)).is_some()) {
        profile.remove(&path(own));
    }
    Some(profile)
}
