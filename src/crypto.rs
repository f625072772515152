//! Random bytes and SHA-256.

use aws_lc_rs::digest;

use crate::diagnostic::{Context, Result};

pub fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).context("cannot get random bytes from the system")?;
    Ok(bytes)
}

pub fn random_hex<const N: usize>() -> Result<String> {
    random_bytes::<N>().map(hex::encode)
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes.as_ref()))
}

pub fn sha256_of(mut reader: impl std::io::Read) -> std::io::Result<String> {
    let (mut context, mut buffer) = (digest::Context::new(&digest::SHA256), vec![0; 1 << 20]);
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(hex::encode(context.finish())),
            count => context.update(&buffer[..count]),
        }
    }
}
