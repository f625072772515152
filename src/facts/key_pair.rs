//! Whether a private key is whole, and is the one of a certificate or public key.

use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};
use x509_parser::pem::Pem;
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo};

pub fn blocks(pem: &[u8]) -> Vec<Pem> {
    Pem::iter_from_buffer(pem).map_while(Result::ok).collect()
}

fn block(pem: &[u8], is_wanted: impl Fn(&str) -> bool) -> Option<Pem> {
    blocks(pem).into_iter().find(|block| is_wanted(&block.label))
}

/// The public key in a certificate or in a `PUBLIC KEY` block.
pub fn public_key_in(pem: &[u8]) -> Option<Vec<u8>> {
    let block = block(pem, |label| ["CERTIFICATE", "PUBLIC KEY"].contains(&label))?;
    let key = match block.parse_x509() {
        Ok(certificate) => certificate.public_key().subject_public_key.data.to_vec(),
        Err(_) => SubjectPublicKeyInfo::from_der(&block.contents).ok()?.1.subject_public_key.data.to_vec(),
    };
    Some(key)
}

/// Each certificate of a file, as PEM in its usual form.
pub fn certificates_in(pem: &[u8]) -> Vec<String> {
    blocks(pem)
        .iter()
        .filter(|block| block.label == "CERTIFICATE")
        .filter_map(|block| to_pem(&block.contents))
        .collect()
}

pub fn to_pem(certificate: &[u8]) -> Option<String> {
    der::pem::encode_string("CERTIFICATE", der::pem::LineEnding::LF, certificate).ok()
}

/// The public key of each certificate in a bundle.
pub fn public_keys_in(bundle: &[u8]) -> Vec<Vec<u8>> {
    certificates_in(bundle).iter().filter_map(|one| public_key_in(one.as_bytes())).collect()
}

/// Whether two bundles are of one cluster. While its CA is rotated, its hosts differ by the old or the new one.
pub fn share_a_ca(one: &str, other: &str) -> bool {
    let theirs = public_keys_in(other.as_bytes());
    let is_same_text = one.split_whitespace().eq(other.split_whitespace());
    is_same_text || public_keys_in(one.as_bytes()).iter().any(|key| theirs.contains(key))
}

pub fn private_key_in(pem: &[u8]) -> Option<Vec<u8>> {
    Some(block(pem, |label| label.ends_with("PRIVATE KEY"))?.contents)
}

/// The public half of an RSA, ECDSA or Ed25519 key, if its parts are consistent.
pub fn public_half_of(pem: &[u8]) -> Option<Vec<u8>> {
    fn public<E>(pair: Result<impl KeyPair, E>) -> Option<Vec<u8>> {
        Some(pair.ok()?.public_key().as_ref().to_vec())
    }
    let der = private_key_in(pem)?;
    let curves = [
        &signature::ECDSA_P256_SHA256_ASN1_SIGNING,
        &signature::ECDSA_P384_SHA384_ASN1_SIGNING,
        &signature::ECDSA_P521_SHA512_ASN1_SIGNING,
    ];
    public(RsaKeyPair::from_der(&der))
        .or_else(|| public(RsaKeyPair::from_pkcs8(&der)))
        .or_else(|| {
            curves.into_iter().find_map(|curve| public(EcdsaKeyPair::from_private_key_der(curve, &der)))
        })
        .or_else(|| public(Ed25519KeyPair::from_pkcs8_maybe_unchecked(&der)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn openssl(script: &str) -> Vec<u8> {
        let output = std::process::Command::new("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    }

    #[test]
    fn each_kind_of_key_fits_its_own_certificate_and_no_other() {
        let kinds = [
            "genrsa -traditional 2048",
            "genrsa 2048",
            "ecparam -genkey -name prime256v1",
            "ecparam -genkey -name secp384r1",
        ];
        let with_certificate = |kind| {
            openssl(&format!(
                r#"key=$(openssl {kind}); echo "$key"; echo "$key" | openssl req -x509 -subj /CN=ca -key /dev/stdin"#
            ))
        };

        let files = kinds.map(with_certificate);

        for (index, file) in files.iter().enumerate() {
            let fitting: Vec<usize> = (0..files.len())
                .filter(|other| public_key_in(&files[*other]) == public_half_of(file))
                .collect();
            assert_eq!(fitting, [index]);
        }
    }
}
