//! Opening what `ansible-vault` encrypted.

use std::num::NonZeroU32;
use std::path::Path;

use aws_lc_rs::cipher::{AES_256, DecryptingKey, DecryptionContext, UnboundCipherKey};
use aws_lc_rs::{hmac, pbkdf2};

use crate::diagnostic::{Context, Diagnostic, Result};
use crate::inventory::read_text;

const HEADER: &str = "$ANSIBLE_VAULT;";
const ROUNDS: NonZeroU32 = NonZeroU32::MIN.saturating_add(9_999);

#[derive(Default)]
pub struct Vault {
    pub passwords: Vec<String>,
}

pub fn is_encrypted(text: &str) -> bool {
    text.starts_with(HEADER)
}

pub fn password_in(file: &Path) -> Result<String> {
    let text = read_text(file)?;
    if text.starts_with("#!/") {
        return Err(Diagnostic::new(format!("{} is a script, and kprov runs none", file.display()))
            .hint("run it yourself, as in `--vault-password-file <(./script)`"));
    }
    Ok(text.trim().into())
}

impl Vault {
    pub fn decrypt(&self, text: &str) -> Result<String> {
        let damaged = || Diagnostic::new("the Vault data is damaged").hint("see if `ansible-vault` reads it");
        let [salt, tag, sealed] = parts(text.trim()).ok_or_else(damaged)?;
        for password in &self.passwords {
            let mut keys = [0; 80];
            pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, &salt, password.as_bytes(), &mut keys);
            if hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, &keys[32..64]), &sealed, &tag).is_ok() {
                let plain = open(&keys[..32], &keys[64..], sealed).ok_or_else(damaged)?;
                return String::from_utf8(plain).context("the Vault data is not UTF-8 text");
            }
        }
        let message = match self.passwords.is_empty() {
            true => "this is encrypted with Ansible Vault",
            false => "no Vault password that was given opens this",
        };
        Err(Diagnostic::new(message).hint("give its password with --vault-password-file or --ask-vault-pass"))
    }
}

/// The salt, the HMAC and the ciphertext.
fn parts(text: &str) -> Option<[Vec<u8>; 3]> {
    let (header, body) = text.split_once(char::is_whitespace)?;
    header.strip_prefix(HEADER)?.split(';').nth(1).filter(|cipher| *cipher == "AES256")?;
    let lines = hex::decode(body.split_whitespace().collect::<String>()).ok()?;
    let parts = lines.split(|byte| *byte == b'\n').map(|line| hex::decode(line).ok());
    parts.collect::<Option<Vec<_>>>()?.try_into().ok()
}

fn open(key: &[u8], counter: &[u8], mut data: Vec<u8>) -> Option<Vec<u8>> {
    let key = DecryptingKey::ctr(UnboundCipherKey::new(&AES_256, key).ok()?).ok()?;
    key.decrypt(&mut data, DecryptionContext::Iv128(counter.try_into().ok()?)).ok()?;
    data.truncate(data.len().checked_sub(usize::from(*data.last()?))?);
    Some(data)
}
