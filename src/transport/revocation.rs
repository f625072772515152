//! `RevokedHostKeys` of ssh_config(5): a list of public keys, or a key revocation list (KRL).

use std::io::Write;
use std::path::Path;
use std::process::Command;

use russh::keys::{Certificate, PublicKey};

use crate::diagnostic::{Context, Result};

const KRL_START: &[u8] = b"SSHKRL\n";

/// Like OpenSSH, it lets no key pass while the file cannot be read.
pub fn lists(file: &Path, key: &PublicKey, certificate: Option<&Certificate>) -> Result<bool> {
    let unreadable = format!("cannot read {}, which RevokedHostKeys names", file.display());
    let bytes = std::fs::read(file).context(&unreadable)?;
    if bytes.starts_with(KRL_START) {
        let text = certificate.map_or_else(|| key.to_openssh(), |signed| signed.to_openssh());
        return ask_ssh_keygen(file, &text.context(&unreadable)?).context(unreadable);
    }
    let presented = [Some(key.key_data()), certificate.map(|signed| signed.signature_key())];
    let text = String::from_utf8_lossy(&bytes);
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if presented.contains(&Some(PublicKey::from_openssh(line).context(&unreadable)?.key_data())) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// It fails also for a damaged list.
fn ask_ssh_keygen(list: &Path, key: &str) -> std::io::Result<bool> {
    let mut file = tempfile::NamedTempFile::new()?;
    writeln!(file, "{key}")?;
    Ok(!Command::new("ssh-keygen").arg("-Qf").arg(list).arg(file.path()).output()?.status.success())
}
